/* The record of copies, as JSON: {percent-encoded path: {sha256, size, executable}}. */
#include "cli/mcp/record.h"

#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/hex.h"
#include "base/io.h"
#include "base/log.h"
#include "base/percent.h"
#include "base/util.h"
#include "wire/chunk.h"

#define RECORD_MAX_FILES 100000
#define RECORD_MAX_BYTES (64 * MIB)

struct version version_of(const struct buf *content, mode_t mode)
{
    struct version version = {
        .exists = true, .size = (int64_t)content->length, .executable = mode & S_IXUSR};
    struct chunk_ref ref = chunk_ref_of(buf_text(content), content->length);
    hex_encode(version.digest, sizeof version.digest, ref.digest);
    return version;
}

bool version_same_content(const struct version *one, const struct version *other)
{
    return *one->digest && strcmp(one->digest, other->digest) == 0;
}

void record_name(const struct buf *identity, const char *suffix, char name[RECORD_NAME_SIZE])
{
    snprintf(name, RECORD_NAME_SIZE, "%.16s.%.4s", version_of(identity, 0).digest, suffix);
}

json_t *record_load(int dir, const char *name)
{
    struct error err;
    cleanup_buf struct buf text = {0};
    json_t *record = NULL;
    if (io_read_file(dir, name, RECORD_MAX_BYTES, &text, &err) == 0 &&
        json_parse_object(text.data, text.length, &record, &err) == 0)
        return record;
    if (err.errnum != ENOENT)
        log_warn("the record of earlier copies, %s, starts afresh: %s", name, err.message);
    return json_object();
}

int record_save(int dir, const char *name, const json_t *record, struct error *err)
{
    cleanup_buf struct buf text = {0};
    json_append(&text, record);
    if (buf_check(&text, err) < 0)
        return -1;
    /* Another window may be saving it too, through a draft of the same name. */
    TEMP_FAILURE_RETRY(flock(dir, LOCK_EX));
    int result = io_replace_file(dir, name, text.data, text.length, 0600, err);
    flock(dir, LOCK_UN);
    return result;
}

struct version record_get(const json_t *record, const char *path)
{
    cleanup_buf struct buf key = {0};
    percent_encode(&key, path, "/");
    const json_t *entry = json_object_get(record, buf_text(&key));
    struct version version = {.exists = entry != NULL,
                              .size = json_get_integer(entry, "size"),
                              .executable = json_is_true(json_object_get(entry, "executable"))};
    snprintf(version.digest, sizeof version.digest, "%s", json_get_text(entry, "sha256"));
    return version;
}

void record_set(json_t *record, const char *path, const struct version *version)
{
    cleanup_buf struct buf key = {0};
    percent_encode(&key, path, "/");
    /* An object keeps its order, so the first is the one that was seen longest ago. */
    json_object_del(record, buf_text(&key));
    if (json_object_size(record) >= RECORD_MAX_FILES)
        json_object_del(record, json_object_iter_key(json_object_iter(record)));
    json_object_set_new(record, buf_text(&key),
                        json_pack("{s:s, s:I, s:b}", "sha256", version->digest, "size",
                                  (json_int_t)version->size, "executable", version->executable));
}
