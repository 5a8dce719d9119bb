/* The tool run_script. */
#include <string.h>

#include "tools/direct/cell.h"
#include "tools/skills/skill.h"
#include "tools/skills/stage.h"

/* A model may give the whole path that it was told. */
static int find_script(const struct skill *skill, const char *name, const char **script,
                       struct error *err)
{
    cleanup_buf struct buf folder = {0};
    stage_path(skill->plugin, skill->entry, &folder);
    buf_puts(&folder, "/");
    if (buf_check(&folder, err) < 0)
        return -1;
    name += strncmp(name, folder.data, folder.length) == 0 ? folder.length : 0;
    return skill_script(skill->entry, name, script, err);
}

/* Models write 3 for "3". */
static int read_args(const json_t *arguments, json_t *args, struct error *err)
{
    json_t *given = NULL;
    if (json_field(arguments, "args", JSON_ARRAY, &given, err) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(given); i++) {
        json_t *arg = json_array_get(given, i);
        if (json_is_integer(arg))
            json_push_text(args, "%" JSON_INTEGER_FORMAT, json_integer_value(arg));
        else if (json_c_string(arg))
            json_array_append(args, arg);
        else
            return error_set(err, ERROR_INVALID, "each of \"args\" must be a string with no NUL");
    }
    return json_array_size(args) == json_array_size(given) ? 0 : error_no_memory(err);
}

int tool_run_script(struct tool_scope *scope, json_t *arguments, struct tool_result *result,
                    struct error *err)
{
    const char *name = "";
    const char *script = "";
    cleanup_skill struct skill skill = {0};
    cleanup_json json_t *args = json_array();
    cleanup_json json_t *body = NULL;
    if (json_field_string(arguments, "skill", &name, err) < 0 ||
        json_field_string(arguments, "script", &script, err) < 0 ||
        read_args(arguments, args, err) < 0 || skill_find(scope, name, &skill, err) < 0 ||
        find_script(&skill, script, &script, err) < 0 ||
        stage_command(skill.plugin, skill.entry, script, args, NULL, &body, err) < 0)
        return -1;
    json_t *timeout = json_object_get(arguments, "timeout_seconds");
    if (timeout && json_object_set(body, "timeout_seconds", timeout) < 0)
        return error_no_memory(err);
    return stage_ensure(scope, skill.plugin, &result->text, err) < 0
               ? -1
               : cell_run(scope, body, result, err);
}
