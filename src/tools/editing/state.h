/* What a session keeps for edits: the versions of files whose tags were issued, and the named
 * registers. Pure. Each content is compressed once, and is only copied from then on.
 *
 *     state  "BEDT" version:u32 item* xxh3:u64
 *     item   kind:u8 ambiguous:u8 tag:u16 size:u32 sha256:32 name:string shown:block zstd:block
 *
 * Items are in the order of their last use. */
#pragma once

#include "tools/editing/text.h"
#include "wire/chunk.h"

#define STATE_MAX_PATHS 256
#define STATE_MAX_VERSIONS 4 /* of one path */
#define STATE_MAX_REGISTERS 256

/* Stored, so the numbers must stay. */
enum item_kind {
    ITEM_VERSION = 1,
    ITEM_REGISTER = 2,
};

struct item {
    enum item_kind kind;
    struct buf name; /* a path, or a register's */
    uint16_t tag;
    bool ambiguous;   /* the tag has been issued for another content of this path too */
    bool withheld;    /* left out of what is stored */
    struct buf shown; /* a set of lines */
    struct chunk_ref content;
    struct span packed;
    char *allocation; /* behind `packed`, unless that is in the state's `stored` */
};

/* Zero-initialise it. A pointer to an item lasts until the next call that may change the state. */
struct state {
    struct buf stored;
    struct buf items;
    bool changed;
};

void state_free(struct state *state);

/* Parses `stored`. Anything wrong with it is ERROR_DAMAGED. */
int state_decode(struct state *state, struct error *err);
void state_encode(const struct state *state, struct buf *out);

/* Drops the least recently used until the counts are within their limits, and the contents and
 * their notes take at most `max_bytes` before compression. */
void state_trim(struct state *state, size_t max_bytes);
/* What an item counts for beside its content, its name and its set of lines. */
#define ITEM_OVERHEAD_BYTES 64

/* A register's tag is 0. Finding an item does not count as use. */
struct item *state_find(const struct state *state, enum item_kind kind, const char *name,
                        uint16_t tag);
/* Appends its content, and counts as use. */
int state_unpack(struct state *state, struct item *item, struct buf *out, struct error *err);
bool item_holds(const struct item *item, const struct buf *content);

/* The tag is about to be issued, with the lines in `shown`. */
int state_note_version(struct state *state, const char *path, const struct text *text,
                       const struct buf *shown, struct error *err);
int state_set_register(struct state *state, const char *name, const struct buf *content,
                       struct error *err);
