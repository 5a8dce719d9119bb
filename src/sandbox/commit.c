/* Committing a snapshot. Only the last step changes what a restore would see:
 *
 *   1. the guest offers a manifest, and the list of its chunks
 *   2. those that the sandbox does not hold yet are pinned
 *   3. those that its owner does not have yet are fetched, checked and stored durably
 *   4. one fenced, synced transaction switches the manifest and lets the old chunks go */
#include "base/clock.h"
#include "base/util.h"
#include "sandbox/chunk_store.h"
#include "wire/manifest.h"
#include "wire/messages.h"

#define MAX_PROCESSES 4194304
/* The guest measures files; the manifest's pages, and holes within a chunk, come on top. */
#define OVERHEAD_ALLOWANCE_BYTES ((int64_t)(64 * MIB))

struct commit {
    struct wire_stream *stream;
    struct chunk_store store;
    struct records_hold hold;
    struct buf manifest;
    struct buf offered; /* struct chunk_ref, sorted */
    struct buf missing; /* struct chunk_record */
    struct buf dropped;
    struct commit_record record;
    int64_t memory_bytes;
};

static void commit_free(struct commit *commit)
{
    wire_stream_close(&commit->stream);
    chunk_store_free(&commit->store);
    records_release_hold(&commit->hold);
    buf_free(&commit->manifest);
    buf_free(&commit->offered);
    buf_free(&commit->missing);
    buf_free(&commit->dropped);
}

static int64_t soon(void)
{
    return clock_now_ms() + GUEST_SILENCE_MS;
}

static int malformed(struct error *err)
{
    return error_set(err, ERROR_LOST, "the guest offered a malformed snapshot");
}

static int read_offered(struct commit *commit, const struct buf *list, struct error *err)
{
    struct chunk_ref previous = {.size = 0};
    for (struct cursor cursor = cursor_of(list); cursor.left;) {
        struct chunk_ref ref = cursor_chunk_ref(&cursor);
        if (cursor.failed || chunk_ref_compare(&previous, &ref) >= 0)
            return malformed(err);
        buf_append(&commit->offered, &ref, sizeof ref);
        commit->record.bytes += ref.size;
        previous = ref;
    }
    cleanup_buf struct buf pages = {0};
    if (manifest_read_root(&commit->manifest, &pages, err) < 0)
        return malformed(err);
    for (size_t i = 0; i < BUF_COUNT(&pages, struct manifest_page); i++)
        if (!buf_search(&commit->offered, &BUF_ITEMS(&pages, struct manifest_page)[i].chunk,
                        sizeof(struct chunk_ref), chunk_ref_compare))
            return malformed(err);
    return buf_check(&commit->offered, err);
}

static int receive_offer(struct native_sandbox *sandbox, struct commit *commit, bool variables,
                         json_t *notices, struct error *err)
{
    const struct settings *settings = sandbox->all->base.settings;
    json_t *request = json_pack("{s:b, s:I, s:I, s:I}", "variables", variables, "epoch",
                                (json_int_t)sandbox->record.epoch, "max_bytes",
                                (json_int_t)settings->workspace_max_bytes, "seconds",
                                (json_int_t)settings->checkpoint_timeout_seconds);
    int64_t deadline = soon() + 2 * settings->checkpoint_timeout_seconds * 1000;
    cleanup_buf struct buf message = {0};
    cleanup_json json_t *summary = NULL;
    if (message_start(lease_channel(sandbox->lease), MESSAGE_SNAPSHOT, request, &commit->stream,
                      deadline, err) < 0 ||
        message_expect(commit->stream, MESSAGE_MANIFEST, MANIFEST_ROOT_MAX_BYTES, &commit->manifest,
                       notices, deadline, err) < 0 ||
        message_expect(commit->stream, MESSAGE_CHUNKS, CHUNK_LIST_MAX_BYTES, &message, NULL, soon(),
                       err) < 0 ||
        read_offered(commit, &message, err) < 0 ||
        message_expect(commit->stream, MESSAGE_SUMMARY, KIB, &message, NULL, soon(), err) < 0)
        return -1;
    if (json_parse_object(message.data, message.length, &summary, err) < 0 ||
        json_field_integer(summary, "processes", 0, MAX_PROCESSES, &commit->record.processes, err) <
            0 ||
        json_field_integer(summary, "memory_bytes", 0, INT64_C(1) << 50, &commit->memory_bytes,
                           err) < 0)
        return malformed(err);
    if (commit->record.bytes > settings->workspace_max_bytes + OVERHEAD_ALLOWANCE_BYTES)
        return error_set(err, ERROR_TOO_LARGE,
                         "the snapshot would take %.1f MiB (SANDBOX_WORKSPACE_MAX_BYTES)",
                         in_mib(commit->record.bytes));
    return 0;
}

/* Large commits stop at the reserve as they store. Small ones may use half of it, and one that
 * makes the workspace no larger always gets through. */
static int check_room(const struct native_sandbox *sandbox, const struct commit *commit,
                      struct error *err)
{
    if (commit->record.bytes <= sandbox->record.bytes)
        return 0;
    return blobs_check_room(sandbox->all->blobs, BLOBS_RESERVE_BYTES / 2, err);
}

static int pin_new_chunks(struct native_sandbox *sandbox, struct commit *commit, struct error *err)
{
    struct records *records = sandbox->all->records;
    cleanup_buf struct buf held = {0};
    if (records_chunks_held(records, sandbox->record.id, &held, err) < 0)
        return -1;
    buf_sort(&held, sizeof(struct chunk_record), chunk_ref_compare);

    for (size_t i = 0; i < BUF_COUNT(&held, struct chunk_record); i++) {
        const struct chunk_record *chunk = &BUF_ITEMS(&held, struct chunk_record)[i];
        if (!buf_search(&commit->offered, chunk, sizeof(struct chunk_ref), chunk_ref_compare))
            buf_append(&commit->dropped, &chunk->id, sizeof chunk->id);
    }
    for (size_t i = 0; i < BUF_COUNT(&commit->offered, struct chunk_ref); i++) {
        struct chunk_record wanted = {.ref = BUF_ITEMS(&commit->offered, struct chunk_ref)[i]};
        const struct chunk_record *chunk =
            buf_search(&held, &wanted, sizeof wanted, chunk_ref_compare);
        if (!chunk || !chunk->ready)
            buf_append(&commit->missing, &wanted, sizeof wanted);
    }
    if (buf_check(&commit->missing, err) < 0)
        return -1;
    return records_chunks_pin(records, &sandbox->record,
                              BUF_ITEMS(&commit->missing, struct chunk_record),
                              BUF_COUNT(&commit->missing, struct chunk_record), &commit->hold, err);
}

static int store_missing(struct commit *commit, struct error *err)
{
    const struct chunk_record *missing = BUF_ITEMS(&commit->missing, struct chunk_record);
    size_t count = BUF_COUNT(&commit->missing, struct chunk_record);
    cleanup_buf struct buf message = {0};
    for (size_t i = 0; i < count; i++)
        if (!missing[i].ready)
            buf_put_chunk_ref(&message, &missing[i].ref);
    wire_stream_pace(commit->stream, GUEST_SILENCE_MS);
    if (buf_check(&message, err) < 0 ||
        wire_send(commit->stream, MESSAGE_WANT, message.data, message.length, soon(), err) < 0)
        return -1;

    for (size_t i = 0; i < count; i++) {
        if (missing[i].ready)
            continue;
        if (message_expect(commit->stream, MESSAGE_DATA, missing[i].ref.size, &message, NULL,
                           soon(), err) < 0 ||
            chunk_store_put(&commit->store, &missing[i], &message, err) < 0)
            return -1;
    }
    return chunk_store_flush(&commit->store, err);
}

int sandbox_commit(struct native_sandbox *sandbox, struct committing how, int64_t *memory_bytes,
                   json_t *notices, struct error *err)
{
    struct native *all = sandbox->all;
    int64_t quota = all->base.settings->member_storage_bytes;
    __attribute__((cleanup(commit_free))) struct commit commit = {
        .store = {.all = all, .owner = sandbox->record.owner},
        .record = {.manifest = &commit.manifest,
                   .pinned = &commit.missing,
                   .dropped = &commit.dropped,
                   .template = sandbox_revision(sandbox),
                   .parked = how.parking ? (int64_t)lease_id(sandbox->lease) : 0,
                   .quota = quota,
                   .goes_on = how.going_on}};
    if (receive_offer(sandbox, &commit, !how.files_only, notices, err) < 0 ||
        records_check_quota(all->records, &sandbox->record, commit.record.bytes, quota, err) < 0 ||
        check_room(sandbox, &commit, err) < 0 || pin_new_chunks(sandbox, &commit, err) < 0 ||
        store_missing(&commit, err) < 0 ||
        records_commit(all->records, &sandbox->record, &commit.record, err) < 0)
        return -1;

    /* A guest that misses this has the wrong generation, and will be discarded for it. */
    struct error ignored;
    wire_send(commit.stream, MESSAGE_END, NULL, 0, soon(), &ignored);
    *memory_bytes = commit.memory_bytes;
    return 0;
}
