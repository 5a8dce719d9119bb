/* Reading a tar archive: one reader of libarchive's expands it, and feeds another that parses it.
 * The process stays in the C locale, where names come through as the bytes that they are. */
#include "cli/template/tar.h"

#include <stdio.h>
#include <string.h>

#include "base/hex.h"
#include "base/io.h"
#include "base/util.h"

EVP_MD_CTX *digest_begin(void)
{
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    if (hash && EVP_DigestInit_ex(hash, EVP_sha256(), NULL))
        return hash;
    EVP_MD_CTX_free(hash);
    return NULL;
}

void digest_end(EVP_MD_CTX *hash, char digest[DIGEST_SIZE])
{
    unsigned char bytes[EVP_MAX_MD_SIZE] = {0};
    EVP_DigestFinal_ex(hash, bytes, NULL);
    EVP_MD_CTX_free(hash);
    hex_encode(stpcpy(digest, DIGEST_PREFIX), DIGEST_DIGITS + 1, bytes);
}

static int refuse_size(struct error *err)
{
    return error_set(err, ERROR_TOO_LARGE, "it expands to more than SANDBOX_TEMPLATE_MAX_BYTES");
}

int tar_spend(int64_t *room, int64_t bytes, struct error *err)
{
    if (bytes < 0 || bytes > *room)
        return refuse_size(err);
    *room -= bytes;
    return 0;
}

static int failure(const struct tar *tar, struct error *err)
{
    if (tar->too_large)
        return refuse_size(err);
    const char *why = archive_error_string(tar->expander);
    if (!why && tar->entries)
        why = archive_error_string(tar->entries);
    return error_set(err, ERROR_INVALID, "it is damaged, cut short or not a tar archive (%s)",
                     why ? why : "it ends too soon");
}

static la_ssize_t read_packed(struct archive *archive, void *context, const void **data)
{
    struct tar *tar = context;
    ssize_t got = TEMP_FAILURE_RETRY(
        tar->length < 0 ? read(tar->fd, tar->packed, sizeof tar->packed)
                        : pread(tar->fd, tar->packed, MIN(sizeof tar->packed, (size_t)tar->length),
                                tar->offset));
    if (got < 0) {
        archive_set_error(archive, errno, "%s", strerror(errno));
    } else if (tar->length >= 0) {
        tar->offset += got;
        tar->length -= got;
    }
    *data = tar->packed;
    return got;
}

static la_ssize_t read_expanded(struct archive *archive, void *context, const void **data)
{
    (void)archive;
    struct tar *tar = context;
    la_ssize_t got = archive_read_data(tar->expander, tar->expanded, sizeof tar->expanded);
    tar->too_large = got > *tar->room;
    if (got < 0 || tar->too_large)
        return ARCHIVE_FATAL;
    *tar->room -= got;
    EVP_DigestUpdate(tar->hash, tar->expanded, (size_t)got);
    *data = tar->expanded;
    return got;
}

int tar_open(struct tar *tar, struct error *err)
{
    if (!(tar->expander = archive_read_new()) || !(tar->entries = archive_read_new()) ||
        !(tar->hash = digest_begin()))
        return error_no_memory(err);
    archive_read_support_filter_gzip(tar->expander);
    archive_read_support_filter_zstd(tar->expander);
    archive_read_support_filter_bzip2(tar->expander);
    archive_read_support_filter_xz(tar->expander);
    archive_read_support_format_raw(tar->expander);
    archive_read_support_format_empty(tar->expander);
    archive_read_support_format_tar(tar->entries);

    struct archive_entry *whole;
    int found = archive_read_open(tar->expander, tar, NULL, read_packed, NULL);
    if (found == ARCHIVE_OK)
        found = archive_read_next_header(tar->expander, &whole);
    if (found == ARCHIVE_EOF) {
        archive_read_free(TAKE(tar->entries));
        return 0;
    }
    if (found != ARCHIVE_OK)
        return failure(tar, err);
    /* Or "._x", as macOS names some files, would be taken for attributes of "x". */
    archive_read_set_format_option(tar->entries, "tar", "mac-ext", NULL);
    return archive_read_open(tar->entries, tar, NULL, read_expanded, NULL) == ARCHIVE_OK
               ? 0
               : failure(tar, err);
}

void tar_close(struct tar *tar)
{
    archive_read_free(TAKE(tar->entries));
    archive_read_free(TAKE(tar->expander));
    EVP_MD_CTX_free(TAKE(tar->hash));
}

int tar_next(struct tar *tar, struct archive_entry **entry, struct error *err)
{
    int result = tar->entries ? archive_read_next_header(tar->entries, entry) : ARCHIVE_EOF;
    if (result == ARCHIVE_EOF)
        return 0;
    /* The warning is that a name is not ASCII. */
    if ((result != ARCHIVE_OK && result != ARCHIVE_WARN) || !archive_entry_pathname(*entry))
        return failure(tar, err);
    return 1;
}

int tar_copy(struct tar *tar, int file, int64_t at, EVP_MD_CTX *hash, struct error *err)
{
    const void *data;
    size_t size;
    la_int64_t offset;
    int result;
    while ((result = archive_read_data_block(tar->entries, &data, &size, &offset)) == ARCHIVE_OK) {
        if (offset < 0 || offset > INT64_MAX - at || lseek(file, at + offset, SEEK_SET) < 0)
            return error_set(err, ERROR_INVALID, "its map of holes is damaged");
        if (io_write_all(file, data, size, err) < 0)
            return -1;
        if (hash)
            EVP_DigestUpdate(hash, data, size);
    }
    return result == ARCHIVE_EOF ? 0 : failure(tar, err);
}

int tar_finish(struct tar *tar, char digest[DIGEST_SIZE], struct error *err)
{
    const void *data;
    for (la_ssize_t got = tar->entries != NULL; got;)
        if ((got = read_expanded(NULL, tar, &data)) < 0)
            return failure(tar, err);
    digest_end(TAKE(tar->hash), digest);
    return 0;
}

int tar_clean_name(const char *name, struct buf *out, struct error *err)
{
    while (*name) {
        size_t length = strcspn(name, "/");
        if (length == 2 && strncmp(name, "..", 2) == 0)
            return error_set(err, ERROR_INVALID, "a name in an image may not hold \"..\"");
        if (length > 1 || (length && *name != '.')) {
            buf_puts(out, out->length ? "/" : "");
            buf_append(out, name, length);
        }
        name += length + (name[length] == '/');
    }
    return buf_check(out, err);
}
