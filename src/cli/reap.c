/* berth reap */
#include "cli/command.h"
#include "cli/connection.h"
#include "cli/output.h"

static int show(const json_t *report, bool dry_run, struct error *err)
{
    const json_t *sessions = json_object_get(report, "sessions");
    const json_t *orphans = json_object_get(report, "orphans");
    cleanup_buf struct buf text = {0};
    for (size_t i = 0; i < json_array_size(sessions); i++) {
        const json_t *session = json_array_get(sessions, i);
        buf_puts(&text, "session  ");
        output_time(&text, json_get_integer(session, "updated_at") / 1000);
        buf_puts(&text, "  ");
        utf8_put_printable(&text, json_get_text(session, "name"));
        buf_puts(&text, "\n");
    }
    for (size_t i = 0; i < json_array_size(orphans); i++)
        if (json_is_string(json_array_get(orphans, i)))
            buf_printf(&text, "orphan   %s\n", json_string_value(json_array_get(orphans, i)));
    buf_printf(&text, "%s %zu idle session(s) and %zu orphaned sandbox(es).\n",
               dry_run ? "Would remove" : "Removed", json_array_size(sessions),
               json_array_size(orphans));
    if (json_get_integer(report, "stray_blobs"))
        buf_printf(&text, "%s %lld blob(s) that no record names.\n",
                   dry_run ? "Would remove" : "Removed",
                   (long long)json_get_integer(report, "stray_blobs"));
    return command_print(&text, err);
}

static int run(const struct invocation *call, struct error *err)
{
    bool dry_run = option_value(call, "dry-run");
    cleanup_json json_t *body = json_pack("{s:b}", "dry_run", dry_run);
    cleanup_json json_t *report = NULL;
    if (!body)
        return error_no_memory(err);
    if (connection_call_once(&call->settings, NEED_STATE, "POST", "/v1/reap", body, &report, err) <
            0 ||
        (option_value(call, "json") ? output_json(report, err) : show(report, dry_run, err)) < 0)
        return -1;
    const json_t *errors = json_object_get(report, "errors");
    output_log_each(errors);
    return json_array_size(errors) > 0;
}

const struct command reap_command = {
    .name = "reap",
    .summary = "Retire idle sessions, and remove sandboxes that nothing owns",
    .options =
        (const struct cli_option[]){
            {"dry-run", 'n', NULL, "only list what would go", NULL},
            JSON_OPTION,
            {0},
        },
    .details = "The service's SANDBOX_SESSION_REAP_IDLE_SECONDS says what is idle.\n",
    .run = run,
};
