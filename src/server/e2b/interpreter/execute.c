/* POST /execute: one cell in a context. */
#include "sandbox/execute.h"

#include "base/util.h"
#include "server/e2b/interpreter/interpreter.h"
#include "server/e2b/interpreter/lines.h"
#include "wire/messages.h"

#define READ_BYTES (64 * KIB)

static int read_body(struct http_call *call, json_t **body, struct error *err)
{
    cleanup_buf struct buf text = {0};
    const char *declared = http_header(call, "Content-Length");
    bool may_fit = !declared || strtoull(declared, NULL, 10) <= MESSAGE_REQUEST_MAX_BYTES;
    while (may_fit && text.length <= MESSAGE_REQUEST_MAX_BYTES) {
        char *room = buf_reserve(&text, READ_BYTES);
        ssize_t got = room ? http_read(call, room, READ_BYTES, err) : error_no_memory(err);
        if (got <= 0)
            return got < 0 ? -1 : json_parse_request(text.data, text.length, body, err);
        buf_grow(&text, (size_t)got);
    }
    return error_set(err, ERROR_TOO_LARGE, "the request is larger than %zu MiB",
                     MESSAGE_REQUEST_MAX_BYTES / MIB);
}

static int read_request(const struct e2b *e2b, struct http_call *call, struct run_request *request,
                        struct error *err)
{
    cleanup_json json_t *body = NULL;
    const char *language;
    if (read_body(call, &body, err) < 0 || interpreter_read_language(body, &language, err) < 0)
        return -1;
    cleanup_json json_t *env = e2b_environment(http_identity(call));
    return run_request_parse_cell(request, body, env, e2b->settings, err);
}

/* Once the status is out, a refusal can only be the cell's error. */
static int finish_with_refusal(struct lines *lines, struct error *err)
{
    cleanup_json json_t *reply = json_pack("{s:{s:s, s:o, s:s}}", "error", "name", "ContextError",
                                           "value", json_ctext(err->message), "traceback", "");
    return reply ? lines_finish(lines, reply, err) : error_no_memory(err);
}

int interpreter_execute(void *context, struct http_call *call, struct error *err)
{
    __attribute__((cleanup(run_request_free))) struct run_request request = {0};
    __attribute__((cleanup(lines_free))) struct lines lines = {.call = call};
    const struct caller caller = {.cancel_fd = http_client_fd(call),
                                  .on_event = lines_on_event,
                                  .on_wait = lines_on_wait,
                                  .context = &lines};
    cleanup_json json_t *reply = NULL;
    struct stay stay;
    if (read_request(context, call, &request, err) < 0 || e2b_stay(context, call, &stay, err) < 0)
        return -1;
    if (stay_end(&stay, sandbox_execute(stay.channel, &request, &caller, &reply, err), err) == 0)
        return lines_finish(&lines, reply, err);
    bool refused =
        err->kind == ERROR_INVALID || err->kind == ERROR_NOT_FOUND || err->kind == ERROR_TOO_LARGE;
    return lines.begun && refused ? finish_with_refusal(&lines, err) : -1;
}
