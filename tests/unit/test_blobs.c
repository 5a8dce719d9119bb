/* The contract of store/blobs.h, on the backend that the SANDBOX_ variables name. */
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include "base/clock.h"
#include "base/random.h"
#include "scratch.h"
#include "store/blobs.h"
#include "store/blobs/s3/reply.h"

#include <cmocka.h>

#define KEY "ab0123456789abcdef0123456789abcd"
#define LATER (clock_wall_ms() + 2 * BLOBS_STRAY_AGE_MS)

static struct scratch scratch, other;
static struct settings settings;
static struct blobs *blobs;
static struct error err;

#define OK(call)                         \
    do {                                 \
        if ((call) < 0)                  \
            fail_msg("%s", err.message); \
    } while (0)
#define FAILS(call, expected)                 \
    do {                                      \
        assert_int_equal(call, -1);           \
        assert_int_equal(err.kind, expected); \
    } while (0)

static int set_up(void **state)
{
    (void)state;
    static char deployment[17];
    OK(settings_load(&settings, NULL, environ, &err));
    OK(random_hex(deployment, sizeof deployment, &err));
    settings.deployment_id = deployment;
    assert_int_equal(scratch_open(&scratch), 0);
    OK(blobs_open(&settings, scratch.dir, &blobs, &err));
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    blobs_close(TAKE(blobs));
    settings_free(&settings);
    int result = scratch_close(&other) | scratch_close(&scratch);
    other = scratch = (struct scratch){0};
    return result;
}

static struct blob_key key_of(unsigned number)
{
    struct blob_key key;
    snprintf(key.text, sizeof key.text, "%02x%030x", number * 7 % 256, number + 1);
    return key;
}

static bool exists(const char *key)
{
    cleanup_buf struct buf got = {0};
    if (blobs_get(blobs, key, MIB, &got, &err) == 0)
        return true;
    assert_int_equal(err.kind, ERROR_NOT_FOUND);
    return false;
}

static void bytes_of_any_size_replace_the_old_and_are_appended_as_they_were(void **state)
{
    (void)state;
    static char data[MIB + 4097];
    for (size_t i = 0; i < sizeof data; i++)
        data[i] = (char)(i % 251);
    const size_t sizes[] = {sizeof data, 1, 0};
    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
        cleanup_buf struct buf got = {0};
        buf_puts(&got, "x");
        OK(blobs_put(blobs, KEY, data, sizes[i], &err));
        OK(blobs_get(blobs, KEY, sizes[i], &got, &err));
        assert_int_equal(got.length, 1 + sizes[i]);
        assert_memory_equal(got.data + 1, data, sizes[i]);
    }
}

static void a_blob_past_the_limit_is_too_large_and_a_deleted_one_is_not_found(void **state)
{
    (void)state;
    cleanup_buf struct buf got = {0};
    OK(blobs_put(blobs, KEY, "12345", 5, &err));
    FAILS(blobs_get(blobs, KEY, 4, &got, &err), ERROR_TOO_LARGE);
    OK(blobs_delete(blobs, KEY, &err));
    OK(blobs_delete(blobs, KEY, &err));
    FAILS(blobs_get(blobs, KEY, 0, &got, &err), ERROR_NOT_FOUND);
}

static void valkey_refuses_a_blob_past_its_limit(void **state)
{
    (void)state;
    if (strcmp(settings.workspace_backend, "redis") != 0)
        return;
    cleanup_free char *large = calloc(64 * MIB + 1, 1);
    FAILS(blobs_put(blobs, KEY, large, 64 * MIB + 1, &err), ERROR_TOO_LARGE);
    assert_non_null(strstr(err.message, "64 MiB"));
    OK(blobs_put(blobs, KEY, large, 1, &err));
    OK(blobs_delete(blobs, KEY, &err));
}

static void jobs_side_by_side_each_get_their_own_result(void **state)
{
    (void)state;
    struct blob_job jobs[BLOBS_OVERLAP_MAX];
    for (unsigned i = 0; i < ARRAY_SIZE(jobs); i++) {
        jobs[i] = (struct blob_job){.key = key_of(i), .put = i > 0};
        buf_puts(&jobs[i].data, jobs[i].key.text);
        blobs_start(blobs, &jobs[i]);
    }
    FAILS(blobs_finish(&jobs[0], &err), ERROR_NOT_FOUND);
    for (unsigned i = 1; i < ARRAY_SIZE(jobs); i++) {
        OK(blobs_finish(&jobs[i], &err));
        buf_free(&jobs[i].data);
        jobs[i] = (struct blob_job){.key = key_of(i), .limit = KIB};
        blobs_start(blobs, &jobs[i]);
    }
    for (unsigned i = 1; i < ARRAY_SIZE(jobs); i++) {
        OK(blobs_finish(&jobs[i], &err));
        assert_string_equal(buf_text(&jobs[i].data), key_of(i).text);
        buf_free(&jobs[i].data);
    }
    buf_free(&jobs[0].data);
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(a, b);
}

static void pages_list_every_blob_with_its_time_and_none_of_another_deployment(void **state)
{
    (void)state;
    enum {
        COUNT = 20
    };
    struct settings theirs = settings;
    struct blobs *neighbour = NULL;
    char longer[32];
    snprintf(longer, sizeof longer, "%s0", settings.deployment_id);
    theirs.deployment_id = longer;
    assert_int_equal(scratch_open(&other), 0);
    OK(blobs_open(&theirs, other.dir, &neighbour, &err));
    OK(blobs_put(neighbour, KEY, "x", 1, &err));
    blobs_close(neighbour);

    int64_t before = clock_wall_ms() - 2000;
    for (unsigned i = 0; i < COUNT; i++)
        OK(blobs_put(blobs, key_of(i).text, "x", 1, &err));
    cleanup_buf struct buf cursor = {0};
    cleanup_buf struct buf listed = {0};
    int pages = 0;
    for (int more = 1; more; pages++)
        OK(more = blobs_list(blobs, 3, &cursor, &listed, &err));
    assert_true(pages > 1);
    buf_sort(&listed, sizeof(struct blob_entry), compare_keys);
    assert_null(buf_search(&listed, KEY, sizeof(struct blob_entry), compare_keys));
    for (unsigned i = 0; i < COUNT; i++) {
        const struct blob_entry *entry =
            buf_search(&listed, key_of(i).text, sizeof *entry, compare_keys);
        assert_in_range(entry ? entry->written_at : 0, before, clock_wall_ms());
    }
}

static void adopt(struct records *records)
{
    settings.workspace_adopt = true;
    OK(blobs_bind(blobs, records, &err));
    settings.workspace_adopt = false;
}

static int64_t swept(int64_t now, bool dry_run)
{
    struct blob_sweep sweep = {.now = now, .dry_run = dry_run};
    OK(blobs_sweep(blobs, scratch.records, &sweep, &err));
    return sweep.removed;
}

static void a_sweep_takes_only_old_blobs_that_no_record_names(void **state)
{
    (void)state;
    struct session_record session;
    struct sandbox_record sandbox;
    struct chunk_record chunk = {.ref.size = MIB};
    cleanup_hold struct records_hold hold = {0};
    adopt(scratch.records);
    OK(records_session_use(scratch.records, "owner", "name", 1, &session, &err));
    OK(records_sandbox_create(scratch.records, "owner", "default", 1, &sandbox, &err));
    OK(records_chunks_pin(scratch.records, &sandbox, &chunk, 1, &hold, &err));
    struct blob_key own = blobs_key_of_session(session.id);
    OK(blobs_put(blobs, own.text, "x", 1, &err));
    OK(blobs_put(blobs, chunk.blob_key, "x", 1, &err));
    OK(blobs_put(blobs, KEY, "x", 1, &err));

    assert_int_equal(swept(clock_wall_ms() + BLOBS_STRAY_AGE_MS / 2, false), 0);
    assert_int_equal(swept(LATER, true), 1);
    assert_true(exists(KEY));
    assert_int_equal(swept(LATER, false), 1);
    assert_true(!exists(KEY) && exists(own.text) && exists(chunk.blob_key));
    assert_int_equal(swept(LATER, false), 0);
}

static void a_sweep_deletes_nothing_without_the_mark_of_its_records(void **state)
{
    (void)state;
    struct blob_sweep sweep = {.now = LATER};
    assert_int_equal(scratch_open(&other), 0);
    OK(blobs_put(blobs, KEY, "x", 1, &err));
    blobs_bind(blobs, other.records, &err);
    blobs_sweep(blobs, other.records, &sweep, &err);
    assert_true(exists(KEY));
    adopt(scratch.records);
    FAILS(blobs_sweep(blobs, other.records, &sweep, &err), ERROR_CONFLICT);
    assert_true(exists(KEY));
}

static void xml_is_read_as_stores_write_it(void **state)
{
    (void)state;
    cleanup_buf struct buf text = {0};
    assert_non_null(
        s3_xml_text("<KeyCount>1</KeyCount><Key>a&amp;&#43;&#x3d;&</Key>", "Key", &text));
    assert_string_equal(text.data, "a&+=&");
    assert_null(s3_xml_text("<Ke", "Key", &text));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = {
        TEST(bytes_of_any_size_replace_the_old_and_are_appended_as_they_were),
        TEST(a_blob_past_the_limit_is_too_large_and_a_deleted_one_is_not_found),
        TEST(valkey_refuses_a_blob_past_its_limit),
        TEST(jobs_side_by_side_each_get_their_own_result),
        TEST(pages_list_every_blob_with_its_time_and_none_of_another_deployment),
        TEST(a_sweep_takes_only_old_blobs_that_no_record_names),
        TEST(a_sweep_deletes_nothing_without_the_mark_of_its_records),
        cmocka_unit_test(xml_is_read_as_stores_write_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
