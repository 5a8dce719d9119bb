/* The manifest's bytes, and its readers on bytes that are wrong. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/util.h"
#include "wire/manifest.h"

#define MUTATIONS 100000

static void put_file(struct buf *page, const char *path, uint64_t size, uint64_t second_offset)
{
    cleanup_buf struct buf extents = {0};
    manifest_put_extent(&extents, &(struct manifest_extent){0, chunk_ref_of("abc", 3)});
    manifest_put_extent(&extents, &(struct manifest_extent){second_offset, chunk_ref_of("de", 2)});
    manifest_put_entry(page, &(struct manifest_entry){.path = path,
                                                      .type = ENTRY_FILE,
                                                      .size = size,
                                                      .target = "",
                                                      .extents = cursor_of(&extents)});
}

static void put_root(struct buf *root, const char *first, const char *second)
{
    manifest_put_header(root);
    manifest_put_page(root, &(struct manifest_page){chunk_ref_of("abc", 3), first});
    manifest_put_page(root, &(struct manifest_page){chunk_ref_of("de", 2), second});
}

static bool file_is_accepted(const char *path, uint64_t size, uint64_t second_offset)
{
    cleanup_buf struct buf page = {0};
    put_file(&page, path, size, second_offset);
    struct cursor cursor = cursor_of(&page);
    struct manifest_entry entry;
    struct error err;
    return manifest_next_entry(&cursor, &entry, &err) == 1;
}

/* Stored snapshots depend on these bytes. To change them is to raise MANIFEST_VERSION. */
static void an_entry_has_the_documented_bytes(void **state)
{
    (void)state;
    static const char expected[] = "\2\0\0\0a\0"
                                   "\3"
                                   "\1"
                                   "\355\1"
                                   "\7\0\0\0"
                                   "\10\0\0\0"
                                   "\377\377\377\377\377\377\377\377"
                                   "\5\0\0\0"
                                   "\6\0\0\0\0\0\0\0"
                                   "\2\0\0\0b\0"
                                   "\0\0\0\0"
                                   "\0\0\0\0";
    cleanup_buf struct buf page = {0};
    cleanup_buf struct buf again = {0};
    struct manifest_entry entry = {.path = "a",
                                   .type = ENTRY_SYMLINK,
                                   .opaque = true,
                                   .mode = 0755,
                                   .uid = 7,
                                   .gid = 8,
                                   .modified = {-1, 5},
                                   .size = 6,
                                   .target = "b"};
    manifest_put_entry(&page, &entry);
    assert_int_equal(page.length, sizeof expected - 1);
    assert_memory_equal(page.data, expected, page.length);

    struct error err;
    struct cursor cursor = cursor_of(&page);
    entry = (struct manifest_entry){0};
    assert_int_equal(manifest_next_entry(&cursor, &entry, &err), 1);
    manifest_put_entry(&again, &entry);
    assert_memory_equal(again.data, expected, page.length);
    assert_int_equal(manifest_next_entry(&cursor, &entry, &err), 0);
}

static void a_root_has_the_documented_bytes_and_a_newer_one_is_refused_by_name(void **state)
{
    (void)state;
    cleanup_buf struct buf root = {0};
    cleanup_buf struct buf pages = {0};
    struct error err;
    put_root(&root, "a", "b");
    assert_memory_equal(root.data, "BSNP\1\0\0\0\xba\x78\x16\xbf", 12);
    assert_memory_equal(root.data + 40, "\3\0\0\0\2\0\0\0a", 10);
    assert_int_equal(manifest_read_root(&root, &pages, &err), 0);
    assert_string_equal(BUF_ITEMS(&pages, struct manifest_page)[1].first_path, "b");
    root.data[4] = 2;
    assert_int_equal(manifest_read_root(&root, &pages, &err), -1);
    assert_non_null(strstr(err.message, "format 2, from a newer Berth"));
}

static void a_root_with_no_pages_or_pages_out_of_order_is_damaged(void **state)
{
    (void)state;
    cleanup_buf struct buf root = {0};
    cleanup_buf struct buf pages = {0};
    struct error err;
    put_root(&root, "b", "a");
    assert_int_equal(manifest_read_root(&root, &pages, &err), -1);
    buf_truncate(&root, 8);
    assert_int_equal(manifest_read_root(&root, &pages, &err), -1);
    assert_int_equal(err.kind, ERROR_DAMAGED);
}

static void a_path_that_is_not_plain_is_refused(void **state)
{
    (void)state;
    static const char *const paths[] = {"", "/a", "a/", "a//b", ".", "..", "a/../b", "a/."};
    for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
        assert_false(file_is_accepted(paths[i], 5, 3));
    assert_true(file_is_accepted(".../..a/\xff", 5, 3));
}

static void extents_must_be_in_order_and_within_the_file(void **state)
{
    (void)state;
    assert_true(file_is_accepted("a", 5, 3));
    assert_false(file_is_accepted("a", 5, 2));
    assert_false(file_is_accepted("a", 4, 3));
    assert_false(file_is_accepted("a", 5, UINT64_MAX - 1));
    assert_false(file_is_accepted("a", UINT64_MAX, 3));
}

/* In memory of exactly its size, so that the sanitizer sees a read past the end. */
static struct buf mutated(const struct buf *original, unsigned *seed)
{
    size_t length =
        rand_r(seed) % 4 ? original->length : 1 + (size_t)rand_r(seed) % original->length;
    char *data = malloc(length);
    assert_non_null(data);
    memcpy(data, original->data, length);
    for (int changes = rand_r(seed) % 4; changes; changes--) {
        int byte = rand_r(seed) % 2 ? rand_r(seed) : "\0\1/.\377"[rand_r(seed) % 5];
        data[(size_t)rand_r(seed) % length] = (char)byte;
    }
    return (struct buf){.data = data, .length = length, .capacity = length};
}

static void check_sound(struct manifest_entry *entry)
{
    assert_true(*entry->path && *entry->path != '/' && !strstr(entry->path, "/../"));
    assert_in_range(entry->type, ENTRY_FOLDER, ENTRY_DELETED);
    uint64_t end = 0;
    for (struct manifest_extent extent; manifest_next_extent(&entry->extents, &extent);) {
        assert_in_range(extent.chunk.size, 1, CHUNK_MAX_BYTES);
        assert_in_range(extent.offset, end, entry->size - extent.chunk.size);
        end = extent.offset + extent.chunk.size;
    }
}

static void the_readers_refuse_a_mutation_or_give_something_sound(void **state)
{
    (void)state;
    cleanup_buf struct buf root = {0};
    cleanup_buf struct buf page = {0};
    put_root(&root, "a", "b/c");
    put_file(&page, "a/b./c", 9, 4);
    manifest_put_entry(
        &page, &(struct manifest_entry){.path = "b", .type = ENTRY_HARD_LINK, .target = "a/b./c"});
    unsigned seed = 1;
    int refusals = 0;
    for (int i = 0; i < MUTATIONS; i++) {
        cleanup_buf struct buf bad_root = mutated(&root, &seed);
        cleanup_buf struct buf bad_page = mutated(&page, &seed);
        cleanup_buf struct buf pages = {0};
        struct error err;
        if (manifest_read_root(&bad_root, &pages, &err) == 0)
            assert_in_range(BUF_ITEMS(&pages, struct manifest_page)->chunk.size, 1,
                            CHUNK_MAX_BYTES);

        struct cursor cursor = cursor_of(&bad_page);
        struct manifest_entry entry;
        int found;
        while ((found = manifest_next_entry(&cursor, &entry, &err)) > 0)
            check_sound(&entry);
        assert_true(found == 0 || err.kind == ERROR_DAMAGED);
        refusals += found < 0;
    }
    assert_in_range(refusals, MUTATIONS / 10, MUTATIONS * 9 / 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_entry_has_the_documented_bytes),
        cmocka_unit_test(a_root_has_the_documented_bytes_and_a_newer_one_is_refused_by_name),
        cmocka_unit_test(a_root_with_no_pages_or_pages_out_of_order_is_damaged),
        cmocka_unit_test(a_path_that_is_not_plain_is_refused),
        cmocka_unit_test(extents_must_be_in_order_and_within_the_file),
        cmocka_unit_test(the_readers_refuse_a_mutation_or_give_something_sound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
