/* GET /v1/sessions/NAME/terminal */
#include "sandbox/terminal.h"

#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "server/api/api.h"

#define TERM_MAX_BYTES 64
#define LAST_FRAME_PATIENCE_MS 10000
#define NOTICES_MAX 20 /* so that the last frame is one frame */

static int read_request(struct http_call *call, json_t **request, struct error *err)
{
    const char *upgrade = http_header(call, "Upgrade");
    const char *term = http_query(call, "term");
    int64_t rows = 24;
    int64_t columns = 80;
    if (!upgrade || strcasecmp(upgrade, TERMINAL_PROTOCOL) != 0)
        return error_set(err, ERROR_INVALID,
                         "send \"Upgrade: " TERMINAL_PROTOCOL "\", or use `berth shell`");
    if (term && strlen(term) > TERM_MAX_BYTES)
        return error_set(err, ERROR_INVALID, "\"term\" is longer than %d bytes", TERM_MAX_BYTES);
    if (api_query_number(call, "rows", 10, 0, UINT16_MAX, &rows, err) < 0 ||
        api_query_number(call, "columns", 10, 0, UINT16_MAX, &columns, err) < 0)
        return -1;
    *request = json_pack("{s:i, s:i, s:o}", "rows", (int)rows, "columns", (int)columns, "term",
                         json_ctext(term && *term ? term : "xterm"));
    return *request ? 0 : error_no_memory(err);
}

static void say_done(int socket, json_t *done)
{
    json_t *notices = json_object_get(done, "notices");
    while (json_array_size(notices) > NOTICES_MAX)
        json_array_remove(notices, NOTICES_MAX);
    cleanup_buf struct buf text = {0};
    cleanup_buf struct buf frame = {0};
    json_append(&text, done);
    terminal_put_frames(&frame, TERMINAL_DONE, text.data, text.length);

    int64_t deadline = clock_now_ms() + LAST_FRAME_PATIENCE_MS;
    for (ssize_t sent = 0;
         sent >= 0 && frame.length &&
         clock_poll(&(struct pollfd){.fd = socket, .events = POLLOUT}, 1, deadline) > 0;)
        if ((sent = send(socket, frame.data, frame.length, MSG_DONTWAIT | MSG_NOSIGNAL)) > 0)
            buf_consume(&frame, (size_t)sent);
}

int api_terminal(void *context, struct http_call *call, struct error *err)
{
    const struct api *api = context;
    struct caller caller = api_caller(call);
    cleanup_json json_t *request = NULL;
    struct visit *visit;
    if (api_need_records(api, err) < 0 ||
        sandboxes_need_native(api->sandboxes, "terminals", err) < 0 ||
        read_request(call, &request, err) < 0 ||
        session_enter(api->sessions, http_param(call, "name"), http_query(call, "turn"),
                      VISIT_TERMINAL, &caller, &visit, err) < 0)
        return -1;

    int exit_code = 0;
    int socket = http_upgrade(call, TERMINAL_PROTOCOL, err);
    int result =
        socket < 0 ? -1 : sandbox_terminal(visit_sandbox(visit), socket, request, &exit_code, err);
    cleanup_json json_t *done = json_pack("{s:i}", "exit_code", exit_code);
    result = session_leave(visit, result, done, err);
    if (socket < 0)
        return -1;
    if (result < 0) {
        json_object_clear(done);
        json_object_set_new(done, "error", json_pack("{s:o}", "message", json_ctext(err->message)));
    }
    say_done(socket, done);
    return 0;
}
