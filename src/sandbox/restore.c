/* Restoring a snapshot: the guest unpacks it, and we serve the chunks that it asks for. They are
 * looked up under the sandbox's owner, so no manifest can name another's. */
#include "base/clock.h"
#include "base/util.h"
#include "sandbox/chunk_store.h"
#include "wire/manifest.h"
#include "wire/messages.h"

/* A chunk may be wanted many times over. */
#define WANT_MAX_BYTES (2 * CHUNK_LIST_MAX_BYTES)

static int serve_wanted(struct wire_stream *stream, struct chunk_store *store, int64_t *room,
                        struct error *err)
{
    cleanup_buf struct buf list = {0};
    cleanup_buf struct buf data = {0};
    if (message_expect(stream, MESSAGE_WANT, WANT_MAX_BYTES, &list, NULL,
                       clock_now_ms() + GUEST_SILENCE_MS, err) < 0)
        return -1;
    for (struct cursor cursor = cursor_of(&list); cursor.left || store->ended < store->begun;) {
        while (cursor.left && chunk_store_may_ask(store)) {
            struct chunk_ref ref = cursor_chunk_ref(&cursor);
            if (cursor.failed)
                return error_set(err, ERROR_LOST, "the guest asked for a malformed chunk");
            if ((*room -= ref.size) < 0)
                return error_set(err, ERROR_TOO_LARGE,
                                 "the snapshot does not fit SANDBOX_WORKER_DISK_BYTES");
            chunk_store_ask(store, &ref);
        }
        if (chunk_store_take(store, &data, err) < 0 ||
            wire_send(stream, MESSAGE_DATA, data.data, data.length,
                      clock_now_ms() + GUEST_SILENCE_MS, err) < 0)
            return -1;
    }
    return 0;
}

int sandbox_restore(struct native_sandbox *sandbox, const struct buf *manifest, json_t *notices,
                    struct error *err)
{
    /* Here too, so that a newer format is refused by name. */
    cleanup_buf struct buf scratch = {0};
    if (manifest_read_root(manifest, &scratch, err) < 0)
        return -1;

    int64_t deadline = clock_now_ms() + GUEST_SILENCE_MS;
    const struct settings *settings = sandbox->all->base.settings;
    int64_t room = 2 * (MAX(settings->worker_disk_bytes, settings->workspace_max_bytes) +
                        sandbox->record.bytes);
    cleanup_chunk_store struct chunk_store store = {.all = sandbox->all,
                                                    .owner = sandbox->record.owner};
    cleanup_stream struct wire_stream *stream = NULL;
    if (message_start(lease_channel(sandbox->lease), MESSAGE_RESTORE,
                      json_pack("{s:b}", "variables", !sandbox->files_only), &stream, deadline,
                      err) < 0 ||
        wire_send(stream, MESSAGE_MANIFEST, manifest->data, manifest->length, deadline, err) < 0)
        return -1;
    wire_stream_pace(stream, 2 * (int64_t)GUEST_SILENCE_MS); /* to unpack, and then to finish */
    for (int round = 0; round < 2; round++)                  /* the pages, and then the files */
        if (serve_wanted(stream, &store, &room, err) < 0)
            return -1;
    return message_expect(stream, MESSAGE_DONE, KIB, &scratch, notices,
                          clock_now_ms() + GUEST_SILENCE_MS, err);
}
