/* The records other than chunks, one call after another. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "scratch.h"
#include "store/ledger.h"
#include "store/plugins.h"
#include "store/rentals.h"
#include "store/replicas.h"

#define OWNER "owner"
#define HOUR_MS 3600000

static void check_json(const json_t *found, const char *expected)
{
    cleanup_free char *text = json_dumps(found, JSON_COMPACT | JSON_ENSURE_ASCII);
    assert_string_equal(text, expected);
}

static void any_bytes_are_kept_and_names_sort_by_them(void **state)
{
    static const char *const names[] = {"$1'; --", "B",  "\\x41",    "a",
                                        "a-b",     "ab", "\xc3\xa9", "\xff"};
    struct records *records = records_of(state);
    struct session_record session;
    struct error err;
    for (size_t i = ARRAY_SIZE(names); i-- > 0;)
        assert_int_equal(records_session_use(records, OWNER, names[i], 1, &session, &err), 1);
    cleanup_buf struct buf listed = {0};
    assert_int_equal(records_session_list(records, OWNER, "", 100, &listed, &err), 0);
    assert_int_equal(BUF_COUNT(&listed, struct session_record), ARRAY_SIZE(names));
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        assert_string_equal(BUF_ITEMS(&listed, struct session_record)[i].name, names[i]);
}

static void a_document_is_swapped_only_for_the_one_expected(void **state)
{
    struct records *records = records_of(state);
    cleanup_buf struct buf value = {0};
    struct error err;
    assert_int_equal(records_document_swap(records, "d", "", "0", &err), 0);
    assert_int_equal(records_document_swap(records, "d", NULL, "1", &err), 1);
    assert_int_equal(records_document_swap(records, "d", NULL, "2", &err), 0);
    assert_int_equal(records_document_put(records, "d", "", &err), 1);
    assert_int_equal(records_document_swap(records, "d", "1", "3", &err), 0);
    assert_int_equal(records_document_swap(records, "d", "", "4\xfe", &err), 1);
    assert_int_equal(records_document_get(records, "d", &value, &err), 1);
    assert_string_equal(value.data, "4\xfe");
}

static void a_sessions_ledger_and_blob_go_with_it(void **state)
{
    struct records *records = records_of(state);
    struct session_record session;
    struct error err;
    cleanup_json json_t *notes =
        json_pack("[{s:i, s:s, s:{s:s}}, {s:i, s:s, s:{}}]", "kind", LEDGER_SKILL, "key", "k",
                  "entry", "t", "\xc3\xa9", "kind", LEDGER_SKILL, "key", "l", "entry");
    cleanup_json json_t *found = json_array();
    cleanup_buf struct buf idle = {0};
    cleanup_buf struct buf named = {0};
    cleanup_buf struct buf trash = {0};
    assert_int_equal(records_session_insert(records, OWNER, "s", "box", notes, 5, &err), 1);
    assert_int_equal(records_session_insert(records, OWNER, "s", "", notes, 5, &err), -1);
    assert_int_equal(err.kind, ERROR_CONFLICT);
    assert_int_equal(records_sandbox_is_owned(records, "box", &err), 1);
    assert_int_equal(records_session_list_idle(records, 6, 10, &idle, &err), 0);
    assert_int_equal(idle.length, sizeof session);
    memcpy(&session, idle.data, sizeof session);
    assert_string_equal(session.owner, OWNER);
    assert_int_equal(records_ledger_list(records, session.id, LEDGER_SKILL, found, &err), 2);
    json_array_clear(found);
    assert_int_equal(records_ledger_add(records, session.id, notes, &err), 0);
    assert_int_equal(records_ledger_list(records, session.id, LEDGER_SKILL, found, &err), 2);
    check_json(found,
               "[{\"key\":\"l\",\"entry\":{}},{\"key\":\"k\",\"entry\":{\"t\":\"\\u00E9\"}}]");

    assert_int_equal(records_blob_keys(records, &named, &err), 0);
    assert_int_equal(records_session_delete(records, session.id, session.sandbox_id, &err), 1);
    assert_int_equal(records_ledger_list(records, session.id, LEDGER_SKILL, found, &err), 0);
    assert_int_equal(records_collect(records, 10, &trash, &err), 0);
    assert_int_equal(trash.length, BLOB_KEY_SIZE);
    assert_string_equal(buf_text(&named), trash.data);
}

static void a_plugin_keeps_its_latest_revisions_and_their_bundles(void **state)
{
    struct records *records = records_of(state);
    cleanup_json json_t *skills = json_pack("{s:s}", "skill", "text");
    cleanup_json json_t *found = NULL;
    cleanup_buf struct buf bundle = {0};
    cleanup_buf struct buf back = {0};
    struct error err;
    buf_append(&bundle, "a\0\xff", 3);
    for (int i = 0; i <= PLUGIN_REVISIONS_KEPT; i++) {
        cleanup_json json_t *summary =
            json_pack("{s:s, s:o}", "name", "p", "digest", json_sprintf("%d", i));
        assert_int_equal(records_plugin_add(records, summary, skills, &bundle, &err), 1);
    }
    assert_int_equal(records_plugin_bundle(records, "0", NULL, &err), 0);
    assert_int_equal(records_plugin_bundle(records, "1", &back, &err), 1);
    assert_int_equal(back.length, 3);
    assert_memory_equal(back.data, bundle.data, 3);
    assert_int_equal(records_skill_find(records, "skill", &found, &err), 1);
    assert_int_equal(json_get_integer(json_object_get(found, "plugin"), "revision"),
                     PLUGIN_REVISIONS_KEPT + 1);
    assert_int_equal(records_plugin_delete(records, "p", &err), PLUGIN_REVISIONS_KEPT);
    assert_int_equal(records_plugin_bundle(records, "1", NULL, &err), 0);
}

static int rent(struct records *records, const char *request_key, int64_t lease,
                struct rental_record *rental)
{
    struct sandbox_record sandbox = {.lease = lease};
    struct error err;
    assert_int_equal(records_sandbox_create(records, OWNER, "default", 0, &sandbox, &err), 1);
    memcpy(rental->id, sandbox.id, sizeof rental->id);
    rental->started_at++;
    return records_rental_insert(records, rental, request_key, &err);
}

static size_t count_and_free(struct buf *rentals)
{
    size_t count = BUF_COUNT(rentals, struct rental_record);
    for (size_t i = 0; i < count; i++)
        rental_record_free(&BUF_ITEMS(rentals, struct rental_record)[i]);
    buf_free(rentals);
    return count;
}

static void a_request_key_makes_one_rental_and_no_key_makes_many(void **state)
{
    struct records *records = records_of(state);
    cleanup_rental_record struct rental_record rental = {.owner = OWNER, .terms = json_object()};
    struct buf listed = {0};
    struct error err;
    assert_int_equal(rent(records, "", 0, &rental) + rent(records, "", 1, &rental), 2);
    assert_int_equal(rent(records, "\xff", 2, &rental), 1);
    assert_int_equal(rent(records, "\xff", 3, &rental), 0);
    assert_int_equal(records_rental_get_by_key(records, OWNER, "\xff", &rental, &err), 1);
    assert_int_equal(rental.started_at, 3);
    rental.paused = true;
    assert_int_equal(records_rental_update(records, &rental, &err), 1);
    assert_int_equal(records_rental_list_running(records, 10, &listed, &err), 0);
    assert_int_equal(count_and_free(&listed), 1);
    for (int ascending = 0; ascending < 2; ascending++) {
        struct rental_cursor after = {.started_at = 2};
        assert_int_equal(records_rental_list(records, OWNER, ascending, &after, 10, &listed, &err),
                         0);
        assert_int_equal(count_and_free(&listed), 1 + ascending);
    }
}

static void a_home_is_an_orphan_once_its_replica_expires_and_keeps_its_note(void **state)
{
    struct records *records = records_of(state);
    cleanup_json json_t *subjects = json_array();
    cleanup_buf struct buf note = {0};
    cleanup_buf struct buf replicas = {0};
    char holder[RECORD_ID_SIZE];
    struct error err;
    assert_int_equal(records_replica_announce(records, "a", "url", "t", HOUR_MS, &err), 0);
    assert_int_equal(records_home_claim(records, "s", "a", "", &err), 1);
    assert_int_equal(records_home_claim(records, "s", "b", "", &err), 0);
    assert_int_equal(records_home_set_note(records, "s", "a", "note", &err), 1);
    assert_int_equal(records_home_list_orphans(records, 10, subjects, &err), 0);

    assert_int_equal(records_replica_announce(records, "a", "url", "t", -HOUR_MS, &err), 1);
    assert_int_equal(records_replica_list(records, &replicas, &err), 0);
    assert_int_equal(replicas.length, sizeof(struct replica_record));
    assert_true(BUF_ITEMS(&replicas, struct replica_record)->left_ms < 0);
    assert_int_equal(records_home_list_orphans(records, 10, subjects, &err), 1);
    assert_int_equal(records_home_claim(records, "s", "b", "a", &err), 1);

    assert_int_equal(records_replica_announce(records, "a", "url", "t", HOUR_MS, &err), 0);
    assert_int_equal(records_home_set_note(records, "s", "a", "late", &err), 0);
    assert_int_equal(records_home_release(records, "s", "a", &err), 0);
    assert_int_equal(records_home_find(records, "s", holder, &note, &err), 1);
    assert_string_equal(holder, "b");
    assert_string_equal(note.data, "note");
    assert_int_equal(records_home_list(records, "b", subjects, &err), 1);
    check_json(subjects, "[\"s\",\"s\"]");
    assert_int_equal(records_home_release(records, "s", "b", &err), 1);
    assert_int_equal(records_replica_delete(records, "a", &err), 1);
}

static void a_duty_is_due_once_a_period_and_at_once_if_the_period_is_shortened(void **state)
{
    struct records *records = records_of(state);
    struct error err;
    assert_int_equal(records_duty_claim(records, "reap", HOUR_MS, &err), 1);
    assert_int_equal(records_duty_claim(records, "reap", HOUR_MS, &err), 0);
    assert_int_equal(records_duty_claim(records, "reap", 0, &err), 1);
    assert_int_equal(records_duty_claim(records, "reap", HOUR_MS, &err), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(any_bytes_are_kept_and_names_sort_by_them),
        SCRATCH_TEST(a_document_is_swapped_only_for_the_one_expected),
        SCRATCH_TEST(a_sessions_ledger_and_blob_go_with_it),
        SCRATCH_TEST(a_plugin_keeps_its_latest_revisions_and_their_bundles),
        SCRATCH_TEST(a_request_key_makes_one_rental_and_no_key_makes_many),
        SCRATCH_TEST(a_home_is_an_orphan_once_its_replica_expires_and_keeps_its_note),
        SCRATCH_TEST(a_duty_is_due_once_a_period_and_at_once_if_the_period_is_shortened),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
