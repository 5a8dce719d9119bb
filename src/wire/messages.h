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
 *         < DONE {} */
#pragma once

#include "base/json.h"
#include "wire/channel.h"
#include "wire/frame.h"

enum message_type {
    MESSAGE_RUN = FRAME_FIRST_MESSAGE,
    MESSAGE_PUT,
    MESSAGE_GET,

    MESSAGE_DONE = 64,
    MESSAGE_FAILED, /* {kind, message} */
    MESSAGE_INTERRUPT,
    MESSAGE_STDOUT, /* bytes */
    MESSAGE_STDERR,
    MESSAGE_CUT,    /* {stream: 1 or 2, bytes}: that much is left out at this point */
    MESSAGE_RESULT, /* {text, html, png, ..., is_main_result} */
    MESSAGE_NOTICE, /* text for the caller */
    MESSAGE_FILE,
    MESSAGE_DATA, /* bytes of the last FILE, at most FRAME_MAX_BYTES */
    MESSAGE_END,
};

#define SANDBOX_HOME "/home/user"

#define MESSAGE_CODE_MAX_BYTES ((size_t)4 << 20)
/* JSON spells a control character in six bytes. */
#define MESSAGE_REQUEST_MAX_BYTES (8 * MESSAGE_CODE_MAX_BYTES)
#define MESSAGE_DONE_MAX_BYTES ((size_t)4 << 20)
#define MESSAGE_MAX_RESULTS 1000
#define MESSAGE_MAX_FILES 1000      /* named in a run's DONE */
#define MESSAGE_MAX_TRANSFERS 10000 /* files in one put or get */

/* After an interrupt, the time that code has to stop before it is killed. */
#define INTERRUPT_GRACE_MS 1000

/* Takes the reference to `value`, which may be the NULL of a failed json_pack. */
int message_send_json(struct wire_stream *stream, uint8_t type, json_t *value, int64_t deadline_ms,
                      struct error *err);

void message_send_notice(struct wire_stream *stream, const char *fmt, ...) PRINTF_LIKE(2, 3);

void message_send_failure(struct wire_stream *stream, const struct error *failure);

/* Turns a message that the reader did not want, FAILED or any other, into its error. */
int message_refuse(int type, const struct buf *message, struct error *err);
