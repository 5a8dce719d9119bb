/* The methods of filesystem.Filesystem. The guest's answers already have their form. */
#include <string.h>

#include "base/log.h"
#include "base/util.h"
#include "server/e2b/files/files.h"
#include "server/e2b/rpc.h"

#define SERVICE "/filesystem.Filesystem/"
#define ANSWER_MAX_BYTES (16 * MIB)

/* Takes the reference to `fields`. */
static int start(struct rpc *rpc, const char *action, json_t *fields, struct wire_stream **stream,
                 struct error *err)
{
    cleanup_json json_t *request = fields;
    if (json_object_set_new(request, "action", json_string(action)) < 0 ||
        json_object_set_new(request, "root", json_boolean(rpc->root)) < 0)
        return error_no_memory(err);
    return message_start(rpc->stay.channel, MESSAGE_FILESYSTEM, TAKE(request), stream,
                         files_deadline(), err);
}

/* Returns MESSAGE_EVENT or MESSAGE_DONE, and adds the message's weight to *bytes. */
static int receive(struct wire_stream *stream, int64_t deadline_ms, json_t **value, size_t *bytes,
                   struct error *err)
{
    cleanup_buf struct buf message = {0};
    int type = wire_receive(stream, FILESYSTEM_EVENT_MAX_BYTES, &message, deadline_ms, err);
    if (type < 0)
        return -1;
    if ((type != MESSAGE_EVENT && type != MESSAGE_DONE) ||
        json_parse_object(message.data, message.length, value, err) < 0)
        return message_refuse(type, &message, err);
    *bytes += json_weight(message.data, message.length);
    return type;
}

/* The reply is the guest's DONE, and its events as the array `list` if that is not NULL. */
static int ask(struct rpc *rpc, const char *action, json_t *fields, const char *list,
               json_t **reply, struct error *err)
{
    const int64_t deadline = MIN(rpc->deadline_ms, files_deadline());
    cleanup_stream struct wire_stream *stream = NULL;
    cleanup_json json_t *items = json_array();
    if (start(rpc, action, fields, &stream, err) < 0)
        return -1;
    for (size_t bytes = 0; bytes <= ANSWER_MAX_BYTES;) {
        json_t *value = NULL;
        int type = receive(stream, deadline, &value, &bytes, err);
        if (type < 0)
            return -1;
        if (type == MESSAGE_DONE) {
            *reply = value;
            return list && json_object_set(value, list, items) < 0 ? error_no_memory(err) : 0;
        }
        if (json_array_append_new(items, value) < 0)
            return error_no_memory(err);
    }
    return error_set(err, ERROR_TOO_LARGE,
                     "the listing is larger than %zu MiB; ask for less depth, or run find",
                     ANSWER_MAX_BYTES / MIB);
}

/* An empty path means the home folder. To remove or move that, one has to say so. */
enum emptiness {
    EMPTY_IS_HOME,
    EMPTY_IS_REFUSED,
};

static int read_path(const struct rpc *rpc, const json_t *request, const char *name,
                     enum emptiness emptiness, json_t **path, struct error *err)
{
    const char *given = "";
    if (json_field_string(request, name, &given, err) < 0)
        return -1;
    if (!*given && emptiness == EMPTY_IS_REFUSED)
        return error_set(err, ERROR_INVALID, "%s is empty", name);
    return files_resolve(given, rpc->root, path, err);
}

static int ask_about_path(struct rpc *rpc, const char *action, const json_t *request,
                          enum emptiness emptiness, json_t **reply, struct error *err)
{
    json_t *path;
    if (read_path(rpc, request, "path", emptiness, &path, err) < 0)
        return -1;
    return ask(rpc, action, json_pack("{s:o}", "path", path), NULL, reply, err);
}

static int stat_path(struct rpc *rpc, json_t *request, json_t **reply, struct error *err)
{
    return ask_about_path(rpc, "stat", request, EMPTY_IS_HOME, reply, err);
}

static int remove_path(struct rpc *rpc, json_t *request, json_t **reply, struct error *err)
{
    http_audit(rpc->call, json_pack("{s:s, s:o}", "action", "file.delete", "path",
                                    log_text(json_get_text(request, "path"))));
    return ask_about_path(rpc, "remove", request, EMPTY_IS_REFUSED, reply, err);
}

static int make_dir(struct rpc *rpc, json_t *request, json_t **reply, struct error *err)
{
    if (ask_about_path(rpc, "mkdir", request, EMPTY_IS_HOME, reply, err) < 0)
        return -1;
    if (json_object_get(*reply, "existed"))
        return error_set(err, ERROR_CONFLICT, "the directory %.300s already exists",
                         json_get_text(request, "path"));
    return 0;
}

static int list_dir(struct rpc *rpc, json_t *request, json_t **reply, struct error *err)
{
    int64_t depth = 0;
    json_t *path;
    if (json_field_integer(request, "depth", 0, UINT32_MAX, &depth, err) < 0 ||
        read_path(rpc, request, "path", EMPTY_IS_HOME, &path, err) < 0)
        return -1;
    json_t *fields = json_pack("{s:o, s:I}", "path", path, "depth", (json_int_t)MAX(depth, 1));
    return ask(rpc, "list", fields, "entries", reply, err);
}

static int move(struct rpc *rpc, json_t *request, json_t **reply, struct error *err)
{
    cleanup_json json_t *from = NULL;
    cleanup_json json_t *to = NULL;
    if (read_path(rpc, request, "source", EMPTY_IS_REFUSED, &from, err) < 0 ||
        read_path(rpc, request, "destination", EMPTY_IS_REFUSED, &to, err) < 0)
        return -1;
    return ask(rpc, "move", json_pack("{s:O, s:O}", "path", from, "destination", to), NULL, reply,
               err);
}

/* allowNetworkMounts changes nothing, since a sandbox has none. */
static int read_watch(const struct rpc *rpc, const json_t *request, json_t **fields,
                      struct error *err)
{
    bool recursive = false;
    bool entries = false;
    json_t *path;
    if (json_field_bool(request, "recursive", &recursive, err) < 0 ||
        json_field_bool(request, "include_entry", &entries, err) < 0 ||
        json_field_bool(request, "includeEntry", &entries, err) < 0 ||
        read_path(rpc, request, "path", EMPTY_IS_HOME, &path, err) < 0)
        return -1;
    *fields =
        json_pack("{s:o, s:b, s:b}", "path", path, "recursive", recursive, "entries", entries);
    return 0;
}

static int relay_change(struct rpc *rpc, struct wire_stream *stream, struct error *err)
{
    cleanup_json json_t *change = NULL;
    int type = receive(stream, files_deadline(), &change, &(size_t){0}, err);
    if (type == MESSAGE_DONE)
        return error_set(err, ERROR_LOST, "the sandbox has stopped watching");
    return type < 0 ? -1 : rpc_send(rpc, json_pack("{s:O}", "filesystem", change), err);
}

static int watch_dir(struct rpc *rpc, struct error *err)
{
    cleanup_json json_t *request = NULL;
    cleanup_stream struct wire_stream *stream = NULL;
    cleanup_buf struct buf begun = {0};
    json_t *fields;
    if (rpc_receive_one(rpc, &request, err) < 0 || read_watch(rpc, request, &fields, err) < 0 ||
        start(rpc, "watch", fields, &stream, err) < 0 ||
        message_expect(stream, MESSAGE_END, 0, &begun, NULL, files_deadline(), err) < 0 ||
        rpc_send(rpc, json_pack("{s:{}}", "start"), err) < 0)
        return -1;
    for (;;) {
        int ready = rpc_await(rpc, stream, err);
        if (ready < 0 || (ready ? relay_change(rpc, stream, err)
                                : rpc_send(rpc, json_pack("{s:{}}", "keepalive"), err)) < 0)
            return -1;
    }
}

static int create_watcher(struct rpc *rpc, json_t *request, json_t **reply, struct error *err)
{
    json_t *fields;
    if (read_watch(rpc, request, &fields, err) < 0)
        return -1;
    return ask(rpc, "follow", fields, NULL, reply, err);
}

static int ask_watcher(struct rpc *rpc, const char *action, const json_t *request, const char *list,
                       json_t **reply, struct error *err)
{
    const char *id = "";
    if (json_field_string(request, "watcher_id", &id, err) < 0 ||
        json_field_string(request, "watcherId", &id, err) < 0)
        return -1;
    return ask(rpc, action, json_pack("{s:s}", "watcherId", id), list, reply, err);
}

static int get_events(struct rpc *rpc, json_t *request, json_t **reply, struct error *err)
{
    return ask_watcher(rpc, "changes", request, "events", reply, err);
}

static int remove_watcher(struct rpc *rpc, json_t *request, json_t **reply, struct error *err)
{
    return ask_watcher(rpc, "unfollow", request, NULL, reply, err);
}

static const struct {
    const char *name;
    rpc_unary *perform;
} methods[] = {
    {"Stat", stat_path},
    {"ListDir", list_dir},
    {"MakeDir", make_dir},
    {"Move", move},
    {"Remove", remove_path},
    {"CreateWatcher", create_watcher},
    {"GetWatcherEvents", get_events},
    {"RemoveWatcher", remove_watcher},
};

static int serve_unary(void *context, struct http_call *call, struct error *err)
{
    const char *name = http_param(call, "method");
    for (size_t i = 0; i < ARRAY_SIZE(methods); i++)
        if (strcmp(methods[i].name, name) == 0)
            return rpc_serve_unary(context, call, methods[i].perform, err);
    return error_set(err, ERROR_INVALID, "filesystem.Filesystem has no method %.100s", name);
}

static int serve_watch(void *context, struct http_call *call, struct error *err)
{
    return rpc_serve_stream(context, call, watch_dir, err);
}

static bool claims(void *context, const struct http_call *call)
{
    (void)context;
    return e2b_is_for(call, E2B_DAEMON_PORT, SERVICE);
}

static const struct http_route routes[] = {
    {"POST", SERVICE "WatchDir", HTTP_RUN, serve_watch, HTTP_STREAMS},
    {"POST", SERVICE "{method}", HTTP_RUN, serve_unary, HTTP_PLAIN},
    {0},
};

const struct http_face e2b_filesystem_face = {.claims = claims,
                                              .routes = routes,
                                              .authorize = e2b_authorize_daemon,
                                              .refuse = rpc_refuse,
                                              .subject = e2b_subject};
