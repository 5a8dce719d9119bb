/* berth template ls, and berth template show. */
#include <string.h>

#include "base/log.h"
#include "base/util.h"
#include "cli/output.h"
#include "cli/template/actions.h"

#define NAME_WIDTH 20
#define SHORT_REVISION 12

static json_t *view_of(int dir, const struct template_info *info)
{
    struct error ignored;
    cleanup_template struct template_info chosen = {0};
    bool is_default = template_read(dir, TEMPLATE_DEFAULT, &chosen, &ignored) == 0 &&
                      strcmp(chosen.name, info->name) == 0;
    json_t *view = json_pack("{s:s, s:b}", "name", info->name, "default", is_default);
    json_object_update_missing(view, info->description);
    if (!info->layer_count)
        json_object_set_new(view, "source", json_string("this machine's /usr"));
    return view;
}

static void put_row(struct buf *text, const json_t *view)
{
    buf_printf(text, "%c %-*s ", json_is_true(json_object_get(view, "default")) ? '*' : ' ',
               NAME_WIDTH, json_get_text(view, "name"));
    if (json_object_get(view, "revision")) {
        buf_printf(text, "%-14.*s", SHORT_REVISION, json_get_text(view, "revision"));
        output_size(text, 7, json_get_integer(view, "bytes"));
        buf_puts(text, "  ");
        output_time(text, json_get_integer(view, "created_at"));
    } else {
        buf_printf(text, "%-14s%7s  %-16s", "-", "-", "-");
    }
    buf_puts(text, "  ");
    utf8_put_printable(text, json_get_text(view, "source"));
    buf_puts(text, "\n");
}

int action_list(const struct invocation *call, struct error *err)
{
    cleanup_close int dir = actions_open_templates(call, err);
    if (dir < 0)
        return -1;
    cleanup_json json_t *names = NULL;
    cleanup_json json_t *reply = json_pack("{s:[]}", "templates");
    cleanup_buf struct buf text = {0};
    if (template_names(dir, &names, err) < 0)
        return -1;
    buf_printf(&text, "  %-*s %-14s%7s  %-16s  SOURCE\n", NAME_WIDTH, "NAME", "REVISION", "SIZE",
               "MADE");
    for (size_t i = 0; i < json_array_size(names); i++) {
        cleanup_template struct template_info info = {0};
        if (template_read(dir, json_string_value(json_array_get(names, i)), &info, err) < 0) {
            log_warn("%s", err->message);
            continue;
        }
        json_t *view = view_of(dir, &info);
        put_row(&text, view);
        json_array_append_new(json_object_get(reply, "templates"), view);
    }
    return option_value(call, "json") ? output_json(reply, err) : command_print(&text, err);
}

static void put_line(struct buf *text, const char *label, const char *value)
{
    buf_printf(text, "%-10s", label);
    utf8_put_printable(text, *value ? value : "-");
    buf_puts(text, "\n");
}

int listing_show(const struct invocation *call, int dir, struct error *err)
{
    cleanup_template struct template_info info = {0};
    if (template_read(dir, call->operands[1], &info, err) < 0)
        return -1;
    cleanup_json json_t *view = view_of(dir, &info);
    if (option_value(call, "json"))
        return output_json(view, err);

    cleanup_buf struct buf text = {0};
    put_line(&text, "name", info.name);
    put_line(&text, "default", json_is_true(json_object_get(view, "default")) ? "yes" : "no");
    put_line(&text, "source", json_get_text(view, "source"));
    if (info.layer_count) {
        put_line(&text, "revision", info.revision);
        buf_printf(&text, "%-10s", "made");
        output_time(&text, json_get_integer(view, "created_at"));
        buf_printf(&text, "\n%-10s", "size");
        output_size(&text, 0, json_get_integer(view, "bytes"));
        buf_printf(&text, "\n%-10s%zu%s\n", "layers", info.layer_count,
                   info.over_host ? ", over this machine's /usr" : "");
    }
    put_line(&text, "preload", info.preload ? info.preload : "as SANDBOX_PYTHON_PRELOAD says");
    if (!info.over_host) {
        put_line(&text, "image", json_get_text(view, "image_id"));
        put_line(&text, "python", info.python);
        put_line(&text, "node", info.node);
        put_line(&text, "bash", info.bash);
        put_line(&text, "workdir", info.workdir);
    }
    for (size_t i = 0; info.env[i]; i++)
        put_line(&text, i ? "" : "env", info.env[i]);
    return command_print(&text, err);
}

int action_show(const struct invocation *call, struct error *err)
{
    cleanup_close int dir = actions_open_templates(call, err);
    return dir < 0 ? -1 : listing_show(call, dir, err);
}
