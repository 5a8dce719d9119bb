/* Publishing, removing and trying out plugins. */
#include "tools/skills/plugins.h"

#include <string.h>

#include "sandbox/sandboxes.h"
#include "store/plugins.h"
#include "tools/skills/package.h"
#include "tools/skills/skill.h"
#include "tools/skills/stage.h"

struct revision {
    json_t *summary;
    json_t *instructions;
    struct buf bundle;
};

static void revision_free(struct revision *revision)
{
    json_decref(revision->summary);
    json_decref(revision->instructions);
    buf_free(&revision->bundle);
}
#define cleanup_revision __attribute__((cleanup(revision_free)))

static int read_upload(const json_t *body, struct revision *revision, struct error *err)
{
    cleanup_package struct package package = {0};
    json_t *files = NULL;
    const char *name = NULL;
    char digest[PACKAGE_DIGEST_SIZE];
    if (json_field(body, "files", JSON_ARRAY, &files, err) < 0 ||
        json_field_string(body, "name", &name, err) < 0)
        return -1;
    if (!files)
        return error_set(err, ERROR_INVALID, "\"files\" is missing");
    if (package_from_json(&package, files, err) < 0 ||
        package_describe(&package, name, &revision->summary, &revision->instructions, err) < 0 ||
        package_bundle(&package, &revision->bundle, digest, err) < 0)
        return -1;
    return json_object_set_new(revision->summary, "digest", json_string(digest)) < 0
               ? error_no_memory(err)
               : 0;
}

int plugins_add(struct records *records, const json_t *body, json_t **summary, struct error *err)
{
    cleanup_revision struct revision revision = {0};
    if (json_only_fields(body, (const char *const[]){"files", "name", NULL}, err) < 0 ||
        read_upload(body, &revision, err) < 0)
        return -1;
    int added =
        records_plugin_add(records, revision.summary, revision.instructions, &revision.bundle, err);
    *summary = TAKE(revision.summary);
    return added;
}

static int need_found(int found, const char *name, struct error *err)
{
    if (!found)
        return error_set(err, ERROR_NOT_FOUND,
                         "there is no plugin \"%.100s\"; see `berth plugin ls`", name);
    return found < 0 ? -1 : 0;
}

int plugins_remove(struct records *records, const char *name, struct error *err)
{
    return need_found(records_plugin_delete(records, name, err), name, err);
}

static int read_published(struct records *records, const char *name, struct revision *revision,
                          struct error *err)
{
    cleanup_json json_t *summaries = json_array();
    int found = records && *name ? records_plugin_list(records, name, summaries, err) : 0;
    revision->summary = json_incref(json_array_get(summaries, 0));
    if (found > 0)
        found = records_plugin_bundle(records, json_get_text(revision->summary, "digest"),
                                      &revision->bundle, err);
    return need_found(found, name, err);
}

/* The skill that is named, or else the only one that has the script. */
static int choose_script(const json_t *plugin, const char *skill, const char **script,
                         const json_t **entry, struct error *err)
{
    const json_t *entries = json_object_get(plugin, "skills");
    *entry = skill                           ? skill_entry(plugin, skill)
             : json_array_size(entries) == 1 ? json_array_get(entries, 0)
                                             : NULL;
    if (*entry)
        return skill_script(*entry, *script, script, err);
    if (skill)
        return error_set(err, ERROR_NOT_FOUND, "the plugin has no skill \"%.100s\"", skill);

    for (size_t i = 0; i < json_array_size(entries); i++) {
        const char *path;
        if (skill_script(json_array_get(entries, i), *script, &path, err) < 0)
            continue;
        if (*entry)
            return error_set(err, ERROR_INVALID, "several skills have %s; choose one with --skill",
                             path);
        *entry = json_array_get(entries, i);
    }
    return *entry ? skill_script(*entry, *script, script, err)
                  : error_set(err, ERROR_NOT_FOUND,
                              "no skill of the plugin has a script \"%.150s\"", *script);
}

static int trial_command(const struct revision *revision, const json_t *body, json_t **command,
                         struct error *err)
{
    const char *skill = NULL;
    const char *script = NULL;
    const json_t *entry = NULL;
    json_t *args = NULL;
    json_t *timeout = json_object_get(body, "timeout_seconds");
    if (json_field_string(body, "skill", &skill, err) < 0 ||
        json_field_string(body, "script", &script, err) < 0 ||
        json_field(body, "args", JSON_ARRAY, &args, err) < 0)
        return -1;
    if (!script && (skill || json_array_size(args)))
        return error_set(err, ERROR_INVALID, "a skill or arguments need a script to go with them");
    if ((script && choose_script(revision->summary, skill, &script, &entry, err) < 0) ||
        stage_command(revision->summary, entry, script, args, &revision->bundle, command, err) < 0)
        return -1;
    return timeout && json_object_set(*command, "timeout_seconds", timeout) < 0
               ? error_no_memory(err)
               : 0;
}

int plugins_test(const struct toolbox *box, const json_t *body, const struct caller *caller,
                 json_t **reply, struct error *err)
{
    static const char *const fields[] = {"plugin", "files",           "name", "skill", "script",
                                         "args",   "timeout_seconds", NULL};
    const char *published = NULL;
    if (json_only_fields(body, fields, err) < 0 ||
        json_field_string(body, "plugin", &published, err) < 0)
        return -1;
    if (published && (json_object_get(body, "files") || json_object_get(body, "name")))
        return error_set(err, ERROR_INVALID, "\"plugin\" goes with neither \"files\" nor \"name\"");

    cleanup_revision struct revision revision = {0};
    cleanup_json json_t *command = NULL;
    cleanup_json json_t *run = NULL;
    __attribute__((cleanup(run_request_free))) struct run_request request = {0};
    if ((published ? read_published(box->records, published, &revision, err)
                   : read_upload(body, &revision, err)) < 0 ||
        trial_command(&revision, body, &command, err) < 0 ||
        run_request_parse(&request, command, box->settings, err) < 0 ||
        sandbox_run_once(box->sandboxes, &request, caller, &run, err) < 0)
        return -1;
    *reply = json_pack("{s:O, s:O}", "plugin", revision.summary, "run", run);
    return *reply ? 0 : error_no_memory(err);
}
