/* The messages on a stream. The first names the operation; the guest's last is DONE or FAILED.
 *
 *   run   > RUN {language, code, env, filename, args, last, timeout_ms, output_bytes, result_bytes}
 *         > INTERRUPT, at any time
 *         < STDOUT, STDERR, CUT, RESULT, NOTICE, in any number and order
 *         < DONE {status, exit_code?, error?, files}
 *
 *   put   > PUT {}, then for each file FILE {path, executable} and its DATA, then END
 *         < DONE {}
 *
 *   get   > GET {patterns, max_bytes}
 *         < for each file FILE {path, executable} and its DATA; NOTICE for what was left out
 *         < DONE {}
 *
 * For a sandbox that lasts. Paths travel as bytes, since a name need not be UTF-8.
 *
 *   attach    > ATTACH {sandbox, epoch, generation, resume}
 *             < DONE {}
 *
 *   restore   > RESTORE {variables}, MANIFEST
 *             < WANT chunk_refs, > DATA for each: once for the pages, and once for the files
 *             < NOTICE, DONE {}
 *
 *   snapshot  > SNAPSHOT {epoch, max_bytes, seconds, variables}
 *             < NOTICE, MANIFEST, CHUNKS chunk_refs, SUMMARY {processes, memory_bytes}
 *             > WANT chunk_refs, < DATA for each
 *             > END, if the snapshot was committed. Either way the workload stays frozen.
 *
 *   write     > WRITE {mode, folder}, PATH, DATA ..., END or INTERRUPT
 *             < DONE {}
 *
 *   read      > READ {}, PATH
 *             < FILE {size, mode} and its DATA, or for a folder LISTING (manifest entries); DONE {}
 *
 *   remove    > REMOVE {}, PATH
 *             < DONE {}
 *
 *   terminal  > TERMINAL {rows, columns, term}, then DATA, RESIZE {rows, columns}, INTERRUPT
 *             < DATA ..., DONE {exit_code}
 *
 *   usage     > USAGE {}
 *             < DONE {cpu_ms, memory_bytes, disk_bytes}
 *
 * PROCESS, FILESYSTEM, CONTEXT, DIAL, APPLY and EGRESS have headers of their own, beside this one.
 */
#pragma once

#include "base/json.h"
#include "wire/channel.h"
#include "wire/frame.h"

enum message_type {
    MESSAGE_RUN = FRAME_FIRST_MESSAGE,
    MESSAGE_PUT,
    MESSAGE_GET,
    MESSAGE_ATTACH,
    MESSAGE_RESTORE,
    MESSAGE_SNAPSHOT,
    MESSAGE_WRITE,
    MESSAGE_READ,
    MESSAGE_REMOVE,
    MESSAGE_TERMINAL,
    MESSAGE_USAGE,
    MESSAGE_PROCESS,
    MESSAGE_FILESYSTEM,
    MESSAGE_CONTEXT,
    MESSAGE_DIAL,
    MESSAGE_APPLY,
    MESSAGE_EGRESS,

    MESSAGE_DONE = 64,
    MESSAGE_FAILED, /* {kind, message} */
    MESSAGE_INTERRUPT,
    MESSAGE_STDOUT, /* bytes */
    MESSAGE_STDERR,
    MESSAGE_CUT,    /* {stream: 1 or 2, bytes}: that much is left out at this point */
    MESSAGE_RESULT, /* {text, html, png, ..., is_main_result} */
    MESSAGE_NOTICE, /* text for the caller */
    MESSAGE_FILE,
    MESSAGE_DATA, /* a chunk, or else at most FRAME_MAX_BYTES */
    MESSAGE_END,
    MESSAGE_MANIFEST,
    MESSAGE_CHUNKS,
    MESSAGE_SUMMARY,
    MESSAGE_WANT,
    MESSAGE_PATH,
    MESSAGE_LISTING,
    MESSAGE_RESIZE,
    MESSAGE_EVENT, /* JSON */
};

#define SANDBOX_HOME "/home/user"
/* Begins the name of a file that is on its way in, which no cell's list of files has. */
#define UPLOAD_PREFIX ".upload-"

#define MESSAGE_CODE_MAX_BYTES ((size_t)4 << 20)
/* JSON spells a control character in six bytes. */
#define MESSAGE_REQUEST_MAX_BYTES (8 * MESSAGE_CODE_MAX_BYTES)
#define MESSAGE_DONE_MAX_BYTES ((size_t)4 << 20)
#define MESSAGE_MAX_RESULTS 1000
#define MESSAGE_MAX_FILES 1000      /* named in a run's DONE */
#define MESSAGE_MAX_TRANSFERS 10000 /* files in one put or get */

#define MESSAGE_MAX_NOTICES 64
#define MESSAGE_MAX_LISTED 10000 /* entries in a LISTING */

/* After an interrupt, the time that code has to stop before it is killed. */
#define INTERRUPT_GRACE_MS 1000

/* Takes the reference to `value`, which may be the NULL of a failed json_pack. */
int message_send_json(struct wire_stream *stream, uint8_t type, json_t *value, int64_t deadline_ms,
                      struct error *err);

void message_send_notice(struct wire_stream *stream, const char *fmt, ...) PRINTF_LIKE(2, 3);

void message_send_failure(struct wire_stream *stream, const struct error *failure);

/* json_parse_object for a message that may be long. None of those has many values, so one whose
 * tree would be out of proportion is refused unread. */
int message_object(const struct buf *message, json_t **out, struct error *err);

/* Turns a message that the reader did not want, FAILED or any other, into its error. */
int message_refuse(int type, const struct buf *message, struct error *err);

/* Receives a message that must be of type `wanted`. If `notices` is not NULL, those that come first
 * are added to it. */
int message_expect(struct wire_stream *stream, int wanted, size_t limit, struct buf *out,
                   json_t *notices, int64_t deadline_ms, struct error *err);

/* Opens a stream and sends its first message, taking the reference to `request`. The caller closes
 * *stream whatever the result. */
int message_start(struct wire_channel *channel, uint8_t type, json_t *request,
                  struct wire_stream **stream, int64_t deadline_ms, struct error *err);
