/* The routes of plugins, and of their skills for hosts that do their own function calling. */
#include "tools/skills/plugins.h"

#include "base/log.h"
#include "server/api/api.h"
#include "store/plugins.h"
#include "tools/skills/skills.h"

int api_list_plugins(void *context, struct http_call *call, struct error *err)
{
    const struct api *api = context;
    cleanup_json json_t *reply = json_pack("{s:[]}", "plugins");
    if (api_need_records(api, err) < 0 ||
        records_plugin_list(api->records, "", json_object_get(reply, "plugins"), err) < 0)
        return -1;
    return http_reply_json(call, 200, reply, err);
}

int api_add_plugin(void *context, struct http_call *call, struct error *err)
{
    const struct api *api = context;
    cleanup_json json_t *body = NULL;
    cleanup_json json_t *summary = NULL;
    if (api_need_records(api, err) < 0 || http_body_json(call, &body, err) < 0)
        return -1;
    int added = plugins_add(api->records, body, &summary, err);
    if (added < 0)
        return -1;
    http_audit(call, json_pack("{s:o}", "target", log_text(json_get_text(summary, "name"))));
    json_object_set_new(summary, "added", json_boolean(added));
    return http_reply_json(call, added ? 201 : 200, summary, err);
}

int api_remove_plugin(void *context, struct http_call *call, struct error *err)
{
    const struct api *api = context;
    if (api_need_records(api, err) < 0 ||
        plugins_remove(api->records, http_param(call, "name"), err) < 0)
        return -1;
    cleanup_json json_t *reply = json_pack("{s:b}", "deleted", true);
    return http_reply_json(call, 200, reply, err);
}

int api_test_plugin(void *context, struct http_call *call, struct error *err)
{
    const struct api *api = context;
    struct caller caller = api_caller(call);
    cleanup_json json_t *body = NULL;
    cleanup_json json_t *reply = NULL;
    if (!json_is_true(json_object_get(http_identity(call), "run")))
        return error_set(err, ERROR_FORBIDDEN, "this key's role lacks \"run\"; see `berth key`");
    if (http_body_json(call, &body, err) < 0 ||
        plugins_test(&api->toolbox, body, &caller, &reply, err) < 0)
        return -1;
    return http_reply_json(call, 200, reply, err);
}

int api_list_skills(void *context, struct http_call *call, struct error *err)
{
    struct tool_scope scope;
    cleanup_json json_t *reply = json_pack("{s:[]}", "skills");
    if (api_scope(context, call, &scope, err) < 0 ||
        skills_list(&scope, json_object_get(reply, "skills"), err) < 0)
        return -1;
    return http_reply_json(call, 200, reply, err);
}

int api_render_skill(void *context, struct http_call *call, struct error *err)
{
    struct tool_scope scope;
    cleanup_json json_t *arguments = NULL;
    cleanup_json json_t *skill = NULL;
    cleanup_json json_t *reply = json_object();
    cleanup_buf struct buf text = {0};
    if (api_scope(context, call, &scope, err) < 0 || http_body_json(call, &arguments, err) < 0 ||
        scope_begin(&scope, err) < 0)
        return -1;
    int result = skills_render(&scope, http_param(call, "skill"), arguments, &text, &skill, err);
    if (scope_end(&scope, result, reply, err) < 0)
        return -1;
    json_t *fields =
        json_pack("{s:o, s:O}", "text", json_text(buf_text(&text), text.length), "skill", skill);
    return json_object_update_new(reply, fields) < 0 ? error_no_memory(err)
                                                     : http_reply_json(call, 200, reply, err);
}
