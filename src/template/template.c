/* Reading templates. */
#include "template/template.h"

#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/list.h"
#include "base/util.h"

#define DESCRIPTION_MAX_BYTES (256 * KIB)
#define HOLD_ATTEMPTS 8

void template_free(struct template_info *info)
{
    json_decref(info->description);
    *info = (struct template_info){0};
}

static bool is_name(const char *name)
{
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.");
    return length && length < TEMPLATE_NAME_SIZE && !name[length] && !strchr("-_.", *name);
}

static bool is_digest(const char *text)
{
    return text && strspn(text, "0123456789abcdef") == TEMPLATE_DIGEST_SIZE - 1 &&
           !text[TEMPLATE_DIGEST_SIZE - 1];
}

int template_check_name(const char *name, struct error *err)
{
    if (is_name(name))
        return 0;
    return error_set(err, ERROR_INVALID,
                     "a template's name has 1 to %d small letters, digits, \"-\", \"_\" and \".\", "
                     "and begins with a letter or a digit",
                     TEMPLATE_NAME_SIZE - 1);
}

/* The mode is set whatever the umask, and again if a restored backup has another. */
static int open_folder(int dir, const char *name, mode_t mode, struct error *err)
{
    if (mkdirat(dir, name, mode) < 0 && errno != EEXIST)
        return error_errno(err, "create %s", name);
    cleanup_close int folder = openat(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (folder < 0 || fstat(folder, &status) < 0)
        return error_errno(err, "open %s", name);
    if (status.st_uid != geteuid())
        return error_set(err, ERROR_INVALID, "%s belongs to another user", name);
    if ((status.st_mode & ALLPERMS) != mode && fchmod(folder, mode) < 0)
        return error_errno(err, "change the mode of %s", name);
    return take_fd(&folder);
}

bool template_is_trusted(const char *trusted, const char *name)
{
    return strcmp(trusted, "*") == 0 || list_has(trusted, name);
}

int templates_open(int state, struct error *err)
{
    cleanup_close int dir = open_folder(state, TEMPLATES_DIR, 0755, err);
    cleanup_close int names = dir < 0 ? -1 : open_folder(dir, TEMPLATE_NAMES_DIR, 0755, err);
    cleanup_close int layers = names < 0 ? -1 : open_folder(dir, TEMPLATE_LAYERS_DIR, 0700, err);
    return layers < 0 ? -1 : take_fd(&dir);
}

static int parse_layers(struct template_info *info, struct error *err)
{
    const json_t *layers = json_object_get(info->description, "layers");
    info->layer_count = json_array_size(layers);
    if (info->layer_count > TEMPLATE_MAX_LAYERS)
        return error_set(err, ERROR_TOO_LARGE,
                         "a template has at most %d layers; start from one that has fewer",
                         TEMPLATE_MAX_LAYERS);
    if (!info->layer_count && !info->over_host)
        return error_set(err, ERROR_INVALID, "it has no layers");
    for (size_t i = 0; i < info->layer_count; i++)
        if (!is_digest(info->layers[i] = json_c_string(json_array_get(layers, i))))
            return error_set(err, ERROR_INVALID, "a layer's ID is not a digest");
    return 0;
}

static int parse_env(struct template_info *info, struct error *err)
{
    const json_t *env = json_object_get(info->description, "env");
    size_t bytes = 0;
    for (size_t i = 0; i < json_array_size(env); i++) {
        const char *variable = json_c_string(json_array_get(env, i));
        if (!variable || *variable == '=' || !strchr(variable, '='))
            return error_set(err, ERROR_INVALID, "item %zu of ENV is not NAME=VALUE", i + 1);
        bytes += strlen(variable) + 1;
        if (i == TEMPLATE_MAX_VARIABLES || bytes > TEMPLATE_MAX_ENV_BYTES)
            return error_set(err, ERROR_TOO_LARGE, "ENV has more than %d variables or %d bytes",
                             TEMPLATE_MAX_VARIABLES, TEMPLATE_MAX_ENV_BYTES);
        info->env[i] = variable;
    }
    return 0;
}

static int parse_path(const json_t *description, const char *field, const char **path,
                      struct error *err)
{
    int found = json_field_string(description, field, path, err);
    if (found > 0 && **path && (**path != '/' || strlen(*path) > TEMPLATE_MAX_PATH_BYTES))
        return error_set(err, ERROR_INVALID, "%s must be an absolute path of at most %d bytes",
                         field, TEMPLATE_MAX_PATH_BYTES);
    return found;
}

int template_parse(json_t *description, const char *name, struct template_info *info,
                   struct error *err)
{
    template_free(info);
    *info = (struct template_info){.description = description, .workdir = "", .revision = ""};
    snprintf(info->name, sizeof info->name, "%s", name);
    if (!description)
        return error_no_memory(err);
    if (json_get_integer(description, "format") != TEMPLATE_FORMAT)
        return error_set(err, ERROR_INVALID,
                         "another version of Berth made it; use that version, or make it again");
    if (json_field_bool(description, "over_host", &info->over_host, err) < 0)
        return -1;
    if (!info->over_host)
        info->python = info->node = info->bash = "";
    if (json_field_string(description, "revision", &info->revision, err) < 0 ||
        json_field_string(description, "preload", &info->preload, err) < 0 ||
        parse_path(description, "workdir", &info->workdir, err) < 0 ||
        parse_path(description, "python", &info->python, err) < 0 ||
        parse_path(description, "node", &info->node, err) < 0 ||
        parse_path(description, "bash", &info->bash, err) < 0)
        return -1;
    if (*info->revision && !is_digest(info->revision))
        return error_set(err, ERROR_INVALID, "its revision is not a digest");
    if (info->preload && strlen(info->preload) > TEMPLATE_MAX_PRELOAD_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "the preload list is longer than %d bytes",
                         TEMPLATE_MAX_PRELOAD_BYTES);
    return parse_layers(info, err) < 0 ? -1 : parse_env(info, err);
}

static int read_default(int dir, struct buf *name, struct error *err)
{
    if (dir >= 0 && io_read_file(dir, TEMPLATE_DEFAULT_FILE, KIB, name, err) < 0 &&
        err->errnum != ENOENT)
        return error_wrap(err, "the default template");
    buf_truncate(name, strcspn(buf_text(name), "\r\n"));
    buf_puts(name, name->length ? "" : TEMPLATE_HOST);
    return buf_check(name, err);
}

static int refuse_unknown(const char *name, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND,
                     "there is no template named %.64s; `berth template ls` lists them", name);
}

int template_read(int dir, const char *name, struct template_info *info, struct error *err)
{
    cleanup_buf struct buf chosen = {0};
    if (strcmp(name, TEMPLATE_DEFAULT) == 0) {
        if (read_default(dir, &chosen, err) < 0)
            return -1;
        name = chosen.data;
    }
    if (strcmp(name, TEMPLATE_HOST) == 0)
        return template_parse(json_pack("{s:i, s:b}", "format", TEMPLATE_FORMAT, "over_host", true),
                              name, info, err);
    if (dir < 0 || !is_name(name))
        return refuse_unknown(name, err);

    char path[sizeof TEMPLATE_NAMES_DIR + TEMPLATE_NAME_SIZE];
    snprintf(path, sizeof path, TEMPLATE_NAMES_DIR "/%s", name);
    cleanup_buf struct buf text = {0};
    if (io_read_file(dir, path, DESCRIPTION_MAX_BYTES, &text, err) < 0)
        return err->errnum == ENOENT ? refuse_unknown(name, err) : -1;
    json_t *description = NULL;
    if (json_parse_object(text.data, text.length, &description, err) == 0 &&
        template_parse(description, name, info, err) == 0)
        return 0;
    err->kind = ERROR_DAMAGED;
    return error_wrap(err, "the template %s", name);
}

static void insert_sorted(json_t *names, const char *name)
{
    size_t i = 0;
    while (i < json_array_size(names) &&
           strcmp(json_string_value(json_array_get(names, i)), name) < 0)
        i++;
    json_array_insert_new(names, i, json_string(name));
}

int template_names(int dir, json_t **names, struct error *err)
{
    cleanup_json json_t *found = json_pack("[s]", TEMPLATE_HOST);
    if (!found)
        return error_no_memory(err);
    if (dir >= 0) {
        cleanup_dir DIR *listing = io_open_listing(dir, TEMPLATE_NAMES_DIR, 0);
        if (!listing)
            return error_errno(err, "list the templates");
        for (const struct dirent *entry; (entry = readdir(listing));)
            if (is_name(entry->d_name))
                insert_sorted(found, entry->d_name);
    }
    *names = TAKE(found);
    return 0;
}

void template_release(struct template_hold *hold)
{
    while (hold->count)
        close(hold->layers[--hold->count]);
}

/* A layer is renamed under its lock before it is removed, so one that is still in place once we
 * have the lock will stay. */
static int hold_layer(int dir, const char *id)
{
    char path[sizeof TEMPLATE_LAYERS_DIR + TEMPLATE_DIGEST_SIZE];
    snprintf(path, sizeof path, TEMPLATE_LAYERS_DIR "/%s", id);
    cleanup_close int layer = openat(dir, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat held;
    struct stat named;
    if (layer < 0 || TEMP_FAILURE_RETRY(flock(layer, LOCK_SH)) < 0 || fstat(layer, &held) < 0 ||
        fstatat(dir, path, &named, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    errno = ENOENT;
    return held.st_ino == named.st_ino ? take_fd(&layer) : -1;
}

int template_hold(int dir, const char *name, struct template_info *info, struct template_hold *hold,
                  struct error *err)
{
    for (int attempt = 1;; attempt++) {
        if (template_read(dir, name, info, err) < 0)
            return -1;
        hold->count = 0;
        while (hold->count < info->layer_count &&
               (hold->layers[hold->count] = hold_layer(dir, info->layers[hold->count])) >= 0)
            hold->count++;
        if (hold->count == info->layer_count)
            return 0;
        error_format_errno(err, "open the layer %s of the template %s", info->layers[hold->count],
                           info->name);
        template_release(hold);
        /* Otherwise the template may have been replaced since we read it. */
        if (err->errnum != ENOENT || attempt == HOLD_ATTEMPTS)
            return -1;
    }
}
