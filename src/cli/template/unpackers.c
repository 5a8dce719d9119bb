/* From an archive to a tree and its description. */
#include "cli/template/unpackers.h"

#include <string.h>

#include "cli/template/choice.h"
#include "cli/template/layer.h"
#include "cli/template/survey.h"
#include "cli/template/workdir.h"

#define MAX_IMAGE_LAYERS 256

static int apply_verified(const struct bundle *bundle, struct layering *all, const char *name,
                          const char *expected, struct error *err)
{
    struct member member;
    char digest[DIGEST_SIZE];
    if (!name || !expected)
        return error_set(err, ERROR_INVALID, "its name or digest is not a string");
    if (bundle_find(bundle, name, &member, err) < 0 ||
        layer_apply(all, bundle->spool, member.offset, member.size, digest, err) < 0)
        return -1;
    if (strcmp(digest, expected) != 0)
        return error_set(err, ERROR_DAMAGED,
                         "it has the digest %s, not %.80s: the archive is damaged; save it again",
                         digest, expected);
    return 0;
}

static int apply_layers(const struct bundle *bundle, const json_t *image, struct layering *all,
                        struct error *err)
{
    const json_t *layers = json_object_get(image, "layers");
    const json_t *rootfs = json_object_get(json_object_get(image, "config"), "rootfs");
    const json_t *digests = json_object_get(rootfs, "diff_ids");
    size_t count = json_array_size(layers);
    if (count != json_array_size(digests))
        return error_set(err, ERROR_INVALID,
                         "its manifest names %zu layers and its configuration %zu", count,
                         json_array_size(digests));
    if (count > MAX_IMAGE_LAYERS)
        return error_set(err, ERROR_TOO_LARGE, "it has more than %d layers", MAX_IMAGE_LAYERS);
    for (size_t i = 0; i < count; i++)
        if (apply_verified(bundle, all, json_c_string(json_array_get(layers, i)),
                           json_c_string(json_array_get(digests, i)), err) < 0)
            return error_wrap(err, "layer %zu of %zu", i + 1, count);
    return 0;
}

static int describe(const json_t *image, json_t *report, struct error *err)
{
    const json_t *config = json_object_get(json_object_get(image, "config"), "config");
    json_t *env = NULL;
    const char *workdir = "";
    if (json_field(config, "Env", JSON_ARRAY, &env, err) < 0 ||
        json_field_string(config, "WorkingDir", &workdir, err) < 0)
        return error_wrap(err, "its configuration");
    const char *tag = json_c_string(json_array_get(json_object_get(image, "tags"), 0));
    json_t *fields =
        json_pack("{s:O*, s:s+, s:s+, s:s}", "env", env, "workdir",
                  *workdir && *workdir != '/' ? "/" : "", workdir, "source", "image ",
                  tag ? tag : json_get_text(image, "id"), "image_id", json_get_text(image, "id"));
    return json_object_update_new(report, fields) < 0 ? error_no_memory(err) : 0;
}

int unpack_image(const struct unpacking *job, json_t *report, struct error *err)
{
    cleanup_bundle struct bundle bundle = {0};
    cleanup_json json_t *image = NULL;
    struct layering all = layering_begin(job, false);
    if (bundle_read(&bundle, job, err) < 0 ||
        choose_image(&bundle, job->argument, &image, err) < 0 || describe(image, report, err) < 0 ||
        apply_layers(&bundle, image, &all, err) < 0)
        return -1;
    layering_report(&all, report);
    survey_programs(json_object_get(report, "env"), report);
    survey_lacks(report);
    return workdir_settle(&all, report, err);
}

int unpack_changes(const struct unpacking *job, json_t *report, struct error *err)
{
    struct layering all = layering_begin(job, true);
    char digest[DIGEST_SIZE];
    if (layer_apply(&all, job->input, 0, -1, digest, err) < 0)
        return -1;
    layering_report(&all, report);
    survey_programs(job->argument, report);
    return 0;
}
