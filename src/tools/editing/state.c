/* The items of a session's editing state, their order and their format. */
#include "tools/editing/state.h"

#include <string.h>
#include <xxhash.h>
#include <zstd.h>

#include "base/util.h"

#define MAGIC "BEDT"
#define MAGIC_BYTES 4
#define FORMAT_VERSION 1
#define CHECKSUM_BYTES 8
#define COMPRESSION_LEVEL 1

static size_t item_count(const struct state *state)
{
    return BUF_COUNT(&state->items, struct item);
}

static struct item *item_at(const struct state *state, size_t index)
{
    return &BUF_ITEMS(&state->items, struct item)[index];
}

static void item_free(struct item *item)
{
    buf_free(&item->name);
    buf_free(&item->shown);
    free(item->allocation);
}

void state_free(struct state *state)
{
    for (size_t i = 0; i < item_count(state); i++)
        item_free(item_at(state, i));
    buf_free(&state->items);
    buf_free(&state->stored);
    *state = (struct state){0};
}

/* Takes the item, whatever the result. */
static int append(struct state *state, struct item *item, struct error *err)
{
    if (item->name.failed || item->shown.failed || !buf_reserve(&state->items, sizeof *item)) {
        item_free(item);
        return error_no_memory(err);
    }
    buf_append(&state->items, item, sizeof *item);
    return 0;
}

/* Moves it to the end, and returns it there. */
static struct item *use(struct state *state, struct item *item)
{
    struct item *last = item_at(state, item_count(state) - 1);
    struct item used = *item;
    state->changed |= item != last;
    memmove(item, item + 1, (size_t)(last - item) * sizeof *item);
    *last = used;
    return last;
}

static void drop(struct state *state, struct item *item)
{
    item_free(use(state, item));
    buf_truncate(&state->items, state->items.length - sizeof *item);
    state->changed = true;
}

static int decode_item(struct state *state, struct cursor *cursor, struct error *err)
{
    struct item item = {.kind = (enum item_kind)cursor_number(cursor, 1)};
    item.ambiguous = cursor_number(cursor, 1);
    item.tag = (uint16_t)cursor_number(cursor, 2);
    item.content.size = (uint32_t)cursor_number(cursor, 4);
    cursor_copy(cursor, item.content.digest, CHUNK_DIGEST_BYTES);
    buf_puts(&item.name, cursor_string(cursor));
    struct cursor shown = cursor_block(cursor);
    buf_append(&item.shown, shown.data, shown.left);
    struct cursor packed = cursor_block(cursor);
    item.packed = (struct span){packed.data, packed.left};
    return append(state, &item, err);
}

int state_decode(struct state *state, struct error *err)
{
    struct cursor cursor = cursor_of(&state->stored);
    cursor.left -= MIN(cursor.left, CHECKSUM_BYTES);
    struct cursor end = {cursor.data + cursor.left, state->stored.length - cursor.left, false};
    if (cursor_number(&end, CHECKSUM_BYTES) != XXH3_64bits(cursor.data, cursor.left))
        return error_set(err, ERROR_DAMAGED, "its checksum is wrong");
    char magic[MAGIC_BYTES];
    cursor_copy(&cursor, magic, sizeof magic);
    if (memcmp(magic, MAGIC, sizeof magic) != 0 || cursor_number(&cursor, 4) != FORMAT_VERSION)
        return error_set(err, ERROR_DAMAGED, "its format is not version %d", FORMAT_VERSION);
    while (cursor.left && !cursor.failed)
        if (decode_item(state, &cursor, err) < 0)
            return -1;
    return cursor.failed ? error_set(err, ERROR_DAMAGED, "it is malformed") : 0;
}

void state_encode(const struct state *state, struct buf *out)
{
    buf_puts(out, MAGIC);
    buf_put_number(out, FORMAT_VERSION, 4);
    for (size_t i = 0; i < item_count(state); i++) {
        const struct item *item = item_at(state, i);
        if (item->withheld)
            continue;
        buf_put_number(out, item->kind, 1);
        buf_put_number(out, item->ambiguous, 1);
        buf_put_number(out, item->tag, 2);
        buf_put_number(out, item->content.size, 4);
        buf_append(out, item->content.digest, CHUNK_DIGEST_BYTES);
        buf_put_string(out, buf_text(&item->name));
        buf_put_block(out, buf_text(&item->shown), item->shown.length);
        buf_put_block(out, item->packed.data, item->packed.length);
    }
    buf_put_number(out, XXH3_64bits(buf_text(out), out->length), CHECKSUM_BYTES);
}

static bool is_named(const struct item *item, enum item_kind kind, const char *name)
{
    return item->kind == kind && strcmp(buf_text(&item->name), name) == 0;
}

static size_t newer_versions(const struct state *state, size_t index)
{
    size_t count = 0;
    for (size_t i = index + 1; i < item_count(state); i++)
        count += is_named(item_at(state, i), ITEM_VERSION, buf_text(&item_at(state, index)->name));
    return count;
}

void state_trim(struct state *state, size_t max_bytes)
{
    size_t bytes = 0;
    size_t paths = 0;
    size_t registers = 0;
    for (size_t i = item_count(state); i--;) {
        struct item *item = item_at(state, i);
        size_t size =
            item->content.size + item->name.length + item->shown.length + ITEM_OVERHEAD_BYTES;
        size_t newer = item->kind == ITEM_VERSION ? newer_versions(state, i) : 0;
        bool too_many = item->kind == ITEM_REGISTER ? ++registers > STATE_MAX_REGISTERS
                        : newer                     ? newer >= STATE_MAX_VERSIONS
                                                    : ++paths > STATE_MAX_PATHS;
        /* One that could never fit must not push out the others. */
        if (too_many || size > max_bytes || (bytes += size) > max_bytes)
            drop(state, item);
    }
}

struct item *state_find(const struct state *state, enum item_kind kind, const char *name,
                        uint16_t tag)
{
    for (size_t i = 0; i < item_count(state); i++)
        if (item_at(state, i)->tag == tag && is_named(item_at(state, i), kind, name))
            return item_at(state, i);
    return NULL;
}

int state_unpack(struct state *state, struct item *item, struct buf *out, struct error *err)
{
    item = use(state, item);
    size_t size = item->content.size;
    char *room = buf_reserve(out, size);
    if (!room)
        return error_no_memory(err);
    if (ZSTD_decompress(room, size, item->packed.data, item->packed.length) != size)
        return error_set(err, ERROR_DAMAGED, "what was kept of %.300s is damaged",
                         buf_text(&item->name));
    buf_grow(out, size);
    return 0;
}

bool item_holds(const struct item *item, const struct buf *content)
{
    struct chunk_ref ref = chunk_ref_of(buf_text(content), content->length);
    return chunk_ref_compare(&item->content, &ref) == 0;
}

/* In place of `old`, which may be NULL. */
static int add(struct state *state, struct item *old, struct item item, const char *name,
               const struct buf *content, struct error *err)
{
    size_t room = ZSTD_compressBound(content->length);
    cleanup_free char *packed = malloc(room);
    size_t length =
        packed ? ZSTD_compress(packed, room, buf_text(content), content->length, COMPRESSION_LEVEL)
               : 0;
    if (!packed || ZSTD_isError(length))
        return error_no_memory(err);
    if (old)
        drop(state, old);
    item.content = chunk_ref_of(buf_text(content), content->length);
    item.packed = (struct span){packed, length};
    item.allocation = TAKE(packed);
    buf_puts(&item.name, name);
    state->changed = true;
    return append(state, &item, err);
}

int state_note_version(struct state *state, const char *path, const struct text *text,
                       const struct buf *shown, struct error *err)
{
    struct item *known = state_find(state, ITEM_VERSION, path, text->tag);
    struct item fresh = {.kind = ITEM_VERSION, .tag = text->tag, .ambiguous = known != NULL};
    if (known && item_holds(known, &text->bytes))
        use(state, known);
    else if (add(state, known, fresh, path, &text->bytes, err) < 0)
        return -1;
    struct item *item = item_at(state, item_count(state) - 1);
    state->changed |= lines_unite(&item->shown, shown);
    return buf_check(&item->shown, err);
}

int state_set_register(struct state *state, const char *name, const struct buf *content,
                       struct error *err)
{
    return add(state, state_find(state, ITEM_REGISTER, name, 0),
               (struct item){.kind = ITEM_REGISTER}, name, content, err);
}
