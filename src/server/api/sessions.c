/* The routes of sessions, turns and the reaper. */
#include <string.h>

#include "server/api/api.h"

#define PAGE_DEFAULT 100
#define PAGE_MAX 1000

#define FIELDS(...) ((const char *const[]){__VA_ARGS__, NULL})

int api_list_sessions(void *context, struct http_call *call, struct error *err)
{
    const struct api *api = context;
    const char *after = http_query(call, "after");
    int64_t limit = PAGE_DEFAULT;
    cleanup_json json_t *reply = json_object();
    if (api_need_records(api, err) < 0 ||
        api_query_number(call, "limit", 10, 1, PAGE_MAX, &limit, err) < 0 ||
        session_list(api->sessions, api_caller(call).owner, after ? after : "", limit, reply, err) <
            0)
        return -1;
    return http_reply_json(call, 200, reply, err);
}

static int reply_with_session(const struct api *api, struct http_call *call, const char *name,
                              unsigned status, struct error *err)
{
    struct session_view view;
    if (api_need_records(api, err) < 0 ||
        session_look(api->sessions, api_caller(call).owner, name, &view, err) < 0)
        return -1;
    cleanup_json json_t *reply = session_view_json(&view);
    return http_reply_json(call, status, reply, err);
}

int api_get_session(void *context, struct http_call *call, struct error *err)
{
    return reply_with_session(context, call, http_param(call, "name"), 200, err);
}

int api_delete_session(void *context, struct http_call *call, struct error *err)
{
    const struct api *api = context;
    if (api_need_records(api, err) < 0 ||
        session_delete(api->sessions, api_caller(call).owner, http_param(call, "name"), err) < 0)
        return -1;
    cleanup_json json_t *reply = json_pack("{s:b}", "deleted", true);
    return http_reply_json(call, 200, reply, err);
}

int api_begin_turn(void *context, struct http_call *call, struct error *err)
{
    const struct api *api = context;
    struct caller caller = api_caller(call);
    cleanup_json json_t *body = NULL;
    cleanup_json json_t *reply = json_object();
    bool open = false;
    json_t *tools = NULL;
    int64_t idle_seconds = 0;
    if (api_body(api, call, FIELDS("open", "tools", "template", "idle_seconds"), &body, err) < 0 ||
        api_field_template(api, body, &caller, err) < 0 ||
        json_field_bool(body, "open", &open, err) < 0 ||
        json_field_integer(body, "idle_seconds", 1, INT32_MAX, &idle_seconds, err) < 0 ||
        tools_field_patterns(body, &tools, err) < 0)
        return -1;
    /* It is the sandbox that remembers a template, and the turn's calls need not name it again. */
    open |= json_object_get(body, "template") && caller.template;
    struct turn_terms terms = {.open = open, .tools = tools, .idle_ms = idle_seconds * 1000};
    if (session_begin_turn(api->sessions, http_param(call, "name"), terms, &caller, reply, err) < 0)
        return -1;
    return http_reply_json(call, 201, reply, err);
}

int api_end_turn(void *context, struct http_call *call, struct error *err)
{
    const struct api *api = context;
    struct caller caller = api_caller(call);
    cleanup_json json_t *body = NULL;
    cleanup_json json_t *reply = json_object();
    const char *outcome = "ok";
    if (api_body(api, call, FIELDS("outcome"), &body, err) < 0 ||
        json_field_string(body, "outcome", &outcome, err) < 0)
        return -1;
    bool ok = strcmp(outcome, "ok") == 0;
    if (!ok && strcmp(outcome, "failed") != 0)
        return error_set(err, ERROR_INVALID, "\"outcome\" must be \"ok\" or \"failed\"");
    if (session_end_turn(api->sessions, http_param(call, "name"), http_param(call, "turn"), ok,
                         &caller, reply, err) < 0)
        return -1;
    return http_reply_json(call, 200, reply, err);
}

int api_interrupt(void *context, struct http_call *call, struct error *err)
{
    const struct api *api = context;
    int count = api_need_records(api, err) < 0
                    ? -1
                    : session_interrupt(api->sessions, api_caller(call).owner,
                                        http_param(call, "name"), err);
    cleanup_json json_t *reply = json_pack("{s:i}", "interrupted", count);
    return count < 0 ? -1 : http_reply_json(call, 200, reply, err);
}

int api_suspend(void *context, struct http_call *call, struct error *err)
{
    const struct api *api = context;
    struct caller caller = api_caller(call);
    const char *name = http_param(call, "name");
    cleanup_json json_t *body = NULL;
    cleanup_json json_t *reply = json_object();
    /* Keeping memory is the default because processes and values that cannot be saved live there.
     */
    bool keep_memory = true;
    bool force = false;
    const char *turn = NULL;
    struct session_view view;
    if (api_body(api, call, FIELDS("keep_memory", "turn", "force"), &body, err) < 0 ||
        json_field_bool(body, "keep_memory", &keep_memory, err) < 0 ||
        json_field_bool(body, "force", &force, err) < 0 ||
        json_field_string(body, "turn", &turn, err) < 0 ||
        (!keep_memory &&
         sandboxes_need_native(api->sandboxes, "\"keep_memory\": false", err) < 0) ||
        session_suspend(api->sessions, name, turn, force, keep_memory, &caller, reply, err) < 0 ||
        session_look(api->sessions, caller.owner, name, &view, err) < 0)
        return -1;
    json_object_update_new(reply, session_view_json(&view));
    return http_reply_json(call, 200, reply, err);
}

int api_fork(void *context, struct http_call *call, struct error *err)
{
    const struct api *api = context;
    const char *owner = api_caller(call).owner;
    cleanup_json json_t *body = NULL;
    const char *name = "";
    struct session_view source;
    if (sandboxes_need_native(api->sandboxes, "forks", err) < 0 ||
        api_body(api, call, FIELDS("name"), &body, err) < 0 ||
        json_field_string(body, "name", &name, err) < 0 || session_check_name(name, err) < 0 ||
        session_look(api->sessions, owner, http_param(call, "name"), &source, err) < 0)
        return -1;

    char copy[SANDBOX_ID_SIZE] = "";
    if (source.has_sandbox && sandbox_fork(api->sandboxes, source.sandbox.id, copy, err) < 0)
        return err->kind == ERROR_NOT_FOUND
                   ? error_set(err, ERROR_CONFLICT,
                               "a fork copies the last commit, and this session has none yet")
                   : -1;
    struct error ignored;
    if (session_adopt(api->sessions, &source.record, name, copy, err) < 0) {
        if (*copy && !records_in_doubt(err))
            backend_kill(api->sandboxes, copy, &ignored);
        return -1;
    }
    return reply_with_session(api, call, name, 201, err);
}

int api_reap(void *context, struct http_call *call, struct error *err)
{
    const struct api *api = context;
    cleanup_json json_t *body = NULL;
    cleanup_json json_t *report = json_object();
    bool dry_run = false;
    if (api_body(api, call, FIELDS("dry_run"), &body, err) < 0 ||
        json_field_bool(body, "dry_run", &dry_run, err) < 0 ||
        reaper_sweep(api->reaper, dry_run, report, err) < 0)
        return -1;
    http_audit(call, json_pack("{s:b}", "dry_run", dry_run));
    return http_reply_json(call, 200, report, err);
}
