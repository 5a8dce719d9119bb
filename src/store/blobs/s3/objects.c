/* Blobs as objects: PREFIX/DEPLOYMENT/XX/KEY, so that a copy of a folder of blobs is a store. */
#include <string.h>

#include "base/percent.h"
#include "base/timestamp.h"
#include "base/util.h"
#include "store/blobs/backend.h"
#include "store/blobs/s3/client.h"
#include "store/blobs/s3/reply.h"

/* What needs no escaping in a URL, a signature or XML. */
#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._"
#define REPLY_MAX_BYTES (8 * MIB)

struct bucket {
    struct s3_client *client;
    struct buf url;     /* of the deployment's folder, with a final slash */
    size_t root_length; /* of the part of it that names the bucket, with no final slash */
    bool named_by_host;
};

static const char *prefix_of(const struct bucket *bucket)
{
    return bucket->url.data + bucket->root_length + 1;
}

static int object_call(const struct blobs *blobs, const char *key, struct s3_call call,
                       struct error *err)
{
    const struct bucket *bucket = blobs->state;
    cleanup_buf struct buf url = {0};
    buf_printf(&url, "%s%.2s/%s", bucket->url.data, key, key);
    call.url = url.data;
    return buf_check(&url, err) < 0 ? -1 : s3_call(bucket->client, &call, err);
}

static int objects_put(struct blobs *blobs, const char *key, const void *data, size_t size,
                       struct error *err)
{
    const struct buf body = {.data = (char *)data, .length = size};
    struct s3_call call = {.method = "PUT", .body = &body, .limit = REPLY_MAX_BYTES};
    return object_call(blobs, key, call, err);
}

static int objects_get(struct blobs *blobs, const char *key, size_t limit, struct buf *out,
                       struct error *err)
{
    struct s3_call call = {.method = "GET", .limit = limit, .out = out};
    if (object_call(blobs, key, call, err) == 0)
        return 0;
    if (err->kind == ERROR_TOO_LARGE)
        return blobs_too_large(err, limit);
    return err->kind == ERROR_NOT_FOUND ? blobs_missing(err) : -1;
}

static int objects_remove(struct blobs *blobs, const char *key, struct error *err)
{
    struct s3_call call = {.method = "DELETE", .limit = REPLY_MAX_BYTES};
    return object_call(blobs, key, call, err) == 0 || err->kind == ERROR_NOT_FOUND ? 0 : -1;
}

static int not_a_listing(struct error *err)
{
    return error_set(err, ERROR_UNAVAILABLE,
                     "the object store did not answer with a bucket's listing; check that "
                     "SANDBOX_OBJECT_STORE_URL names a bucket");
}

static int fetch_page(const struct bucket *bucket, const char *token, int keys, struct buf *page,
                      struct error *err)
{
    cleanup_buf struct buf url = {0};
    buf_append(&url, bucket->url.data, bucket->root_length + bucket->named_by_host);
    buf_puts(&url, *token ? "?continuation-token=" : "?");
    percent_encode(&url, token, "");
    buf_printf(&url, "%slist-type=2&max-keys=%d&prefix=", *token ? "&" : "", keys);
    percent_encode(&url, prefix_of(bucket), "");
    struct s3_call call = {.method = "GET", .url = url.data, .limit = REPLY_MAX_BYTES, .out = page};
    if (buf_check(&url, err) < 0 || s3_call(bucket->client, &call, err) < 0)
        return err->kind == ERROR_NOT_FOUND ? not_a_listing(err) : -1;
    return strstr(buf_text(page), "</ListBucketResult>") ? 0 : not_a_listing(err);
}

static int read_entries(const char *prefix, char *page, struct buf *out, struct error *err)
{
    cleanup_buf struct buf name = {0};
    cleanup_buf struct buf time = {0};
    size_t skipped = strlen(prefix) + strlen("XX/");
    for (char *end; (end = strstr(page, "</Contents>")); page = end + 1) {
        *end = '\0';
        s3_xml_text(page, "Key", &name);
        s3_xml_text(page, "LastModified", &time);
        const char *ignored;
        int64_t written_at = timestamp_parse(buf_text(&time), &ignored);
        if (written_at < 0)
            return not_a_listing(err);
        if (name.length > skipped && strncmp(name.data, prefix, strlen(prefix)) == 0 &&
            name.data[skipped - 1] == '/' &&
            strncmp(name.data + strlen(prefix), name.data + skipped, 2) == 0)
            blobs_add_entry(out, name.data + skipped, written_at);
    }
    return buf_check(&name, err);
}

static int objects_list(struct blobs *blobs, int size, struct buf *cursor, struct buf *out,
                        struct error *err)
{
    const struct bucket *bucket = blobs->state;
    cleanup_buf struct buf page = {0};
    cleanup_buf struct buf text = {0};
    if (fetch_page(bucket, buf_text(cursor), size, &page, err) < 0)
        return -1;
    s3_xml_text(page.data, "IsTruncated", &text);
    bool more = strcmp(buf_text(&text), "true") == 0;
    s3_xml_text(page.data, "NextContinuationToken", &text);
    if (more && (!text.length || strcmp(text.data, buf_text(cursor)) == 0))
        return not_a_listing(err);
    buf_truncate(cursor, 0);
    buf_puts(cursor, buf_text(&text));
    return read_entries(prefix_of(bucket), page.data, out, err) < 0 ? -1 : more;
}

static bool is_made_of(const char *text, const char *allowed)
{
    return *text && !text[strspn(text, allowed)];
}

static int read_settings(const struct settings *settings, struct buf *url, struct error *err)
{
    const char *text = settings->object_store_url;
    const char *host = strncmp(text, "https://", 8) == 0  ? text + 8
                       : strncmp(text, "http://", 7) == 0 ? text + 7
                                                          : "";
    const char *path = host + strspn(host, PLAIN ":[]");
    /* The value is not quoted, since it may hold a password. */
    if (path == host || strstr(path, "//") ||
        (*path && (*path != '/' || !is_made_of(path, PLAIN "/"))))
        return error_set(err, ERROR_INVALID,
                         "SANDBOX_OBJECT_STORE_URL must be like "
                         "https://BUCKET.s3.REGION.amazonaws.com/PREFIX or "
                         "http://HOST:PORT/BUCKET/PREFIX, with no user or query, and a path of "
                         "letters, digits and -._/");
    if (!is_made_of(settings->object_store_region, PLAIN))
        return error_set(err, ERROR_INVALID,
                         "SANDBOX_OBJECT_STORE_REGION must be a name such as us-east-1");
    if (!is_made_of(settings->deployment_id, PLAIN) || is_made_of(settings->deployment_id, "."))
        return error_set(err, ERROR_INVALID,
                         "with an object store, SANDBOX_DEPLOYMENT_ID must be a name of letters, "
                         "digits and -._");
    buf_printf(url, "%s%s%s/", text, text[strlen(text) - 1] == '/' ? "" : "/",
               settings->deployment_id);
    return buf_check(url, err);
}

static int probe(struct bucket *bucket, const char *root_end, bool named_by_host, struct error *err)
{
    cleanup_buf struct buf page = {0};
    bucket->root_length = (size_t)(root_end - bucket->url.data);
    bucket->named_by_host = named_by_host;
    return fetch_page(bucket, "", 1, &page, err);
}

/* An address does not say whether its host or its path names the bucket, and only listings need to
 * know. So both are tried, the likelier first. */
static int find_bucket(struct bucket *bucket, struct error *err)
{
    const char *host_end = strchr(strstr(bucket->url.data, "//") + 2, '/');
    const char *first_end = strchr(host_end + 1, '/');
    if (!first_end[1]) /* the deployment's folder is all the path there is */
        return probe(bucket, host_end, true, err);
    bool by_host = memmem(bucket->url.data, (size_t)(host_end - bucket->url.data), ".s3.", 4);
    if (probe(bucket, by_host ? host_end : first_end, by_host, err) == 0)
        return 0;
    struct error ignored;
    return err->errnum == EAGAIN
               ? -1
               : probe(bucket, by_host ? first_end : host_end, !by_host, &ignored);
}

static int objects_open(struct blobs *blobs, struct error *err)
{
    struct bucket *bucket = blobs->state = calloc(1, sizeof *bucket);
    if (!bucket)
        return error_no_memory(err);
    if (read_settings(blobs->settings, &bucket->url, err) < 0 ||
        s3_client_open(blobs->settings, &bucket->client, err) < 0)
        return -1;
    return find_bucket(bucket, err);
}

static void objects_close(struct blobs *blobs)
{
    struct bucket *bucket = blobs->state;
    if (!bucket)
        return;
    s3_client_close(bucket->client);
    buf_free(&bucket->url);
    free(bucket);
}

const struct blob_backend blob_objects = {
    .name = "object_store",
    .overlap = BLOBS_OVERLAP_MAX,
    .open = objects_open,
    .close = objects_close,
    .put = objects_put,
    .get = objects_get,
    .remove = objects_remove,
    .list = objects_list,
};
