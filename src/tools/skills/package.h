/* A package: the files of a plugin, in memory. Nothing here runs any of them. */
#pragma once

#include "base/json.h"
#include "base/util.h"

#define PACKAGE_MAX_FILES 2000
#define PACKAGE_MAX_BYTES (20 * MIB)
#define PACKAGE_MAX_DEPTH 16
#define PACKAGE_PATH_MAX_BYTES 255

/* Zero-initialise it. */
struct package {
    json_t *files; /* {data, executable} by path, where data holds raw bytes */
    size_t bytes;
};

void package_free(struct package *package);
#define cleanup_package __attribute__((cleanup(package_free)))

/* Whether a path is in something that no package means to ship, such as .git. */
bool package_skips(const char *path);

/* Refuses a path that is not plain, relative and within the limits. */
int package_check_path(const char *path, struct error *err);
int package_check_room(const struct package *package, const char *path, size_t size,
                       struct error *err);

int package_add(struct package *package, const char *path, const char *data, size_t size,
                bool executable, struct error *err);

/* A file's bytes, as a string; or NULL. */
const json_t *package_data(const struct package *package, const char *path);

/* To and from the API's array of {path, text or base64, executable}. */
json_t *package_to_json(const struct package *package);
int package_from_json(struct package *package, const json_t *files, struct error *err);

/* An array of the paths in byte order, for the caller to own; NULL without memory. */
json_t *package_paths(const struct package *package);

#define PACKAGE_DIGEST_SIZE 65

/* Appends the form that is stored, and that stage.py unpacks: an index with a line "SHA256 SIZE
 * MODE PATH" for each file, an empty line, and the files' bytes. The digest is the index's SHA-256.
 */
int package_bundle(const struct package *package, struct buf *bundle,
                   char digest[PACKAGE_DIGEST_SIZE], struct error *err);

/* Validates it as an Agent Plugin, a bare skill, or a folder of skills; the last takes `name`,
 * which may be NULL. The caller owns both results.
 *
 * *summary is {name, version, description, files, bytes, skills, skipped, notices}; a skill is as
 * in skill_file.h, with its `folder` and `scripts`. *instructions has each skill's text by its
 * name. */
int package_describe(const struct package *package, const char *name, json_t **summary,
                     json_t **instructions, struct error *err);
