/* POST /v1/run */
#include "base/clock.h"
#include "base/util.h"
#include "server/api/api.h"
#include "session/network.h"
#include "tools/direct/cell.h"
#include "tools/direct/relay.h"

/* As much as a cell can print by default. Up to here, no client holds its cell up. */
#define UNPACED_OUTPUT_BYTES (2 * MIB)

struct events {
    struct http_call *call;
    const struct run_request *request;
    int64_t deadline_ms; /* the cell's */
    size_t output_bytes;
};

static void send_event(void *context, json_t *event)
{
    struct events *events = context;
    events->output_bytes += json_string_length(json_object_get(event, "text"));
    if (event) {
        http_event(events->call, event);
        return;
    }
    events->deadline_ms = clock_now_ms() + json_get_integer(events->request->message, "timeout_ms");
    http_events_begin(events->call);
}

/* A guest that waits to send cannot stop its cell, so the wait ends when the cell's time does. */
static int64_t keep_pace(void *context)
{
    const struct events *events = context;
    if (events->output_bytes > UNPACED_OUTPUT_BYTES)
        http_events_await_client(events->call, events->deadline_ms);
    return NO_DEADLINE;
}

static int run_in_session(const struct api *api, const struct run_request *request,
                          const struct caller *caller, json_t **reply, struct error *err)
{
    struct visit *visit;
    if (api_need_records(api, err) < 0 ||
        session_enter(api->sessions, request->session, request->turn, VISIT_CODE, caller, &visit,
                      err) < 0)
        return -1;
    int result = request->egress && visit_set_egress(visit, request->egress, err) < 0
                     ? -1
                     : cell_runner(request)(visit_sandbox(visit), request, caller, reply, err);
    return session_leave(visit, result, *reply, err);
}

static int run(const struct api *api, const struct tool_scope *scope, struct run_request *request,
               json_t **reply, struct error *err)
{
    cleanup_relay struct relay *relay = NULL;
    if (relay_open(scope, request, &relay, err) < 0)
        return -1;
    return request->session ? run_in_session(api, request, &scope->caller, reply, err)
                            : sandbox_run_once(api->sandboxes, request, &scope->caller, reply, err);
}

int api_run(void *context, struct http_call *call, struct error *err)
{
    struct api *api = context;
    struct caller caller = api_caller(call);
    __attribute__((cleanup(run_request_free))) struct run_request request = {0};
    struct events events = {.call = call, .request = &request};
    if (http_wants_events(call)) {
        caller.on_event = send_event;
        caller.on_wait = keep_pace;
        caller.context = &events;
    }
    /* For the code's own tool calls, which need no session. */
    struct tool_scope scope = {.box = &api->toolbox, .role = http_identity(call), .caller = caller};

    cleanup_json json_t *body = NULL;
    cleanup_json json_t *reply = NULL;
    if (http_body_json(call, &body, err) < 0 ||
        run_request_parse(&request, body, api->settings, err) < 0 ||
        api_field_template(api, body, &scope.caller, err) < 0 ||
        sandboxes_check_run(api->sandboxes, &request, err) < 0 || scope_begin(&scope, err) < 0 ||
        scope_end(&scope, run(api, &scope, &request, &reply, err), NULL, err) < 0)
        return -1;
    if (!caller.on_event)
        return http_reply_json(call, 200, reply, err);

    json_t *done = json_pack("{s:s}", "type", "done");
    json_object_update(done, reply);
    http_event(call, done);
    return 0;
}
