/* berth ls */
#include <string.h>

#include "base/log.h"
#include "base/percent.h"
#include "base/util.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/remote.h"

#define SIZE_COLUMNS 7

static int fetch_sessions(struct connection *connection, json_t *sessions, struct error *err)
{
    cleanup_json json_t *page = NULL;
    do {
        cleanup_buf struct buf url = {0};
        buf_puts(&url, "/v1/sessions?limit=1000&after=");
        percent_encode(&url, json_get_text(page, "next"), "");
        json_decref(TAKE(page));
        if (buf_check(&url, err) < 0 ||
            connection_call(connection, "GET", url.data, NULL, &page, err) < 0)
            return -1;
        if (json_array_extend(sessions, json_object_get(page, "sessions")) < 0)
            return error_set(err, ERROR_LOST, "the reply holds no list of sessions");
    } while (*json_get_text(page, "next"));
    return 0;
}

static int list_sessions(struct connection *connection, bool as_json, struct error *err)
{
    cleanup_json json_t *all = json_pack("{s:[]}", "sessions");
    json_t *sessions = json_object_get(all, "sessions");
    if (fetch_sessions(connection, sessions, err) < 0)
        return -1;
    if (as_json)
        return output_json(all, err);

    cleanup_buf struct buf text = {0};
    if (json_array_size(sessions))
        buf_printf(&text, "%-8s %*s  %-16s  NAME\n", "STATE", SIZE_COLUMNS, "SIZE", "LAST USED");
    for (size_t i = 0; i < json_array_size(sessions); i++) {
        const json_t *session = json_array_get(sessions, i);
        buf_printf(&text, "%-8s ", json_get_text(session, "state"));
        output_size(&text, SIZE_COLUMNS, json_get_integer(session, "bytes"));
        buf_puts(&text, "  ");
        output_time(&text, json_get_integer(session, "updated_at") / 1000);
        buf_puts(&text, "  ");
        utf8_put_printable(&text, json_get_text(session, "name"));
        buf_puts(&text, "\n");
    }
    return command_print(&text, err);
}

static int show_entry(const json_t *entry, struct buf *out, struct error *err)
{
    cleanup_buf struct buf name = {0};
    if (remote_entry_name(entry, &name, err) < 0)
        return -1;
    const char *type = json_get_text(entry, "type");
    bool is_folder = strcmp(type, "folder") == 0;
    bool is_link = strcmp(type, "link") == 0;
    buf_puts(out, is_folder ? "d" : is_link ? "l" : strcmp(type, "file") == 0 ? "-" : "?");
    for (int bit = 8; bit >= 0; bit--)
        buf_append(out, json_get_integer(entry, "mode") >> bit & 1 ? &"xwr"[bit % 3] : "-", 1);
    output_size(out, 1 + SIZE_COLUMNS, json_get_integer(entry, "size"));
    buf_puts(out, "  ");
    output_time(out, json_get_integer(entry, "modified"));
    buf_puts(out, "  ");
    utf8_put_printable(out, name.data);
    buf_puts(out, is_folder ? "/" : is_link ? " -> " : "");
    utf8_put_printable(out, json_get_text(entry, "target"));
    buf_puts(out, "\n");
    return 0;
}

/* A file is described only by the listing of its folder. */
static int fetch_one_entry(struct connection *connection, const struct remote *file,
                           json_t **listing, struct error *err)
{
    const char *wanted = basename(file->path);
    cleanup_free char *folder = strndup(file->path, (size_t)(wanted - file->path));
    cleanup_json json_t *all = NULL;
    if (!folder)
        return error_no_memory(err);
    if (remote_get(connection, buf_text(&file->session), folder, NULL, &all, err) < 0)
        return -1;
    const json_t *entries = json_object_get(all, "entries");
    for (size_t i = 0; i < json_array_size(entries); i++) {
        cleanup_buf struct buf name = {0};
        json_t *entry = json_array_get(entries, i);
        if (remote_entry_name(entry, &name, err) == 0 && strcmp(name.data, wanted) == 0) {
            *listing = json_pack("{s:[O], s:b}", "entries", entry, "truncated", false);
            return *listing ? 0 : error_no_memory(err);
        }
    }
    return error_set(err, ERROR_NOT_FOUND, "%s is not in the listing of its folder", file->path);
}

static int list_files(struct connection *connection, const char *operand, bool as_json,
                      struct error *err)
{
    cleanup_remote struct remote remote = {0};
    cleanup_json json_t *listing = NULL;
    remote_parse(&remote, operand);
    remote.path = remote.path ? remote.path : "";
    if (remote_get(connection, buf_text(&remote.session), remote.path, NULL, &listing, err) < 0 ||
        (!listing && fetch_one_entry(connection, &remote, &listing, err) < 0))
        return error_wrap(err, "%s", operand);
    if (as_json)
        return output_json(listing, err);

    cleanup_buf struct buf text = {0};
    const json_t *entries = json_object_get(listing, "entries");
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (show_entry(json_array_get(entries, i), &text, err) < 0)
            return -1;
    if (json_is_true(json_object_get(listing, "truncated")))
        log_warn("the folder has more entries than these %zu", json_array_size(entries));
    return command_print(&text, err);
}

static int run(const struct invocation *call, struct error *err)
{
    if (call->operand_count > 1 || (call->operand_count && !*call->operands[0]))
        return command_misuse(call, "give one SESSION or SESSION:PATH, or nothing");
    bool as_json = option_value(call, "json");
    cleanup_connection struct connection connection = {.member = option_value(call, "member")};
    if (connection_open(&connection, &call->settings, NEED_STATE, err) < 0)
        return -1;
    return call->operand_count ? list_files(&connection, call->operands[0], as_json, err)
                               : list_sessions(&connection, as_json, err);
}

const struct command ls_command = {
    .name = "ls",
    .operands = "[SESSION[:PATH]]",
    .summary = "List the sessions, or the files of one",
    .options = (const struct cli_option[]){JSON_OPTION, MEMBER_OPTION, {0}},
    .run = run,
};
