/* Fuzz targets. Each takes any bytes, and aborts if a parser breaks its contract on them.
 *
 * quick.c runs them on seeded mutations, and libfuzzer.c under libFuzzer. Seeds are the files in
 * seeds/NAME, where an input that once failed also goes. */
#pragma once

#include <stdint.h>

#include "base/json_scan.h"

struct fuzz_target {
    const char *name;
    void (*run)(struct span input);
    /* For a binary format: a seed from the format's own writer, so that it never goes stale. */
    void (*make_seed)(struct buf *seed);
};

/* Ended by one with no name. */
extern const struct fuzz_target fuzz_targets[];
/* Exits if there is none. */
const struct fuzz_target *fuzz_find(const char *name);

_Noreturn void fuzz_fail(const char *file, int line, const char *condition);
#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

/* A copy, which ends in a NUL. */
struct buf fuzz_text(struct span input);
/* From 0 to `bound` - 1. */
size_t fuzz_below(uint64_t *random, size_t bound);

/* Gives out an input, whole or in pieces whose sizes follow from its bytes. */
struct pieces {
    struct span rest;
    uint64_t random;
    size_t largest; /* or 0 for the whole */
};

bool pieces_next(struct pieces *pieces, struct span *piece);

/* Requires that `parse` writes the same log for the whole input as for its pieces. */
void fuzz_any_split(struct span input, void (*parse)(struct pieces *pieces, struct buf *log));

void fuzz_channel(struct span input);
void fuzz_channel_seed(struct buf *seed);
void fuzz_manifest_root(struct span input);
void fuzz_manifest_root_seed(struct buf *seed);
void fuzz_manifest_page(struct span input);
void fuzz_manifest_page_seed(struct buf *seed);
void fuzz_connect(struct span input);
void fuzz_connect_seed(struct buf *seed);
void fuzz_multipart(struct span input);
void fuzz_events(struct span input);
void fuzz_proxy_request(struct span input);
void fuzz_reply_head(struct span input);
void fuzz_patch(struct span input);
void fuzz_json(struct span input);
void fuzz_receipt(struct span input);
void fuzz_pool_state(struct span input);
void fuzz_pool_state_seed(struct buf *seed);
void fuzz_encodings(struct span input);
void fuzz_gzip(struct span input);
void fuzz_gzip_seed(struct buf *seed);
void fuzz_skill(struct span input);
void fuzz_gitignore(struct span input);
void fuzz_s3_reply(struct span input);
void fuzz_addresses(struct span input);
void fuzz_env_file(struct span input);
void fuzz_terminal(struct span input);
void fuzz_terminal_seed(struct buf *seed);
void fuzz_knock(struct span input);
void fuzz_knock_seed(struct buf *seed);
void fuzz_knock_answer(struct span input);
void fuzz_knock_answer_seed(struct buf *seed);
void fuzz_range(struct span input);
void fuzz_routing(struct span input);
void fuzz_timestamp(struct span input);
