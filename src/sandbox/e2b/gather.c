/* A run's "get": finding the files that match, and bringing them out in the reply. Each folder
 * costs a request, so only those that can hold a match are listed. */
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#include "base/base64.h"
#include "base/clock.h"
#include "base/util.h"
#include "sandbox/e2b/remote.h"
#include "sandbox/path.h"
#include "wire/messages.h"

#define GATHER_PATIENCE_MS 120000
#define GLOB_FLAGS (FNM_PATHNAME | FNM_PERIOD | FNM_LEADING_DIR)

struct gathering {
    struct sandbox *sandbox;
    const json_t *patterns;
    size_t room;
    int64_t deadline_ms;
    size_t seen;
    json_t *matched; /* an object whose keys are patterns */
    json_t *folders; /* to list, each with a slash at its end; the home folder is "" */
    json_t *files;
    json_t *errors;
};

static void gathering_free(struct gathering *gathering)
{
    json_decref(gathering->matched);
    json_decref(gathering->folders);
    json_decref(gathering->files);
    json_decref(gathering->errors);
}

/* Whether the pattern names the path or a folder above it, as a glob or literally. */
static bool covers(const char *pattern, const char *path)
{
    size_t length = strlen(pattern);
    return strcmp(pattern, ".") == 0 || fnmatch(pattern, path, GLOB_FLAGS) == 0 ||
           (strncmp(path, pattern, length) == 0 && strchr("/", path[length]));
}

static bool is_wanted(struct gathering *gathering, const char *path)
{
    bool any = false;
    for (size_t i = 0; i < json_array_size(gathering->patterns); i++) {
        const char *pattern = json_string_value(json_array_get(gathering->patterns, i));
        if (covers(pattern, path)) {
            json_object_set_new(gathering->matched, pattern, json_true());
            any = true;
        }
    }
    return any;
}

static bool may_hold_match(const struct gathering *gathering, const char *folder)
{
    for (size_t i = 0; i < json_array_size(gathering->patterns); i++) {
        /* As many of the pattern's parts as the folder has. */
        const char *pattern = json_string_value(json_array_get(gathering->patterns, i));
        const char *end = strchrnul(pattern, '/');
        for (const char *slash = folder; *end && (slash = strchr(slash + 1, '/'));)
            end = strchrnul(end + 1, '/');
        cleanup_free char *start = strndup(pattern, (size_t)(end - pattern));
        if (!start || covers(start, folder))
            return true;
    }
    return false;
}

static int refuse_irregular(struct error *err)
{
    return error_set(err, ERROR_INVALID, "it is not a regular file");
}

static int fetch(struct gathering *gathering, const char *path, struct error *err)
{
    cleanup_buf struct buf data = {0};
    cleanup_json json_t *listing = NULL;
    struct kept_file kept = {.bytes = &data, .room = gathering->room, .listing = &listing};
    const struct file_sink sink = file_sink_of(&kept);
    int result = backend_read_file(gathering->sandbox, path, &sink, err);
    gathering->room = kept.room;
    if (kept.is_too_large)
        return error_set(err, ERROR_TOO_LARGE, "it does not fit in SANDBOX_CELL_DOWNLOAD_BYTES");
    if (result < 0 || listing)
        return listing ? refuse_irregular(err) : -1;
    json_t *file =
        json_pack("{s:s, s:b, s:o}", "path", path, "executable", (kept.mode & S_IXUSR) != 0,
                  "base64", base64_encode(buf_text(&data), data.length));
    return json_array_append_new(gathering->files, file) < 0 ? error_no_memory(err) : 0;
}

static int check_time(const struct gathering *gathering, struct error *err)
{
    return clock_now_ms() < gathering->deadline_ms
               ? 0
               : error_set(err, ERROR_TIMEOUT, "%d s have passed; the rest were left out",
                           GATHER_PATIENCE_MS / 1000);
}

static int visit(struct gathering *gathering, const char *path, const char *type, struct error *err)
{
    bool is_folder = strcmp(type, "folder") == 0;
    if (!(is_folder ? may_hold_match(gathering, path) : is_wanted(gathering, path)))
        return 0;
    if (++gathering->seen > MESSAGE_MAX_TRANSFERS || strlen(path) > SANDBOX_PATH_MAX)
        return error_set(err, ERROR_TOO_LARGE,
                         "more than %d files and folders match, or too long a path; the rest were "
                         "left out",
                         MESSAGE_MAX_TRANSFERS);
    if (is_folder) {
        json_array_append_new(gathering->folders, json_sprintf("%s/", path));
        return 0;
    }
    struct error why;
    if ((strcmp(type, "file") == 0 ? fetch(gathering, path, &why) : refuse_irregular(&why)) < 0 &&
        json_array_size(gathering->errors) < MESSAGE_MAX_FILES)
        json_push_text(gathering->errors, "%s: %s", path, why.message);
    return check_time(gathering, err);
}

static int search(struct gathering *gathering, const char *folder, struct error *err)
{
    cleanup_json json_t *listing = NULL;
    if (check_time(gathering, err) < 0 ||
        backend_list_files(gathering->sandbox, *folder ? folder : ".", &listing, err) < 0)
        return -1;
    if (json_is_true(json_object_get(listing, "truncated")))
        json_push_text(gathering->errors, "only the first %d entries of ./%s were searched",
                       MESSAGE_MAX_LISTED, folder);
    const json_t *entries = json_object_get(listing, "entries");
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        cleanup_buf struct buf path = {0};
        buf_printf(&path, "%s%s", folder, json_get_text(entry, "name"));
        if (buf_check(&path, err) < 0 ||
            visit(gathering, path.data, json_get_text(entry, "type"), err) < 0)
            return -1;
    }
    return 0;
}

int remote_gather(struct sandbox *handle, const struct run_request *request, json_t *reply,
                  struct error *err)
{
    __attribute__((cleanup(gathering_free))) struct gathering gathering = {
        .sandbox = handle,
        .patterns = request->get,
        .room = (size_t)request->download_bytes,
        .deadline_ms = clock_now_ms() + GATHER_PATIENCE_MS,
        .matched = json_object(),
        .folders = json_pack("[s]", ""),
        .files = json_array(),
        .errors = json_array()};
    int result = 0;
    for (size_t i = 0; result == 0 && i < json_array_size(gathering.folders); i++)
        result = search(&gathering, json_string_value(json_array_get(gathering.folders, i)), err);

    /* The code has run, and its output is worth having even if its files are not to be had. */
    if (result < 0)
        json_push_text(gathering.errors, "%s", err->message);
    for (size_t i = 0; result == 0 && i < json_array_size(request->get); i++) {
        const char *pattern = json_string_value(json_array_get(request->get, i));
        if (!json_object_get(gathering.matched, pattern))
            json_push_text(gathering.errors, "no file matches %s", pattern);
    }
    json_t *fields =
        json_pack("{s:O, s:O}", "downloads", gathering.files, "download_errors", gathering.errors);
    return json_object_update_new(reply, fields) < 0 ? error_no_memory(err) : 0;
}
