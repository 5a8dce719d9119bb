/* The files of an image archive. */
#include "cli/template/bundle.h"

#include <string.h>

#include "base/io.h"
#include "base/util.h"

#define MAX_MEMBERS 10000
#define MAX_LINKS 8
#define DOCUMENT_MAX_BYTES (4 * MIB)
#define BLOBS "blobs/sha256/"

int bundle_refuse(struct error *err)
{
    return error_set(
        err, ERROR_INVALID,
        "it is not an image archive, which has index.json or manifest.json and at most "
        "%d files; make one with `docker save` or `podman save`, not `export`",
        MAX_MEMBERS);
}

/* An old `docker save` stores a layer that it needs twice as a link such as ../ID/layer.tar. */
static json_t *describe_link(const char *name, struct archive_entry *entry)
{
    const char *target = archive_entry_hardlink(entry);
    size_t kept = 0;
    if (!target) {
        target = archive_entry_symlink(entry);
        kept = *target == '/' ? 0 : (size_t)(basename(name) - name);
    }
    for (; kept && strncmp(target, "../", 3) == 0; target += 3)
        for (kept--; kept && name[kept - 1] != '/';)
            kept--;
    struct error ignored;
    cleanup_buf struct buf path = {0};
    buf_append(&path, name, kept ? kept - 1 : 0);
    return tar_clean_name(target, &path, &ignored) < 0 ? json_null() : json_ctext(buf_text(&path));
}

static int copy_member(struct bundle *bundle, struct tar *tar, const char *name, int64_t size,
                       int64_t *end, json_t **member, struct error *err)
{
    char digest[DIGEST_SIZE];
    EVP_MD_CTX *hash = digest_begin();
    if (!hash)
        return error_no_memory(err);
    int result = tar_copy(tar, bundle->spool, *end, hash, err);
    digest_end(hash, digest);
    if (result < 0)
        return -1;
    if (strncmp(name, BLOBS, strlen(BLOBS)) == 0 &&
        strcmp(name + strlen(BLOBS), digest + strlen(DIGEST_PREFIX)) != 0)
        return error_set(err, ERROR_DAMAGED,
                         "%.100s has the digest %s: the archive is damaged; save it again", name,
                         digest);
    *member = json_pack("[I, I, s]", (json_int_t)*end, (json_int_t)size, digest);
    *end += size;
    return 0;
}

int bundle_read(struct bundle *bundle, const struct unpacking *job, struct error *err)
{
    int64_t stream_room = job->max_bytes;
    int64_t spool_room = job->max_bytes;
    int64_t end = 0;
    cleanup_tar struct tar tar = {.fd = job->input, .length = -1, .room = &stream_room};
    *bundle = (struct bundle){job->spool, json_object()};
    if (tar_open(&tar, err) < 0)
        return -1;

    struct archive_entry *entry;
    int more;
    for (int count = 0; (more = tar_next(&tar, &entry, err)) > 0; count++) {
        cleanup_buf struct buf name = {0};
        json_t *member = NULL;
        int64_t size = archive_entry_size(entry);
        if (count == MAX_MEMBERS)
            return bundle_refuse(err);
        if (tar_clean_name(archive_entry_pathname(entry), &name, err) < 0)
            return -1;
        if (archive_entry_hardlink(entry) || archive_entry_symlink(entry))
            member = describe_link(buf_text(&name), entry);
        else if (!S_ISREG(archive_entry_filetype(entry)) || basename(buf_text(&name))[0] == '.')
            continue; /* macOS's tar adds a "._" file for each */
        else if (tar_spend(&spool_room, size, err) < 0 ||
                 copy_member(bundle, &tar, buf_text(&name), size, &end, &member, err) < 0)
            return -1;
        if (json_object_set_new_nocheck(bundle->members, buf_text(&name), member) < 0)
            return error_no_memory(err);
    }
    /* To its end, or the writer of a pipe would die of SIGPIPE. */
    char digest[DIGEST_SIZE];
    return more < 0 ? -1 : tar_finish(&tar, digest, err);
}

void bundle_free(struct bundle *bundle)
{
    json_decref(TAKE(bundle->members));
}

static const json_t *look_up(const struct bundle *bundle, const char *name)
{
    const json_t *found = json_object_get(bundle->members, name);
    for (int links = 0; json_is_string(found) && links < MAX_LINKS; links++)
        found = json_object_get(bundle->members, json_string_value(found));
    return json_is_array(found) ? found : NULL;
}

int bundle_find(const struct bundle *bundle, const char *name, struct member *member,
                struct error *err)
{
    cleanup_buf struct buf path = {0};
    if (tar_clean_name(name, &path, err) < 0)
        return -1;
    const json_t *found = look_up(bundle, buf_text(&path));
    bool is_digest = strncmp(name, DIGEST_PREFIX, strlen(DIGEST_PREFIX)) == 0;
    if (!found && is_digest) {
        buf_truncate(&path, 0);
        buf_printf(&path, BLOBS "%s", name + strlen(DIGEST_PREFIX));
        found = look_up(bundle, buf_text(&path));
    }
    if (!found)
        return error_set(err, ERROR_NOT_FOUND, "the archive lacks %.200s", name);
    *member = (struct member){json_integer_value(json_array_get(found, 0)),
                              json_integer_value(json_array_get(found, 1)),
                              json_string_value(json_array_get(found, 2))};
    if (is_digest && strcmp(name, member->digest) != 0)
        return error_set(err, ERROR_DAMAGED, "%.100s has the digest %s: the archive is damaged",
                         name, member->digest);
    return 0;
}

int bundle_json(const struct bundle *bundle, const char *name, json_t **document, struct error *err)
{
    struct member member;
    if (bundle_find(bundle, name, &member, err) < 0)
        return -1;
    size_t size = (size_t)member.size;
    if (size > DOCUMENT_MAX_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "%.200s is larger than %zu MiB", name,
                         DOCUMENT_MAX_BYTES / MIB);
    cleanup_free char *text = malloc(size + 1);
    if (!text || pread(bundle->spool, text, size, member.offset) != member.size)
        return error_set(err, ERROR_INVALID, "%.200s cannot be read", name);
    json_error_t why;
    if (!(*document = json_loadb(text, size, JSON_ALLOW_NUL, &why)))
        return error_set(err, ERROR_INVALID, "%.200s is not JSON: %s", name, why.text);
    return 0;
}
