/* Describing templates to the service. */
#include "controller/catalog.h"

#include <string.h>

#include "base/hash.h"
#include "base/util.h"

/* It fits a JSON integer, and is odd for an image. */
uint64_t catalog_revision(const char *digest, bool over_host)
{
    uint64_t hash = hash_bytes(HASH_START, digest, strlen(digest));
    return *digest ? (hash >> 6 << 2) + (over_host ? 2 : 1) : 0;
}

bool catalog_revision_is_over_host(uint64_t revision)
{
    return revision % 2 == 0;
}

static json_t *languages_of(const struct template_info *info)
{
    const char *const programs[] = {info->python, info->node, info->bash};
    static const char *const names[] = {"python", "javascript", "bash"};
    json_t *languages = json_array();
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (!programs[i] || *programs[i])
            json_array_append_new(languages, json_string(names[i]));
    return languages;
}

/* Not its ENV, which may hold what the image's author did not mean to publish. */
static json_t *summary_of(const struct template_info *info, bool is_default)
{
    return json_pack("{s:s, s:s, s:b, s:b, s:o, s:s, s:s?}", "name", info->name, "revision",
                     info->revision, "default", is_default, "over_host", info->over_host,
                     "languages", languages_of(info), "workdir", info->workdir, "preload",
                     info->preload);
}

static int describe_one(int dir, const char *name, json_t **out, struct error *err)
{
    cleanup_template struct template_info info = {0};
    cleanup_template struct template_info usual = {0};
    struct error ignored; /* A default that is damaged must not take the others with it. */
    if (template_read(dir, name, &info, err) < 0)
        return -1;
    bool is_default = strcmp(name, TEMPLATE_DEFAULT) == 0 ||
                      (template_read(dir, TEMPLATE_DEFAULT, &usual, &ignored) == 0 &&
                       strcmp(usual.name, name) == 0);
    return (*out = summary_of(&info, is_default)) ? 0 : error_no_memory(err);
}

int catalog_describe(int dir, const char *name, json_t **out, struct error *err)
{
    if (name)
        return describe_one(dir, name, out, err);
    cleanup_json json_t *names = NULL;
    cleanup_json json_t *all = json_array();
    if (template_names(dir, &names, err) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(names); i++) {
        json_t *one;
        /* One that has just been removed, or is damaged, says so when it is asked for by name. */
        if (describe_one(dir, json_string_value(json_array_get(names, i)), &one, err) == 0)
            json_array_append_new(all, one);
    }
    return (*out = json_pack("{s:O}", "templates", all)) ? 0 : error_no_memory(err);
}

int catalog_describe_pods(const char *name, json_t **out, struct error *err)
{
    if (catalog_describe(-1, name, out, err) == 0)
        return 0;
    return err->kind != ERROR_NOT_FOUND
               ? -1
               : error_set(err, ERROR_NOT_FOUND,
                           "there is no template named %.64s: workers are pods here, and all run "
                           "SANDBOX_WORKER_IMAGE",
                           name);
}
