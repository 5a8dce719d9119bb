/* The tools find_tools, find_skills and load_skill. */
#include <stddef.h>
#include <string.h>

#include "base/util.h"
#include "delegate/binding.h"
#include "delegate/kit.h"
#include "delegate/wording.h"
#include "tools/direct/model_text.h"
#include "tools/skills/skills.h"

#define FOUND_MAX_TOOLS 8
#define FOUND_MAX_SKILLS 30
#define NAMED_MAX 40

static struct kit *kit_of(struct tool_scope *scope)
{
    _Static_assert(offsetof(struct kit, scope) == 0, "a kit begins with its scope");
    return (struct kit *)scope;
}

/* One on each line, and whole or not at all: half a schema would mislead. */
static void put_items(const struct tool_scope *scope, const json_t *items, size_t limit,
                      struct buf *text)
{
    cleanup_buf struct buf others = {0};
    size_t shown = 0, left_out = 0;
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        cleanup_buf struct buf line = {0};
        if (shown < limit)
            json_append(&line, item);
        if (line.length && line.length < model_text_room(scope->box->settings, text)) {
            buf_printf(text, "%s\n", line.data);
            shown++;
        } else if (left_out++ < NAMED_MAX) {
            buf_printf(&others, " %s", json_get_text(item, "name"));
        }
    }
    if (left_out)
        buf_printf(text, "[%zu more, not shown in full:%s%s]", left_out, buf_text(&others),
                   left_out > NAMED_MAX ? " ..." : "");
}

static int search(struct tool_scope *scope, const json_t *items, size_t limit,
                  const json_t *arguments, struct buf *text, struct error *err)
{
    const char *query = "";
    cleanup_json json_t *found = json_array();
    if (json_field_string(arguments, "query", &query, err) < 0)
        return -1;
    binding_search(items, query, found);
    if (json_array_size(found)) {
        put_items(scope, found, limit, text);
    } else {
        buf_puts(text, "Nothing matches those words.\n");
        put_items(scope, items, 0, text);
    }
    return 0;
}

int kit_find_tools(struct tool_scope *scope, json_t *arguments, struct tool_result *result,
                   struct error *err)
{
    return search(scope, kit_of(scope)->reachable, FOUND_MAX_TOOLS, arguments, &result->text, err);
}

int kit_find_skills(struct tool_scope *scope, json_t *arguments, struct tool_result *result,
                    struct error *err)
{
    return search(scope, kit_of(scope)->skills, FOUND_MAX_SKILLS, arguments, &result->text, err);
}

/* What it lacks is said here, or the model would find out one failed call at a time. */
static void put_declared(struct kit *kit, const json_t *patterns, struct buf *text)
{
    cleanup_json json_t *tools = json_array();
    binding_select(kit->reachable, patterns, SIZE_MAX, tools);
    if (!json_array_size(patterns))
        buf_puts(text, "This skill declares no tools, so call_tool gains none from it.\n");
    for (size_t i = 0; i < json_array_size(patterns); i++) {
        const char *pattern = json_string_value(json_array_get(patterns, i));
        if (pattern && !binding_covers(kit->reachable, pattern))
            buf_printf(text, "It declares %s, which is not available to you.\n", pattern);
    }
    if (json_array_size(tools))
        buf_puts(text, "You can now call these through call_tool:\n");
    put_items(&kit->scope, tools, SIZE_MAX, text);
}

int kit_load_skill(struct tool_scope *scope, json_t *arguments, struct tool_result *result,
                   struct error *err)
{
    struct kit *kit = kit_of(scope);
    const char *name = "";
    json_t *given = NULL;
    cleanup_json json_t *skill = NULL;
    cleanup_buf struct buf instructions = {0};
    if (json_field_string(arguments, "name", &name, err) < 0 ||
        json_field(arguments, "arguments", JSON_OBJECT, &given, err) < 0 ||
        skills_render(scope, name, given, &instructions, &skill, err) < 0)
        return -1;

    struct buf *text = &result->text;
    wording_clip(text, span_of(&instructions), model_text_room(scope->box->settings, text) / 4 * 3);
    model_text_end_line(text);
    buf_puts(text, "---\n");
    if (strstr(buf_text(&instructions), "run_script"))
        buf_puts(text, wording_prompt("no_scripts"));
    json_t *patterns = json_object_get(skill, "tools");
    put_declared(kit, patterns, text);
    json_array_extend(kit->declared, patterns);
    return 0;
}
