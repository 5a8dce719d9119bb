/* Looking up a skill and its scripts. */
#include "tools/skills/skill.h"

#include <string.h>

#include "base/util.h"
#include "session/ledger.h"
#include "store/plugins.h"

#define LISTED_MAX_BYTES 700

void skill_free(struct skill *skill)
{
    json_decref(skill->found);
}

const json_t *skill_entry(const json_t *plugin, const char *name)
{
    const json_t *entries = json_object_get(plugin, "skills");
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (strcmp(json_get_text(json_array_get(entries, i), "name"), name) == 0)
            return json_array_get(entries, i);
    return NULL;
}

static int refuse_name(struct records *records, const char *name, struct error *err)
{
    cleanup_json json_t *plugins = json_array();
    cleanup_buf struct buf known = {0};
    if (records && records_plugin_list(records, "", plugins, err) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(plugins); i++) {
        const json_t *entries = json_object_get(json_array_get(plugins, i), "skills");
        for (size_t j = 0; j < json_array_size(entries); j++)
            buf_printf(&known, "%s%s", known.length ? ", " : "",
                       json_get_text(json_array_get(entries, j), "name"));
    }
    return error_set(err, ERROR_NOT_FOUND, "there is no skill \"%.100s\"; %s%.*s%s", name,
                     known.length ? "there are: " : "none has been added with `berth plugin add`",
                     LISTED_MAX_BYTES, buf_text(&known),
                     known.length > LISTED_MAX_BYTES ? "..." : "");
}

static int check_kept(struct records *records, const json_t *plugin, struct error *err)
{
    int kept = records_plugin_bundle(records, json_get_text(plugin, "digest"), NULL, err);
    return kept ? kept
                : error_set(err, ERROR_NOT_FOUND,
                            "the revision of the plugin %s that this turn uses has been removed",
                            json_get_text(plugin, "name"));
}

int skill_find(struct tool_scope *scope, const char *name, struct skill *skill, struct error *err)
{
    struct records *records = scope->box->records;
    struct visit *turn = scope_visit(scope);
    cleanup_buf struct buf key = {0};
    buf_printf(&key, "skill %s", name);
    if (buf_check(&key, err) < 0)
        return -1;

    if (turn && (skill->found = visit_memo_get(turn, key.data))) {
        if (check_kept(records, json_object_get(skill->found, "plugin"), err) < 0)
            return -1;
    } else {
        int found = records ? records_skill_find(records, name, &skill->found, err) : 0;
        if (found <= 0)
            return found < 0 ? -1 : refuse_name(records, name, err);
        if (turn)
            visit_memo_set(turn, key.data, json_incref(skill->found));
    }
    skill->plugin = json_object_get(skill->found, "plugin");
    skill->entry = skill_entry(skill->plugin, name);
    skill->instructions = json_get_text(skill->found, "instructions");
    return 0;
}

void skill_list_scripts(const json_t *entry, struct buf *out)
{
    /* Those in subfolders are mostly modules and data, so they come last. */
    const json_t *scripts = json_object_get(entry, "scripts");
    size_t start = out->length;
    size_t listed = 0;
    for (int nested = 0; nested < 2; nested++) {
        for (size_t i = 0; i < json_array_size(scripts); i++) {
            const char *path = json_string_value(json_array_get(scripts, i));
            if ((strchr(path, '/') != strrchr(path, '/')) == nested &&
                out->length - start + strlen(path) < LISTED_MAX_BYTES)
                buf_printf(out, "%s%s", listed++ ? ", " : "", path);
        }
    }
    if (listed < json_array_size(scripts))
        buf_printf(out, " and %zu more", json_array_size(scripts) - listed);
}

int skill_script(const json_t *entry, const char *name, const char **script, struct error *err)
{
    const json_t *scripts = json_object_get(entry, "scripts");
    name += starts_with(name, "./") ? 2 : 0;
    for (size_t skip = 0; skip <= strlen("scripts/"); skip += strlen("scripts/")) {
        for (size_t i = 0; i < json_array_size(scripts); i++) {
            *script = json_string_value(json_array_get(scripts, i));
            if (strcmp(*script + skip, name) == 0)
                return 0;
        }
    }
    cleanup_buf struct buf known = {0};
    skill_list_scripts(entry, &known);
    return error_set(err, ERROR_NOT_FOUND, "the skill %s has no script \"%.150s\"; it has %s",
                     json_get_text(entry, "name"), name, known.length ? known.data : "none");
}
