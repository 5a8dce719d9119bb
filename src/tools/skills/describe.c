/* Finding out what a package holds. */
#include <fnmatch.h>
#include <string.h>

#include "base/util.h"
#include "tools/skills/package.h"
#include "tools/skills/plugin_json.h"
#include "tools/skills/skill_file.h"

#define MAX_SKILLS 200
#define SKILL_FILE "SKILL.md"

struct survey {
    const struct package *package;
    const json_t *paths;
    json_t *summary;
    json_t *instructions;
    /* Agent Plugins has a client skip any skill that breaks the Agent Skills specification. Bare
     * skills often do, in ways that harm nobody, and only get a notice. */
    bool has_manifest;
};

static const char *path_at(const struct survey *survey, size_t index)
{
    return json_string_value(json_array_get(survey->paths, index));
}

static json_t *list_of(const struct survey *survey, const char *name)
{
    return json_object_get(survey->summary, name);
}

/* `folder` is "" or ends in a slash. */
static int add_files(const struct survey *survey, json_t *skill, const char *folder,
                     struct error *err)
{
    json_t *scripts = json_array();
    int files = 0;
    for (size_t i = 0; i < json_array_size(survey->paths); i++) {
        const char *path = path_at(survey, i);
        if (!starts_with(path, folder))
            continue;
        path += strlen(folder);
        files += strcmp(path, SKILL_FILE) != 0 && !starts_with(path, "LICENSE");
        if (starts_with(path, "scripts/"))
            json_array_append_new(scripts, json_string(path));
    }
    if (files && !json_array_size(scripts))
        json_push_text(list_of(survey, "notices"),
                       "%s" SKILL_FILE ": with no scripts/ beside it, agents get only its text, "
                       "and not the skill's %d other file(s)",
                       folder, files);
    json_t *fields =
        json_pack("{s:s, s:o, s:i}", "folder", folder, "scripts", scripts, "other_files", files);
    return json_object_update_new(skill, fields) < 0 ? error_no_memory(err) : 0;
}

static int add_skill(const struct survey *survey, const char *path, struct error *err)
{
    cleanup_free char *folder = strndup(path, strlen(path) - strlen(SKILL_FILE));
    cleanup_free char *parent = folder ? strndup(folder, strlen(folder) - (*folder != 0)) : NULL;
    cleanup_json json_t *faults = json_array();
    cleanup_json json_t *skill = NULL;
    cleanup_buf struct buf text = {0};
    if (!parent || !faults)
        return error_no_memory(err);
    if (skill_file_read(package_data(survey->package, path), *parent ? basename(parent) : NULL,
                        &skill, &text, faults, err) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(faults); i++) {
        const char *fault = json_string_value(json_array_get(faults, i));
        if (survey->has_manifest)
            return error_set(err, ERROR_INVALID, "%s", fault);
        json_push_text(list_of(survey, "notices"), "%s: %s; other clients may refuse it", path,
                       fault);
    }
    const char *name = json_get_text(skill, "name");
    if (json_object_get(survey->instructions, name))
        return error_set(err, ERROR_INVALID, "another skill here is named %s", name);
    if (add_files(survey, skill, folder, err) < 0)
        return -1;
    return json_object_set_new(survey->instructions, name, json_string(buf_text(&text))) < 0 ||
                   json_array_append(list_of(survey, "skills"), skill) < 0
               ? error_no_memory(err)
               : 0;
}

/* Returns how many files match, whether or not they are good. */
static int add_skills(const struct survey *survey, const char *pattern, struct error *err)
{
    int found = 0;
    for (size_t i = 0; i < json_array_size(survey->paths); i++) {
        const char *path = path_at(survey, i);
        if (fnmatch(pattern, path, FNM_PATHNAME | FNM_CASEFOLD) != 0)
            continue;
        if (++found > MAX_SKILLS)
            return error_set(err, ERROR_TOO_LARGE, "the package has more than %d skills",
                             MAX_SKILLS);
        if (fnmatch(pattern, path, FNM_PATHNAME) != 0)
            error_format(err, ERROR_INVALID, "capitals matter: it must be %s", pattern);
        else if (add_skill(survey, path, err) == 0)
            continue;
        error_prefix(err, "%s", path);
        if (err->kind == ERROR_INTERNAL)
            return -1;
        json_array_append_new(list_of(survey, "skipped"), json_ctext(err->message));
    }
    return found;
}

static int set_name(const struct survey *survey, const char *text, struct error *err)
{
    if (json_object_set_new(survey->summary, "name", plugin_name_from(text)) < 0)
        return error_no_memory(err);
    return *json_get_text(survey->summary, "name")
               ? 0
               : error_set(err, ERROR_INVALID,
                           "without a plugin.json it needs a name; give one with --name");
}

static int survey_package(struct survey *survey, const char *name, struct error *err)
{
    static const char *const layouts[] = {SKILL_FILE, "skills/*/" SKILL_FILE, "*/" SKILL_FILE};
    const json_t *manifest = package_data(survey->package, "plugin.json");
    survey->has_manifest = manifest != NULL;
    if (manifest && plugin_json_read(manifest, survey->summary, err) < 0)
        return error_wrap(err, "plugin.json");

    int found = manifest ? add_skills(survey, layouts[1], err) : 0;
    for (size_t i = 0; !manifest && !found && i < ARRAY_SIZE(layouts); i++)
        found = add_skills(survey, layouts[i], err);
    const json_t *first = json_array_get(list_of(survey, "skills"), 0);
    if (found < 0)
        return -1;
    if (found && !first)
        return error_set(err, ERROR_INVALID, "%s",
                         json_string_value(json_array_get(list_of(survey, "skipped"), 0)));
    if (manifest && !found)
        json_push_text(list_of(survey, "notices"), "it has no skills/NAME/" SKILL_FILE);
    if (manifest)
        return 0;
    if (!found)
        return error_set(err, ERROR_INVALID,
                         "there is no plugin.json, " SKILL_FILE " or skills/NAME/" SKILL_FILE);
    bool is_bare = !*json_get_text(first, "folder");
    return set_name(survey, is_bare ? json_get_text(first, "name") : name ? name : "", err);
}

int package_describe(const struct package *package, const char *name, json_t **summary,
                     json_t **instructions, struct error *err)
{
    cleanup_json json_t *paths = package_paths(package);
    cleanup_json json_t *texts = json_object();
    cleanup_json json_t *about =
        json_pack("{s:s, s:s, s:s, s:I, s:I, s:[], s:[], s:[]}", "name", "", "version", "",
                  "description", "", "files", (json_int_t)json_array_size(paths), "bytes",
                  (json_int_t)package->bytes, "skills", "skipped", "notices");
    if (!paths || !texts || !about)
        return error_no_memory(err);
    struct survey survey = {package, paths, about, texts, false};
    if (survey_package(&survey, name, err) < 0)
        return -1;

    static const char *const server_files[] = {"mcp.json", ".mcp.json"};
    for (size_t i = 0; i < ARRAY_SIZE(server_files); i++)
        if (package_data(package, server_files[i]))
            json_push_text(list_of(&survey, "notices"),
                           "%s: its MCP servers are ignored, since the service runs no code from a "
                           "package; put those that you trust in SANDBOX_MCP_CONFIG",
                           server_files[i]);
    *summary = TAKE(about);
    *instructions = TAKE(texts);
    return 0;
}
