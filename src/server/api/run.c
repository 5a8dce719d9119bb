/* POST /v1/run */
#include "server/api/api.h"
#include "session/network.h"
#include "tools/direct/cell.h"
#include "tools/direct/relay.h"

static void send_event(void *call, json_t *event)
{
    if (event)
        http_event(call, event);
    else
        http_events_begin(call);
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
    caller.on_event = http_wants_events(call) ? send_event : NULL;
    caller.context = call;
    /* For the code's own tool calls, which need no session. */
    struct tool_scope scope = {.box = &api->toolbox, .role = http_identity(call), .caller = caller};

    cleanup_json json_t *body = NULL;
    cleanup_json json_t *reply = NULL;
    __attribute__((cleanup(run_request_free))) struct run_request request = {0};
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
