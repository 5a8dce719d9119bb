/* A snapshot's root and pages. What is accepted is safe to unpack, and is written back the same. */
#include "wire/manifest.h"

#include <string.h>

#include "fuzz.h"

void fuzz_manifest_root_seed(struct buf *seed)
{
    manifest_put_header(seed);
    manifest_put_page(seed, &(struct manifest_page){chunk_ref_of("1", 1), "home"});
    manifest_put_page(seed, &(struct manifest_page){chunk_ref_of("2", 1), "home/user"});
}

static bool is_sized(struct chunk_ref chunk)
{
    return chunk.size && chunk.size <= CHUNK_MAX_BYTES;
}

void fuzz_manifest_root(struct span input)
{
    struct error err;
    cleanup_buf struct buf pages = {0}, again = {0};
    const struct buf root = {.data = (char *)input.data, .length = input.length};
    if (manifest_read_root(&root, &pages, &err) < 0) {
        REQUIRE(err.kind == ERROR_DAMAGED || err.kind == ERROR_CONFLICT);
        return;
    }
    const struct manifest_page *all = BUF_ITEMS(&pages, struct manifest_page);
    REQUIRE(pages.length);
    manifest_put_header(&again);
    for (size_t i = 0; i < BUF_COUNT(&pages, struct manifest_page); i++) {
        REQUIRE(is_sized(all[i].chunk));
        REQUIRE(!i || strcmp(all[i - 1].first_path, all[i].first_path) < 0);
        manifest_put_page(&again, &all[i]);
    }
    REQUIRE(span_equal(span_of(&again), input));
}

void fuzz_manifest_page_seed(struct buf *seed)
{
    cleanup_buf struct buf extents = {0};
    manifest_put_extent(&extents, &(struct manifest_extent){0, chunk_ref_of("ab", 2)});
    manifest_put_extent(&extents, &(struct manifest_extent){4, chunk_ref_of("cd", 2)});
    manifest_put_entry(seed, &(struct manifest_entry){.path = "a/.b/c.",
                                                      .type = ENTRY_FILE,
                                                      .size = 6,
                                                      .target = "",
                                                      .extents = cursor_of(&extents)});
    manifest_put_entry(
        seed, &(struct manifest_entry){.path = "d", .type = ENTRY_HARD_LINK, .target = "a/..."});
}

static bool stays_beneath(const char *path)
{
    cleanup_buf struct buf framed = {0};
    buf_printf(&framed, "/%s/", path);
    const char *text = buf_text(&framed);
    return strlen(path) <= MANIFEST_PATH_MAX && !strstr(text, "//") && !strstr(text, "/./") &&
           !strstr(text, "/../");
}

static void check_entry(const struct manifest_entry *entry)
{
    REQUIRE(stays_beneath(entry->path));
    REQUIRE(entry->type != ENTRY_HARD_LINK || stays_beneath(entry->target));
    struct cursor extents = entry->extents;
    uint64_t end = 0;
    for (struct manifest_extent extent; manifest_next_extent(&extents, &extent);) {
        REQUIRE(entry->type == ENTRY_FILE && is_sized(extent.chunk) && extent.offset >= end);
        REQUIRE(!__builtin_add_overflow(extent.offset, extent.chunk.size, &end));
    }
    REQUIRE(!extents.failed && end <= entry->size && entry->size <= INT64_MAX);

    struct error err;
    struct manifest_entry read;
    cleanup_buf struct buf once = {0}, twice = {0};
    manifest_put_entry(&once, entry);
    struct cursor cursor = cursor_of(&once);
    REQUIRE(manifest_next_entry(&cursor, &read, &err) == 1 && !cursor.left);
    manifest_put_entry(&twice, &read);
    REQUIRE(span_equal(span_of(&once), span_of(&twice)));
}

void fuzz_manifest_page(struct span input)
{
    struct error err;
    struct cursor page = {input.data, input.length, false};
    struct manifest_entry entry;
    int found;
    while ((found = manifest_next_entry(&page, &entry, &err)) > 0)
        check_entry(&entry);
    REQUIRE(found ? err.kind == ERROR_DAMAGED : !page.left);
}
