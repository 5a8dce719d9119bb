/* The records of sandboxes and chunks: the fence, the quota, and what collection may take. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/clock.h"
#include "scratch.h"

#define OWNER "owner"

/* Chunks are named by a letter. All are large enough to be blobs. */
static struct chunk_ref ref_of(char letter)
{
    return (struct chunk_ref){.digest = {(unsigned char)letter}, .size = MIB};
}

static struct sandbox_record create(struct records *records)
{
    struct sandbox_record sandbox = {0};
    struct error err;
    assert_true(records_sandbox_create(records, OWNER, "default", 0, &sandbox, &err) >= 0);
    return sandbox;
}

static int pin(struct records *records, const struct sandbox_record *sandbox, char letter,
               struct buf *pinned, struct records_hold *hold, struct error *err)
{
    buf_append(pinned, &(struct chunk_record){.ref = ref_of(letter)}, sizeof(struct chunk_record));
    return records_chunks_pin(records, sandbox, BUF_ITEMS(pinned, struct chunk_record), 1, hold,
                              err);
}

/* Commits a snapshot of just the pinned chunk. */
static int finish(struct records *records, struct sandbox_record *sandbox, const struct buf *pinned,
                  struct error *err)
{
    cleanup_buf struct buf held = {0};
    cleanup_buf struct buf dropped = {0};
    assert_int_equal(records_chunks_held(records, sandbox->id, &held, err), 0);
    if (held.length)
        buf_append(&dropped, &BUF_ITEMS(&held, struct chunk_record)->id, sizeof(int64_t));
    struct commit_record commit = {
        .manifest = pinned, .pinned = pinned, .dropped = &dropped, .bytes = MIB};
    return records_commit(records, sandbox, &commit, err);
}

static void commit(struct records *records, struct sandbox_record *sandbox, char letter)
{
    cleanup_buf struct buf pinned = {0};
    cleanup_hold struct records_hold hold = {0};
    struct error err;
    assert_int_equal(pin(records, sandbox, letter, &pinned, &hold, &err), 0);
    assert_int_equal(finish(records, sandbox, &pinned, &err), 0);
}

static void delete_sandbox(struct records *records, const char *id)
{
    struct error err;
    assert_true(records_sandbox_delete(records, id, &(int64_t){0}, &err) >= 0);
}

static void check_survivors(struct records *records, const char *expected)
{
    struct error err;
    for (int more = 1; more;) {
        cleanup_buf struct buf keys = {0};
        assert_in_range(more = records_collect(records, 1, &keys, &err), 0, 1);
        assert_int_equal(records_forget_blobs(records, &keys, &err), 0);
    }
    cleanup_buf struct buf found = {0};
    for (const char *letter = "abcd"; *letter; letter++) {
        struct chunk_ref ref = ref_of(*letter);
        struct chunk_record chunk;
        cleanup_buf struct buf data = {0};
        if (records_chunk_read(records, OWNER, &ref, &chunk, &data, &err) == 0)
            buf_append(&found, letter, 1);
    }
    assert_string_equal(buf_text(&found), expected);
}

static void an_older_epoch_can_neither_claim_nor_pin_nor_commit(void **state)
{
    struct records *records = records_of(state);
    struct sandbox_record stale = create(records);
    commit(records, &stale, 'a');
    cleanup_buf struct buf pinned = {0};
    struct records_hold hold = {0};
    struct error err;
    assert_int_equal(pin(records, &stale, 'b', &pinned, &hold, &err), 0);

    struct sandbox_record newer = stale;
    assert_int_equal(records_sandbox_claim(records, &newer, &err), 0);
    assert_int_equal(finish(records, &stale, &pinned, &err), -1);
    assert_int_equal(err.kind, ERROR_CONFLICT);
    records_release_hold(&hold);
    assert_int_equal(pin(records, &stale, 'b', &pinned, &hold, &err), -1);
    assert_int_equal(records_sandbox_claim(records, &stale, &err), -1);
    check_survivors(records, "a");
}

static void who_read_the_record_before_a_commit_can_neither_claim_nor_commit(void **state)
{
    struct records *records = records_of(state);
    struct sandbox_record sandbox = create(records);
    struct sandbox_record stale = sandbox;
    struct error err;
    commit(records, &sandbox, 'a');
    assert_int_equal(records_sandbox_claim(records, &stale, &err), -1);
    assert_int_equal(finish(records, &stale, &(struct buf){0}, &err), -1);
    assert_int_equal(err.kind, ERROR_CONFLICT);
    check_survivors(records, "a");
}

static void a_pinned_chunk_outlives_its_last_holder(void **state)
{
    struct records *records = records_of(state);
    struct sandbox_record first = create(records);
    struct sandbox_record second = create(records);
    cleanup_buf struct buf pinned = {0};
    struct records_hold hold = {0};
    struct error err;
    commit(records, &first, 'a');
    assert_int_equal(pin(records, &second, 'a', &pinned, &hold, &err), 0);
    assert_true(BUF_ITEMS(&pinned, struct chunk_record)->ready);
    delete_sandbox(records, first.id);
    check_survivors(records, "a");
    assert_int_equal(finish(records, &second, &pinned, &err), 0);
    records_release_hold(&hold);
    check_survivors(records, "a");
}

static void a_failed_commits_chunks_go_and_a_fork_made_meanwhile_has_none_of_them(void **state)
{
    struct records *records = records_of(state);
    struct sandbox_record sandbox = create(records);
    cleanup_buf struct buf pinned = {0};
    struct records_hold hold = {0};
    struct error err;
    char copy[RECORD_ID_SIZE];
    commit(records, &sandbox, 'a');
    assert_int_equal(pin(records, &sandbox, 'b', &pinned, &hold, &err), 0);
    assert_true(records_sandbox_fork(records, sandbox.id, "default", 0, 0, copy, &err) >= 0);
    delete_sandbox(records, sandbox.id);
    check_survivors(records, "ab");
    assert_int_equal(finish(records, &sandbox, &pinned, &err), -1);
    records_release_hold(&hold);
    check_survivors(records, "a");
    delete_sandbox(records, copy);
    check_survivors(records, "");
}

static struct sandbox_record fork_of(struct records *records, const char *id)
{
    struct sandbox_record copy;
    struct error err;
    char copy_id[RECORD_ID_SIZE];
    assert_true(records_sandbox_fork(records, id, "default", 0, 0, copy_id, &err) >= 0);
    assert_int_equal(records_sandbox_get(records, copy_id, &copy, NULL, &err), 0);
    return copy;
}

static void check_held(struct records *records, const char *id, char letter)
{
    cleanup_buf struct buf held = {0};
    struct error err;
    assert_int_equal(records_chunks_held(records, id, &held, &err), 0);
    assert_int_equal(BUF_COUNT(&held, struct chunk_record), letter ? 1 : 0);
    if (held.length)
        assert_int_equal(BUF_ITEMS(&held, struct chunk_record)->ref.digest[0], letter);
}

static void through_any_forks_commits_and_deletions_just_the_held_chunks_stay(void **state)
{
    struct records *records = records_of(state);
    struct sandbox_record sandboxes[5] = {0};
    char letters[ARRAY_SIZE(sandboxes)] = {0}; /* each one's chunk, or 0 if it is not there */
    unsigned seed = 1;
    for (int step = 0; step < 200; step++) {
        size_t one = (size_t)rand_r(&seed) % sizeof letters;
        size_t other = (size_t)rand_r(&seed) % sizeof letters;
        char letter = (char)('a' + rand_r(&seed) % 4);
        if (!letters[one] && letters[other]) {
            sandboxes[one] = fork_of(records, sandboxes[other].id);
            letters[one] = letters[other];
        } else if (letters[one] && (letters[one] == letter || rand_r(&seed) % 2)) {
            delete_sandbox(records, sandboxes[one].id);
            letters[one] = 0;
        } else {
            if (!letters[one])
                sandboxes[one] = create(records);
            commit(records, &sandboxes[one], letters[one] = letter);
        }

        char held[5] = "";
        for (const char *each = "abcd"; *each; each++)
            if (memchr(letters, *each, sizeof letters))
                held[strlen(held)] = *each;
        check_survivors(records, held);
        for (size_t i = 0; i < sizeof letters; i++)
            check_held(records, sandboxes[i].id, letters[i]);
    }
}

static void a_forks_reader_keeps_its_chunks_when_fork_and_source_are_deleted(void **state)
{
    struct records *records = records_of(state);
    struct sandbox_record sandbox = create(records);
    struct records_hold hold = {0};
    struct error err;
    commit(records, &sandbox, 'a');
    struct sandbox_record copy = fork_of(records, sandbox.id);
    assert_int_equal(records_hold(records, copy.id, &hold, &err), 0);
    delete_sandbox(records, copy.id);
    delete_sandbox(records, sandbox.id);
    check_survivors(records, "a");
    records_release_hold(&hold);
    check_survivors(records, "");
}

static void a_reader_keeps_what_was_let_go_since_it_began_and_nothing_older(void **state)
{
    struct records *records = records_of(state);
    struct sandbox_record sandbox = create(records);
    struct records_hold early = {0};
    struct records_hold late = {0};
    struct error err;
    commit(records, &sandbox, 'a');
    assert_int_equal(records_hold(records, sandbox.id, &early, &err), 0);
    commit(records, &sandbox, 'b');
    assert_int_equal(records_hold(records, sandbox.id, &late, &err), 0);
    delete_sandbox(records, sandbox.id);
    check_survivors(records, "ab");
    records_release_hold(&early);
    check_survivors(records, "b");
    records_release_hold(&late);
    check_survivors(records, "");
}

static void a_chunk_that_comes_back_does_not_get_the_blob_that_is_being_deleted(void **state)
{
    struct records *records = records_of(state);
    struct sandbox_record sandbox = create(records);
    cleanup_buf struct buf keys = {0};
    cleanup_buf struct buf pinned = {0};
    cleanup_hold struct records_hold hold = {0};
    struct error err;
    commit(records, &sandbox, 'a');
    commit(records, &sandbox, 'b');
    assert_int_equal(records_collect(records, 10, &keys, &err), 0);
    assert_int_equal(keys.length, BLOB_KEY_SIZE);
    assert_int_equal(pin(records, &sandbox, 'a', &pinned, &hold, &err), 0);
    assert_false(BUF_ITEMS(&pinned, struct chunk_record)->ready);
    assert_string_not_equal(BUF_ITEMS(&pinned, struct chunk_record)->blob_key, keys.data);
}

static void a_member_over_the_quota_may_shrink_but_not_grow(void **state)
{
    struct records *records = records_of(state);
    struct sandbox_record sandbox = create(records);
    struct error err;
    commit(records, &sandbox, 'a');
    assert_int_equal(records_check_quota(records, &sandbox, MIB - 1, KIB, &err), 0);
    assert_int_equal(records_check_quota(records, &sandbox, MIB + 1, KIB, &err), -1);
    assert_int_equal(err.kind, ERROR_TOO_LARGE);
}

static void a_commit_whose_chunks_were_collected_fails_and_their_blobs_go_again(void **state)
{
    struct records *records = records_of(state);
    struct sandbox_record sandbox = create(records);
    cleanup_buf struct buf pinned = {0};
    cleanup_buf struct buf keys = {0};
    struct records_hold hold = {0};
    struct error err;
    commit(records, &sandbox, 'a');
    assert_int_equal(pin(records, &sandbox, 'b', &pinned, &hold, &err), 0);
    records_release_hold(&hold);
    check_survivors(records, "a");
    assert_int_equal(finish(records, &sandbox, &pinned, &err), -1);
    assert_int_equal(err.kind, ERROR_UNAVAILABLE);
    assert_false(records_in_doubt(&err));
    assert_int_equal(records_collect(records, 10, &keys, &err), 0);
    assert_string_equal(buf_text(&keys), BUF_ITEMS(&pinned, struct chunk_record)->blob_key);
    commit(records, &sandbox, 'b');
    check_survivors(records, "b");
}

static void pins_bind_other_replicas_and_lapse_once_their_own_has_died(void **state)
{
    struct scratch *scratch = *state;
    struct records *records = scratch->records;
    if (!records_are_shared(records))
        skip();
    struct sandbox_record sandbox = create(records);
    cleanup_buf struct buf lost = {0};
    cleanup_buf struct buf kept = {0};
    struct records_hold of_the_dead = {0};
    cleanup_hold struct records_hold of_the_living = {0};
    struct records *dying;
    struct error err;
    assert_int_equal(records_open(&scratch->settings, -1, &dying, &err), 0);
    assert_int_equal(pin(dying, &sandbox, 'a', &lost, &of_the_dead, &err), 0);
    assert_int_equal(pin(records, &sandbox, 'b', &kept, &of_the_living, &err), 0);
    records_close(dying);
    check_survivors(records, "ab");

    assert_int_equal(scratch_sql(scratch, "UPDATE holds SET expires_at = now_ms() + 1500"), 0);
    cleanup_buf struct buf keys = {0};
    for (int64_t end = clock_now_ms() + 60000; !keys.length && clock_now_ms() < end; usleep(20000))
        assert_int_equal(records_collect(records, 10, &keys, &err), 0);
    check_survivors(records, "b");
}

static void more_small_chunks_than_one_round_trip_takes_come_back_whole(void **state)
{
    enum {
        COUNT = 600,
        SIZE = 4096
    };
    struct records *records = records_of(state);
    struct sandbox_record sandbox = create(records);
    cleanup_buf struct buf pinned = {0};
    cleanup_buf struct buf filling = {0};
    cleanup_hold struct records_hold hold = {0};
    struct error err;
    for (int i = 0; i < COUNT; i++) {
        struct chunk_record chunk = {.ref.size = SIZE};
        memcpy(chunk.ref.digest, &i, sizeof i);
        buf_append(&pinned, &chunk, sizeof chunk);
    }
    struct chunk_record *chunks = BUF_ITEMS(&pinned, struct chunk_record);
    assert_int_equal(records_chunks_pin(records, &sandbox, chunks, COUNT, &hold, &err), 0);
    char bytes[SIZE] = {0};
    for (int i = 0; i < COUNT; i++) {
        memcpy(bytes + 9, &i, sizeof i);
        buf_put_number(&filling, (uint64_t)chunks[i].id, 8);
        buf_put_block(&filling, bytes, sizeof bytes);
    }
    assert_int_equal(records_chunks_fill(records, &filling, &err), 0);
    assert_int_equal(finish(records, &sandbox, &pinned, &err), 0);
    for (int i = 0; i < COUNT; i += 37) {
        cleanup_buf struct buf data = {0};
        struct chunk_record found;
        memcpy(bytes + 9, &i, sizeof i);
        assert_int_equal(records_chunk_read(records, OWNER, &chunks[i].ref, &found, &data, &err),
                         0);
        assert_true(found.ready && data.length == SIZE);
        assert_memory_equal(data.data, bytes, SIZE);
    }
}

static void a_sandbox_names_its_lease_from_a_claim_until_the_commit(void **state)
{
    struct records *records = records_of(state);
    struct sandbox_record sandbox = {.lease = 7, .template_name = "data"};
    struct sandbox_record found;
    struct error err;
    assert_int_equal(records_sandbox_create(records, OWNER, "default", 0, &sandbox, &err), 1);
    assert_int_equal(records_sandbox_get(records, sandbox.id, &found, NULL, &err), 0);
    assert_int_equal(found.lease, 7);
    assert_string_equal(found.template_name, "data");
    commit(records, &sandbox, 'a');
    assert_int_equal(records_sandbox_get(records, sandbox.id, &found, NULL, &err), 0);
    assert_int_equal(found.lease, 0);
    sandbox.lease = INT64_MIN + 8;
    assert_int_equal(records_sandbox_claim(records, &sandbox, &err), 0);
    assert_int_equal(records_sandbox_delete(records, sandbox.id, &found.lease, &err), 1);
    assert_true(found.lease == sandbox.lease);
}

static void a_commit_of_a_sandbox_that_goes_on_leaves_it_leased_and_unsaved(void **state)
{
    struct records *records = records_of(state);
    struct sandbox_record sandbox = {.lease = INT64_MIN + 7};
    struct sandbox_record found;
    struct error err;
    const struct buf none = {0};
    cleanup_buf struct buf manifest = {0};
    buf_puts(&manifest, "manifest");
    const struct commit_record record = {
        .manifest = &manifest, .pinned = &none, .dropped = &none, .goes_on = true};
    assert_int_equal(records_sandbox_create(records, OWNER, "default", 0, &sandbox, &err), 1);
    assert_int_equal(records_commit(records, &sandbox, &record, &err), 0);
    assert_int_equal(records_sandbox_get(records, sandbox.id, &found, NULL, &err), 0);
    assert_int_equal(found.generation, 1);
    assert_true(found.unsaved && found.lease == sandbox.lease);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(an_older_epoch_can_neither_claim_nor_pin_nor_commit),
        SCRATCH_TEST(who_read_the_record_before_a_commit_can_neither_claim_nor_commit),
        SCRATCH_TEST(a_pinned_chunk_outlives_its_last_holder),
        SCRATCH_TEST(a_failed_commits_chunks_go_and_a_fork_made_meanwhile_has_none_of_them),
        SCRATCH_TEST(through_any_forks_commits_and_deletions_just_the_held_chunks_stay),
        SCRATCH_TEST(a_forks_reader_keeps_its_chunks_when_fork_and_source_are_deleted),
        SCRATCH_TEST(a_reader_keeps_what_was_let_go_since_it_began_and_nothing_older),
        SCRATCH_TEST(a_chunk_that_comes_back_does_not_get_the_blob_that_is_being_deleted),
        SCRATCH_TEST(a_member_over_the_quota_may_shrink_but_not_grow),
        SCRATCH_TEST(a_commit_whose_chunks_were_collected_fails_and_their_blobs_go_again),
        SCRATCH_TEST(pins_bind_other_replicas_and_lapse_once_their_own_has_died),
        SCRATCH_TEST(more_small_chunks_than_one_round_trip_takes_come_back_whole),
        SCRATCH_TEST(a_sandbox_names_its_lease_from_a_claim_until_the_commit),
        SCRATCH_TEST(a_commit_of_a_sandbox_that_goes_on_leaves_it_leased_and_unsaved),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
