/* POST /v1/run */
#include "sandbox/run.h"

#include <string.h>

#include "server/api/api.h"

static void send_event(void *call, json_t *event)
{
    if (event)
        http_event(call, event);
    else
        http_events_begin(call);
}

int api_run(void *context, struct http_call *call, struct error *err)
{
    const struct api *api = context;
    struct caller caller = {.member = http_header(call, "Berth-Member"),
                            .cancel_fd = http_client_fd(call),
                            .on_event = http_wants_events(call) ? send_event : NULL,
                            .context = call};
    if (caller.member && strlen(caller.member) > POOL_MEMBER_MAX)
        return error_set(err, ERROR_INVALID, "Berth-Member is longer than %d bytes",
                         POOL_MEMBER_MAX);

    cleanup_json json_t *body = NULL;
    cleanup_json json_t *reply = NULL;
    __attribute__((cleanup(run_request_free))) struct run_request request = {0};
    if (http_body_json(call, &body, err) < 0 ||
        run_request_parse(&request, body, api->settings, err) < 0 ||
        sandbox_run_once(api->pool, api->settings, &request, &caller, &reply, err) < 0)
        return -1;
    if (!caller.on_event)
        return http_reply_json(call, 200, reply, err);

    json_t *done = json_pack("{s:s}", "type", "done");
    json_object_update(done, reply);
    http_event(call, done);
    return 0;
}
