/* Listing and rendering skills. */
#include "tools/skills/skills.h"

#include "base/util.h"
#include "store/plugins.h"
#include "tools/memory.h"
#include "tools/skills/skill.h"
#include "tools/skills/stage.h"
#include "tools/skills/template.h"

/* A copy, since the entry may be shared with other calls of the turn. */
static json_t *prompt_of(const json_t *entry)
{
    return json_pack("{s:s, s:s, s:o, s:o}", "name", json_get_text(entry, "name"), "description",
                     json_get_text(entry, "description"), "arguments",
                     json_deep_copy(json_object_get(entry, "arguments")), "tools",
                     json_deep_copy(json_object_get(entry, "tools")));
}

int skills_list(struct tool_scope *scope, json_t *skills, struct error *err)
{
    cleanup_json json_t *plugins = json_array();
    if (scope->box->records && records_plugin_list(scope->box->records, "", plugins, err) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(plugins); i++) {
        const json_t *entries = json_object_get(json_array_get(plugins, i), "skills");
        for (size_t j = 0; j < json_array_size(entries); j++)
            if (json_array_append_new(skills, prompt_of(json_array_get(entries, j))) < 0)
                return error_no_memory(err);
    }
    return 0;
}

/* The names by which skills refer to their own folders. */
static json_t *folders_of(const struct skill *skill)
{
    cleanup_buf struct buf plugin = {0};
    cleanup_buf struct buf own = {0};
    stage_path(skill->plugin, NULL, &plugin);
    stage_path(skill->plugin, skill->entry, &own);
    return json_pack("{s:s, s:s, s:s, s:s}", "PLUGIN_ROOT", plugin.data, "CLAUDE_PLUGIN_ROOT",
                     plugin.data, "SKILL_ROOT", own.data, "CLAUDE_SKILL_DIR", own.data);
}

static void describe_files(const struct skill *skill, struct buf *text)
{
    buf_puts(text, "\n---\nThis skill's files are in the sandbox, in ");
    stage_path(skill->plugin, skill->entry, text);
    buf_printf(text,
               ", and the paths above are relative to that folder. Do not write there. Run its "
               "scripts with the tool run_script, as {\"skill\": \"%s\", \"script\": "
               "\"scripts/NAME\", \"args\": [...]}; they start in /home/user. It has: ",
               json_get_text(skill->entry, "name"));
    skill_list_scripts(skill->entry, text);
    buf_puts(text, "\n");
}

int skills_render(struct tool_scope *scope, const char *name, const json_t *arguments,
                  struct buf *text, json_t **skill, struct error *err)
{
    cleanup_skill struct skill found = {0};
    if (skill_find(scope, name, &found, err) < 0)
        return -1;
    /* Both must hold, or loading a skill would pay for a sandbox that nobody can use. Whether one
     * is open already must not count: a turn opens it only after its skills have been loaded. */
    bool staged =
        json_array_size(json_object_get(found.entry, "scripts")) && scope_has_sandbox(scope);
    cleanup_json json_t *folders = staged ? folders_of(&found) : NULL;
    if (template_render(found.instructions, json_object_get(found.entry, "arguments"), arguments,
                        folders, text, err) < 0)
        return error_wrap(err, "the skill %s", name);

    if (staged)
        describe_files(&found, text);
    else if (json_get_integer(found.entry, "other_files"))
        buf_puts(text, "\n---\nThis skill's other files are not available here.\n");
    if ((staged && stage_ensure(scope, found.plugin, text, err) < 0) || buf_check(text, err) < 0)
        return -1;

    cleanup_json json_t *listed = prompt_of(found.entry);
    if (!listed)
        return error_no_memory(err);
    if (memory_note_skill(scope, name, json_object_get(listed, "tools"), err) < 0)
        return -1;
    *skill = TAKE(listed);
    return 0;
}
