/* Reading index.json, of an OCI archive or a new `docker save`, or manifest.json of an old one. */
#include "cli/template/choice.h"

#include <string.h>

#include "base/util.h"

#define MAX_MANIFESTS 256

#if defined(__x86_64__)
#define ARCHITECTURE "amd64"
#elif defined(__aarch64__)
#define ARCHITECTURE "arm64"
#elif defined(__riscv)
#define ARCHITECTURE "riscv64"
#elif defined(__powerpc64__)
#define ARCHITECTURE "ppc64le"
#else
#define ARCHITECTURE "unknown"
#endif
#define PLATFORM "linux/" ARCHITECTURE

struct search {
    const struct bundle *bundle;
    const char *wanted;
    json_t *chosen;
    size_t chosen_entry; /* of the archive's own list; a list of platforms is one entry */
    bool is_ambiguous;
    struct buf tags, platforms; /* what was seen, for messages */
};

static void search_free(struct search *search)
{
    json_decref(search->chosen);
    buf_free(&search->tags);
    buf_free(&search->platforms);
}

static void note(struct buf *list, const char *text)
{
    if (list->length < 400)
        buf_printf(list, "%s%.100s", list->length ? ", " : "", text);
}

/* "app" and "app:latest" both mean docker.io/library/app:latest, and localhost/app:latest. */
static bool tag_matches(const char *tag, const char *wanted)
{
    size_t length = strlen(wanted);
    for (const char *at = tag; at; at = strchr(at, '/') ? strchr(at, '/') + 1 : NULL)
        if (strncmp(at, wanted, length) == 0 &&
            (!at[length] || strcmp(at + length, ":latest") == 0))
            return true;
    return false;
}

static bool is_wanted(struct search *search, const json_t *tags)
{
    bool wanted = !search->wanted;
    for (size_t i = 0; i < json_array_size(tags); i++) {
        const char *tag = json_c_string(json_array_get(tags, i));
        if (tag)
            note(&search->tags, tag);
        wanted = wanted || (tag && tag_matches(tag, search->wanted));
    }
    return wanted;
}

static int consider(struct search *search, size_t entry, const char *config_name, json_t *layers,
                    json_t *tags, struct error *err)
{
    struct member member;
    cleanup_json json_t *config = NULL;
    if (bundle_find(search->bundle, config_name, &member, err) < 0 ||
        bundle_json(search->bundle, config_name, &config, err) < 0)
        return -1;
    const char *digits = basename(config_name);
    if (strspn(digits, "0123456789abcdef") == DIGEST_DIGITS &&
        memcmp(digits, member.digest + strlen(DIGEST_PREFIX), DIGEST_DIGITS) != 0)
        return error_set(err, ERROR_DAMAGED,
                         "%.100s has the digest %s: the archive is damaged; save it again",
                         config_name, member.digest);

    cleanup_buf struct buf platform = {0};
    buf_printf(&platform, "%s/%s", json_get_text(config, "os"),
               json_get_text(config, "architecture"));
    if (strcmp(buf_text(&platform), PLATFORM) != 0) {
        note(&search->platforms, buf_text(&platform));
    } else if (search->chosen) {
        search->is_ambiguous |= entry != search->chosen_entry &&
                                strcmp(json_get_text(search->chosen, "id"), member.digest) != 0;
    } else {
        search->chosen_entry = entry;
        search->chosen = json_pack("{s:O, s:s, s:O?, s:O?}", "config", config, "id", member.digest,
                                   "layers", layers, "tags", tags);
        if (!search->chosen)
            return error_no_memory(err);
    }
    return 0;
}

static int consider_manifest(struct search *search, size_t entry, const json_t *manifest,
                             json_t *tags, struct error *err)
{
    const json_t *descriptors = json_object_get(manifest, "layers");
    cleanup_json json_t *layers = json_array();
    for (size_t i = 0; i < json_array_size(descriptors); i++)
        json_push_text(layers, "%s", json_get_text(json_array_get(descriptors, i), "digest"));
    const char *config = json_get_text(json_object_get(manifest, "config"), "digest");
    return consider(search, entry, config, layers, tags, err);
}

/* Goes through one entry of index.json, and the lists that it leads to. */
static int search_entry(struct search *search, size_t entry, json_t *descriptor, int *budget,
                        struct error *err)
{
    static const char *const keys[] = {"io.containerd.image.name",
                                       "org.opencontainers.image.ref.name"};
    cleanup_json json_t *tags = json_array();
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        json_array_append(tags,
                          json_object_get(json_object_get(descriptor, "annotations"), keys[i]));
    if (!is_wanted(search, tags))
        return 0;

    cleanup_json json_t *queue = json_pack("[O]", descriptor);
    for (size_t i = 0; i < json_array_size(queue); i++) {
        if (--*budget < 0)
            return error_set(err, ERROR_TOO_LARGE, "it lists more than %d manifests",
                             MAX_MANIFESTS);
        cleanup_json json_t *document = NULL;
        const char *digest = json_get_text(json_array_get(queue, i), "digest");
        if (bundle_json(search->bundle, digest, &document, err) < 0) {
            /* Docker saves a whole list, but only the platforms that it has pulled. */
            if (i && err->kind == ERROR_NOT_FOUND)
                continue;
            return -1;
        }
        if (json_object_get(document, "manifests"))
            json_array_extend(queue, json_object_get(document, "manifests"));
        else if (consider_manifest(search, entry, document, tags, err) < 0)
            return -1;
    }
    return 0;
}

static int search_archive(struct search *search, struct error *err)
{
    cleanup_json json_t *index = NULL;
    if (bundle_json(search->bundle, "index.json", &index, err) < 0 && err->kind != ERROR_NOT_FOUND)
        return -1;
    const json_t *descriptors = json_object_get(index, "manifests");
    int budget = MAX_MANIFESTS;
    for (size_t i = 0; i < json_array_size(descriptors); i++)
        if (search_entry(search, i, json_array_get(descriptors, i), &budget, err) < 0)
            return -1;
    if (json_array_size(descriptors))
        return 0;

    cleanup_json json_t *images = NULL;
    if (bundle_json(search->bundle, "manifest.json", &images, err) < 0)
        return err->kind == ERROR_NOT_FOUND ? bundle_refuse(err) : -1;
    if (json_array_size(images) > MAX_MANIFESTS)
        return error_set(err, ERROR_TOO_LARGE, "it lists more than %d manifests", MAX_MANIFESTS);
    for (size_t i = 0; i < json_array_size(images); i++) {
        const json_t *image = json_array_get(images, i);
        json_t *tags = json_object_get(image, "RepoTags");
        if (is_wanted(search, tags) && consider(search, i, json_get_text(image, "Config"),
                                                json_object_get(image, "Layers"), tags, err) < 0)
            return -1;
    }
    return 0;
}

int choose_image(const struct bundle *bundle, const char *wanted, json_t **image, struct error *err)
{
    __attribute__((cleanup(search_free))) struct search search = {.bundle = bundle,
                                                                  .wanted = wanted};
    if (search_archive(&search, err) < 0)
        return -1;
    const char *tags = search.tags.length ? search.tags.data : "none has a tag";
    if (search.is_ambiguous)
        return error_set(err, ERROR_INVALID, "it holds several images (%s); choose with --image",
                         tags);
    if (!search.chosen && search.platforms.length)
        return error_set(err, ERROR_INVALID,
                         "it is for %s, and this machine is " PLATFORM
                         "; build or pull it with --platform " PLATFORM,
                         search.platforms.data);
    if (!search.chosen && wanted)
        return error_set(err, ERROR_NOT_FOUND, "it holds no image %.100s (%s)", wanted, tags);
    if (!search.chosen)
        return error_set(err, ERROR_INVALID, "it holds no image for " PLATFORM);
    *image = TAKE(search.chosen);
    return 0;
}
