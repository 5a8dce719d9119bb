/* Holding a package's files within its limits, and the forms in which they travel. */
#include "tools/skills/package.h"

#include <fnmatch.h>
#include <openssl/sha.h>
#include <string.h>

#include "base/base64.h"
#include "base/hex.h"
#include "base/utf8.h"
#include "sandbox/transfer.h"

void package_free(struct package *package)
{
    json_decref(package->files);
    *package = (struct package){0};
}

bool package_skips(const char *path)
{
    /* .env holds its author's secrets, and .berth-digest is stage.py's marker. */
    static const char *const litter[] = {".git",  ".hg",       ".svn",      "__MACOSX",
                                         "._*",   ".DS_Store", "Thumbs.db", "__pycache__",
                                         ".venv", ".*_cache",  ".env",      ".berth-digest"};
    for (const char *part = path; part; part = strchr(part, '/')) {
        part += *part == '/';
        for (size_t i = 0; i < ARRAY_SIZE(litter); i++)
            if (fnmatch(litter[i], part, FNM_PATHNAME | FNM_LEADING_DIR) == 0)
                return true;
    }
    return false;
}

static bool is_plain_text(const char *path)
{
    for (const char *at = path; *at; at++)
        if ((unsigned char)*at < ' ' || *at == '\x7f' || *at == '\\')
            return false;
    return utf8_is_valid(path, strlen(path));
}

int package_check_path(const char *path, struct error *err)
{
    if (strlen(path) > PACKAGE_PATH_MAX_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "%.100s...: the path is longer than %d bytes", path,
                         PACKAGE_PATH_MAX_BYTES);
    if (!is_plain_text(path))
        return error_set(err, ERROR_INVALID,
                         "%s: a path must be UTF-8, with no control character or backslash", path);
    int depth = 0;
    for (const char *part = path;; part++) {
        size_t length = strcspn(part, "/");
        if (length <= 2 && strspn(part, ".") == length)
            return error_set(err, ERROR_INVALID,
                             "%s: a path must stay inside the package, so it cannot be absolute or "
                             "have \"..\", \".\" or an empty part",
                             path);
        if (++depth > PACKAGE_MAX_DEPTH)
            return error_set(err, ERROR_TOO_LARGE, "%s: the path is more than %d levels deep", path,
                             PACKAGE_MAX_DEPTH);
        part += length;
        if (!*part)
            return 0;
    }
}

int package_check_room(const struct package *package, const char *path, size_t size,
                       struct error *err)
{
    if (json_object_size(package->files) >= PACKAGE_MAX_FILES)
        return error_set(err, ERROR_TOO_LARGE, "%s: the package has more than %d files", path,
                         PACKAGE_MAX_FILES);
    if (size > PACKAGE_MAX_BYTES - package->bytes)
        return error_set(err, ERROR_TOO_LARGE, "%s: with it the package is larger than %zu MiB",
                         path, PACKAGE_MAX_BYTES / MIB);
    return 0;
}

int package_add(struct package *package, const char *path, const char *data, size_t size,
                bool executable, struct error *err)
{
    if (package_check_path(path, err) < 0 || package_check_room(package, path, size, err) < 0)
        return -1;
    if (package_data(package, path))
        return error_set(err, ERROR_INVALID, "%s: the package has two files of that name", path);
    package->files = package->files ? package->files : json_object();
    json_t *file =
        json_pack("{s:o, s:b}", "data", json_stringn_nocheck(data, size), "executable", executable);
    if (json_object_set_new(package->files, path, file) < 0)
        return error_no_memory(err);
    package->bytes += size;
    return 0;
}

const json_t *package_data(const struct package *package, const char *path)
{
    return json_object_get(json_object_get(package->files, path), "data");
}

static bool is_executable(const struct package *package, const char *path)
{
    return json_is_true(json_object_get(json_object_get(package->files, path), "executable"));
}

json_t *package_to_json(const struct package *package)
{
    cleanup_json json_t *files = json_array();
    const char *path;
    json_t *file;
    json_object_foreach (package->files, path, file) {
        const json_t *data = json_object_get(file, "data");
        json_t *item = json_pack("{s:s, s:o, s:b}", "path", path, "base64",
                                 base64_encode(json_string_value(data), json_string_length(data)),
                                 "executable", is_executable(package, path));
        if (json_array_append_new(files, item) < 0)
            return NULL;
    }
    return TAKE(files);
}

static int add_from_json(struct package *package, const json_t *file, struct error *err)
{
    const char *path;
    cleanup_json json_t *data = NULL;
    bool executable;
    if (file_from_json(file, &path, &data, &executable, err) < 0)
        return error_wrap(err, "%.255s", path ? path : "in \"files\"");
    return package_skips(path) ? 0
                               : package_add(package, path, json_string_value(data),
                                             json_string_length(data), executable, err);
}

int package_from_json(struct package *package, const json_t *files, struct error *err)
{
    for (size_t i = 0; i < json_array_size(files); i++)
        if (add_from_json(package, json_array_get(files, i), err) < 0)
            return -1;
    return 0;
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

json_t *package_paths(const struct package *package)
{
    cleanup_buf struct buf sorted = {0};
    const char *path;
    json_t *file;
    json_object_foreach (package->files, path, file)
        buf_append(&sorted, &path, sizeof path);
    buf_sort(&sorted, sizeof path, compare_paths);

    cleanup_json json_t *paths = json_array();
    for (size_t i = 0; i < BUF_COUNT(&sorted, const char *); i++)
        json_array_append_new(paths, json_string(BUF_ITEMS(&sorted, const char *)[i]));
    return json_array_size(paths) == json_object_size(package->files) ? TAKE(paths) : NULL;
}

static void digest_of(const char *data, size_t size, char hex[PACKAGE_DIGEST_SIZE])
{
    unsigned char bytes[SHA256_DIGEST_LENGTH];
    SHA256((const unsigned char *)data, size, bytes);
    hex_encode(hex, PACKAGE_DIGEST_SIZE, bytes);
}

static int check_folders(const struct package *package, const char *path, struct error *err)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        cleanup_free char *folder = strndup(path, (size_t)(slash - path));
        if (package_data(package, folder))
            return error_set(err, ERROR_INVALID, "%s: it is both a file and a folder", folder);
    }
    return 0;
}

int package_bundle(const struct package *package, struct buf *bundle,
                   char digest[PACKAGE_DIGEST_SIZE], struct error *err)
{
    cleanup_json json_t *paths = package_paths(package);
    if (!paths)
        return error_no_memory(err);
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *path = json_string_value(json_array_get(paths, i));
        const json_t *data = package_data(package, path);
        if (check_folders(package, path, err) < 0)
            return -1;
        digest_of(json_string_value(data), json_string_length(data), digest);
        buf_printf(bundle, "%s %zu %s %s\n", digest, json_string_length(data),
                   is_executable(package, path) ? "755" : "644", path);
    }
    digest_of(buf_text(bundle), bundle->length, digest);
    buf_puts(bundle, "\n");
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const json_t *data = package_data(package, json_string_value(json_array_get(paths, i)));
        buf_append(bundle, json_string_value(data), json_string_length(data));
    }
    return buf_check(bundle, err);
}
