/* The service's side of stage.py. */
#include "tools/skills/stage.h"

#include <inttypes.h>
#include <string.h>

#include "base/base64.h"
#include "base/embed.h"
#include "base/random.h"
#include "base/util.h"
#include "store/plugins.h"
#include "wire/messages.h"

/* An exit status of stage.py. */
#define NEEDS_BUNDLE 10

#define BUNDLE_NAME "plugins/" UPLOAD_PREFIX

extern const struct embedded_file skill_stage[];

void stage_path(const json_t *plugin, const json_t *entry, struct buf *out)
{
    const char *folder = json_get_text(entry, "folder");
    buf_printf(out, SANDBOX_HOME "/plugins/%s/r%" PRId64 "-%.16s", json_get_text(plugin, "name"),
               json_get_integer(plugin, "revision"), json_get_text(plugin, "digest"));
    if (*folder)
        buf_printf(out, "/%.*s", (int)strlen(folder) - 1, folder);
}

/* Takes `operands`. The bash code is fixed, and all else reaches it as arguments. */
static json_t *command(const json_t *plugin, const char *bundle_path, const char *action,
                       json_t *operands)
{
    cleanup_json json_t *rest = operands;
    cleanup_buf struct buf root = {0};
    stage_path(plugin, NULL, &root);
    cleanup_json json_t *args = json_pack(
        "[s, s, s, s, s%, s, s, s, s]", "python3", "-I", "-S", "-c", skill_stage->data,
        skill_stage->size, buf_text(&root), json_get_text(plugin, "digest"), bundle_path, action);
    return root.failed || json_array_extend(args, rest) < 0
               ? NULL
               : json_pack("{s:s, s:s, s:O}", "language", "bash", "code", "exec \"$@\"", "args",
                           args);
}

/* Returns 1 if the folder is whole, and 0 if that takes the bundle. */
static int check(struct tool_scope *scope, const json_t *plugin, const char *bundle_path,
                 struct buf *notice, struct error *err)
{
    cleanup_json json_t *body = command(plugin, bundle_path, "check", json_array());
    cleanup_json json_t *reply = NULL;
    __attribute__((cleanup(run_request_free))) struct run_request request = {0};
    struct caller caller = scope->caller;
    struct sandbox *sandbox;
    caller.on_event = NULL;
    /* Without a session, a request is taken for its sandbox's last. */
    if (json_object_set_new(body, "session", json_ctext(scope->session)) < 0)
        return error_no_memory(err);
    if (run_request_parse(&request, body, scope->box->settings, err) < 0 ||
        scope_sandbox(scope, &sandbox, err) < 0 ||
        backend_run_bash(sandbox, &request, &caller, &reply, err) < 0)
        return -1;

    const char *status = json_get_text(reply, "status");
    const char *said = json_get_text(reply, "stdout");
    const char *why = json_get_text(reply, "stderr");
    if (strcmp(status, "ok") == 0) {
        if (*said)
            buf_printf(notice, "[%.1000s]\n", said);
        return 1;
    }
    if (!*bundle_path && json_get_integer(reply, "exit_code") == NEEDS_BUNDLE)
        return 0;
    return error_set(err, ERROR_CONFLICT, "the files of the plugin %s could not be set up: %.*s",
                     json_get_text(plugin, "name"), 600, *why ? why : status);
}

int stage_ensure(struct tool_scope *scope, const json_t *plugin, struct buf *notice,
                 struct error *err)
{
    int whole = check(scope, plugin, "", notice, err);
    if (whole)
        return whole < 0 ? -1 : 0;

    cleanup_buf struct buf bundle = {0};
    char path[] = BUNDLE_NAME "0123456789abcdef";
    int kept =
        records_plugin_bundle(scope->box->records, json_get_text(plugin, "digest"), &bundle, err);
    if (!kept)
        return error_set(err, ERROR_NOT_FOUND, "the plugin %s has just been removed",
                         json_get_text(plugin, "name"));
    if (kept < 0 ||
        random_hex(path + strlen(BUNDLE_NAME), sizeof path - strlen(BUNDLE_NAME), err) < 0 ||
        scope_write_file(scope, path, span_of(&bundle), err) < 0)
        return -1;
    return check(scope, plugin, path, notice, err) < 0 ? -1 : 0;
}

static json_t *operands_of(const json_t *plugin, const json_t *entry, const char *script,
                           json_t *args)
{
    const json_t *entries = json_object_get(plugin, "skills");
    json_t *operands =
        entry ? json_pack("[s, s]", json_get_text(entry, "folder"), script) : json_array();
    json_array_extend(operands, args);
    for (size_t i = 0; !entry && i < json_array_size(entries); i++)
        json_array_append(operands, json_object_get(json_array_get(entries, i), "folder"));
    return operands;
}

int stage_command(const json_t *plugin, const json_t *entry, const char *script, json_t *args,
                  const struct buf *bundle, json_t **body, struct error *err)
{
    const char *path = bundle ? BUNDLE_NAME "trial" : "";
    *body =
        command(plugin, path, entry ? "run" : "syntax", operands_of(plugin, entry, script, args));
    if (!*body ||
        (bundle && json_object_set_new(*body, "put",
                                       json_pack("[{s:s, s:o}]", "path", path, "base64",
                                                 base64_encode(bundle->data, bundle->length))) < 0))
        return error_no_memory(err);
    return 0;
}
