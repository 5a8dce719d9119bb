/* The routes of tools and of a session's memory, for hosts that do their own function calling. */
#include <string.h>

#include "delegate/models/model.h"
#include "server/api/api.h"
#include "tools/memory.h"

#define STEP_MAX_BYTES 64

int api_scope(struct api *api, struct http_call *call, struct tool_scope *scope, struct error *err)
{
    const char *name = http_param(call, "name");
    *scope = (struct tool_scope){.box = &api->toolbox,
                                 .role = http_identity(call),
                                 .caller = api_caller(call),
                                 .session = *name ? name : NULL,
                                 .turn = http_query(call, "turn"),
                                 .step = http_query(call, "step")};
    if (scope->step && strlen(scope->step) > STEP_MAX_BYTES)
        return error_set(err, ERROR_INVALID, "\"step\" is longer than %d bytes", STEP_MAX_BYTES);
    return scope->session && (api_need_records(api, err) < 0 || session_check_name(name, err) < 0)
               ? -1
               : 0;
}

int api_list_tools(void *context, struct http_call *call, struct error *err)
{
    struct tool_scope scope;
    json_t *tools;
    if (api_scope(context, call, &scope, err) < 0 || tools_list(&scope, &tools, err) < 0)
        return -1;
    cleanup_json json_t *reply = json_pack("{s:o}", "tools", tools);
    return http_reply_json(call, 200, reply, err);
}

static void send_progress(void *call, double done, double total, const char *message)
{
    (void)done;
    (void)total;
    if (message)
        http_event(call,
                   json_pack("{s:s, s:o}", "type", "progress", "message", json_ctext(message)));
}

int api_call_tool(void *context, struct http_call *call, struct error *err)
{
    struct tool_scope scope;
    cleanup_json json_t *arguments = NULL;
    cleanup_json json_t *reply = json_object();
    cleanup_tool_result struct tool_result result = {0};
    if (api_scope(context, call, &scope, err) < 0 || http_body_json(call, &arguments, err) < 0)
        return -1;
    if (strcmp(http_param(call, "tool"), "delegate") == 0 && !scope.box->delegator)
        return error_set(err, ERROR_NOT_FOUND, MODEL_NOT_CONFIGURED);
    scope.unlisted_too = true; /* A toolset is for a model, and whoever asks here knows the name. */
    scope.on_progress = http_wants_events(call) ? send_progress : NULL;
    scope.progress_context = call;
    if (tools_call_alone(&scope, http_param(call, "tool"), arguments, &result, reply, err) < 0)
        return -1;

    json_object_update(reply, result.facts);
    json_t *fields = json_pack("{s:s%, s:b, s:O*, s:O*}", "text", buf_text(&result.text),
                               result.text.length, "is_error", result.is_error, "content",
                               result.blocks, "structured", result.structured);
    if (json_object_update_new(reply, fields) < 0)
        return error_no_memory(err);
    if (!http_wants_events(call))
        return http_reply_json(call, 200, reply, err);
    json_object_set_new(reply, "type", json_string("done"));
    http_event(call, json_incref(reply));
    return 0;
}

int api_traces(void *context, struct http_call *call, struct error *err)
{
    struct tool_scope scope;
    struct session_view view;
    cleanup_json json_t *reply = json_pack("{s:[]}", "traces");
    if (api_scope(context, call, &scope, err) < 0 ||
        session_look(scope.box->sessions, scope.caller.owner, scope.session, &view, err) < 0 ||
        memory_traces(&scope, json_object_get(reply, "traces"), err) < 0)
        return -1;
    return http_reply_json(call, 200, reply, err);
}

int api_digest(void *context, struct http_call *call, struct error *err)
{
    struct tool_scope scope;
    cleanup_buf struct buf text = {0};
    if (api_scope(context, call, &scope, err) < 0 || memory_digest(&scope, &text, err) < 0)
        return -1;
    cleanup_json json_t *reply =
        json_pack("{s:o}", "text", json_text(buf_text(&text), text.length));
    return http_reply_json(call, 200, reply, err);
}
