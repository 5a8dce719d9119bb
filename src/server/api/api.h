/* The native HTTP API. docs/api.md is its manual, and openapi.json its description. */
#pragma once

#include "auth/key.h"
#include "http/server.h"
#include "sandbox/native.h"
#include "session/reaper.h"
#include "tools/tool.h"

/* The context of every route. Read-only while the server runs. */
struct api {
    const struct settings *settings;
    struct pool *pool; /* NULL unless the provider is the native one */
    struct sandboxes *sandboxes;
    struct toolbox toolbox;
    struct key_digest admin_key;
    struct key_digest local_key; /* for commands on this machine; lasts as long as the process */

    /* All NULL in a service that keeps nothing. */
    struct records *records;
    struct sessions *sessions;
    struct reaper *reaper;

    struct replicas *replicas; /* NULL unless the records are shared */

    /* NULL in a service that only one command can reach; the second also without a pool. */
    char *url;
    struct history *history;
};

extern const struct http_face api_face;
/* It has the same context. */
extern const struct http_face mcp_face;

int api_authorize(void *context, const struct http_call *call, enum http_access access,
                  json_t **identity, struct error *err);
/* The same for a face that carries the key elsewhere. */
int api_authorize_key(const struct api *api, const struct http_call *call, const char *key,
                      enum http_access access, json_t **identity, struct error *err);

/* For a face's `subject`: appends that of the caller's session, unless `name` cannot be one. */
void api_session_subject(const struct http_call *call, const char *name, struct buf *subject);

/* Its template is that of ?template=, or else of the header Berth-Template. */
struct caller api_caller(struct http_call *call);
/* A body's "template" takes the place of those. */
int api_field_template(const struct api *api, const json_t *body, struct caller *caller,
                       struct error *err);

/* Refuses the call in a service that keeps nothing. */
int api_need_records(const struct api *api, struct error *err);

/* The body of a call that needs the records, with none but the NULL-terminated `fields`. */
int api_body(const struct api *api, struct http_call *call, const char *const fields[],
             json_t **body, struct error *err);

/* Whether a download needs the session's sandbox, because no commit that we can read is current. */
bool api_has_only_live_files(const struct api *api, const struct session_view *view);

/* Answers the call with a file or a listing. */
struct file_sink api_file_sink(struct http_call *call);

/* "" if the query does not have `name`. */
const char *api_query_text(const struct http_call *call, const char *name);
/* Leaves `value` alone if the query does not have `name`. */
int api_query_number(const struct http_call *call, const char *name, int base, int64_t min,
                     int64_t max, int64_t *value, struct error *err);

/* A scope that has not begun, for the path's {name} if it has one, and the query's turn and step.
 */
int api_scope(struct api *api, struct http_call *call, struct tool_scope *scope, struct error *err);

http_handler api_run, api_list_templates;
http_handler api_list_tools, api_call_tool, api_digest, api_traces;
http_handler api_pool_status, api_get_policy, api_put_policy, api_metrics, api_ready;
http_handler api_list_sessions, api_get_session, api_delete_session, api_begin_turn, api_end_turn,
    api_interrupt, api_suspend, api_fork, api_reap;
http_handler api_get_file, api_put_file, api_delete_file, api_get_layer;
http_handler api_terminal;
http_handler api_list_keys, api_create_key, api_revoke_key;
http_handler api_list_plugins, api_add_plugin, api_remove_plugin, api_test_plugin;
http_handler api_list_skills, api_render_skill;
