/* Blobs in Valkey: berth-blobs:DEPLOYMENT:KEY is a hash of the `data`, and `at`, when it came. */
#include "valkey/valkey.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/embed.h"
#include "base/percent.h"
#include "base/util.h"
#include "store/blobs/backend.h"

/* The server does nothing else while it copies one. */
#define BLOB_MAX_BYTES (64 * MIB)

extern const struct embedded_file blob_scripts[];

struct keyspace {
    struct valkey *valkey;
    struct buf prefix;
    struct valkey_script list;
};

static int failed(struct error *err)
{
    return error_wrap(err, "the blobs (SANDBOX_WORKSPACE_BACKEND=redis)");
}

static int malformed(struct error *err)
{
    error_format(err, ERROR_UNAVAILABLE, "the server's reply is malformed");
    return failed(err);
}

/* The second word is filled in here, with the blob's name. */
static int call(const struct blobs *blobs, const char *key, struct valkey_word *words, size_t count,
                redisReply **reply, struct error *err)
{
    const struct keyspace *space = blobs->state;
    cleanup_buf struct buf name = {0};
    buf_printf(&name, "%s%s", space->prefix.data, key);
    if (buf_check(&name, err) < 0)
        return -1;
    words[1] = valkey_text(name.data);
    return valkey_call(space->valkey, words, count, reply, err) < 0 ? failed(err) : 0;
}

static int check_eviction(const struct keyspace *space, struct error *err)
{
    cleanup_reply redisReply *info = NULL;
    const struct valkey_word words[] = {valkey_text("INFO"), valkey_text("memory")};
    struct error ignored; /* An account need not be allowed to ask. */
    if (valkey_call(space->valkey, words, ARRAY_SIZE(words), &info, &ignored) == 0 && info->str &&
        strstr(info->str, "maxmemory_policy:allkeys"))
        return error_set(
            err, ERROR_INVALID,
            "the server at SANDBOX_REDIS_URL would drop blobs when it is full; set its "
            "maxmemory-policy to noeviction");
    return 0;
}

static int keyspace_open(struct blobs *blobs, struct error *err)
{
    if (!*blobs->settings->redis_url)
        return error_set(err, ERROR_INVALID,
                         "SANDBOX_WORKSPACE_BACKEND=redis needs SANDBOX_REDIS_URL");
    struct keyspace *space = blobs->state = calloc(1, sizeof *space);
    if (!space)
        return error_no_memory(err);
    buf_puts(&space->prefix, "berth-blobs:");
    percent_encode(&space->prefix, blobs->settings->deployment_id, "");
    buf_puts(&space->prefix, ":");
    space->list = valkey_script_of(blob_scripts->data, blob_scripts->size);
    const struct valkey_word ping = valkey_text("PING");
    if (buf_check(&space->prefix, err) < 0 ||
        valkey_open(blobs->settings->redis_url, &space->valkey, err) < 0 ||
        valkey_call(space->valkey, &ping, 1, NULL, err) < 0)
        return failed(err);
    return check_eviction(space, err);
}

static void keyspace_close(struct blobs *blobs)
{
    struct keyspace *space = blobs->state;
    if (!space)
        return;
    valkey_close(space->valkey);
    buf_free(&space->prefix);
    free(space);
}

static int keyspace_put(struct blobs *blobs, const char *key, const void *data, size_t size,
                        struct error *err)
{
    if (size > BLOB_MAX_BYTES)
        return error_set(err, ERROR_TOO_LARGE,
                         "with SANDBOX_WORKSPACE_BACKEND=redis a blob may have at most %zu MiB",
                         BLOB_MAX_BYTES / MIB);
    char now[24];
    snprintf(now, sizeof now, "%" PRId64, clock_wall_ms());
    struct valkey_word words[] = {valkey_text("HSET"), {0},
                                  valkey_text("at"),   valkey_text(now),
                                  valkey_text("data"), {size ? data : "", size}};
    return call(blobs, key, words, ARRAY_SIZE(words), NULL, err);
}

static int keyspace_get(struct blobs *blobs, const char *key, size_t limit, struct buf *out,
                        struct error *err)
{
    cleanup_reply redisReply *reply = NULL;
    struct valkey_word words[] = {valkey_text("HGET"), {0}, valkey_text("data")};
    if (call(blobs, key, words, ARRAY_SIZE(words), &reply, err) < 0)
        return -1;
    if (reply->type != REDIS_REPLY_STRING)
        return reply->type == REDIS_REPLY_NIL ? blobs_missing(err) : malformed(err);
    if (reply->len > limit)
        return blobs_too_large(err, limit);
    buf_append(out, reply->str, reply->len);
    return buf_check(out, err);
}

static int keyspace_remove(struct blobs *blobs, const char *key, struct error *err)
{
    struct valkey_word words[] = {valkey_text("UNLINK"), {0}};
    return call(blobs, key, words, ARRAY_SIZE(words), NULL, err);
}

static int keyspace_list(struct blobs *blobs, int size, struct buf *cursor, struct buf *out,
                         struct error *err)
{
    const struct keyspace *space = blobs->state;
    cleanup_buf struct buf pattern = {0};
    cleanup_reply redisReply *reply = NULL;
    char count[16];
    snprintf(count, sizeof count, "%d", size);
    buf_printf(&pattern, "%s*", space->prefix.data);
    const struct valkey_word words[] = {valkey_text("0"),
                                        valkey_text(cursor->length ? cursor->data : "0"),
                                        valkey_text(buf_text(&pattern)), valkey_text(count)};
    if (buf_check(&pattern, err) < 0 ||
        valkey_eval(space->valkey, &space->list, words, ARRAY_SIZE(words), &reply, err) < 0)
        return failed(err);
    if (reply->type != REDIS_REPLY_ARRAY || reply->elements % 2 != 1 || !reply->element[0]->str)
        return malformed(err);
    for (size_t i = 1; i < reply->elements; i += 2) {
        const redisReply *name = reply->element[i], *at = reply->element[i + 1];
        if (name->len < space->prefix.length || !at->str)
            return malformed(err);
        blobs_add_entry(out, name->str + space->prefix.length, strtoll(at->str, NULL, 10));
    }
    buf_truncate(cursor, 0);
    buf_puts(cursor, reply->element[0]->str);
    return strcmp(reply->element[0]->str, "0") != 0;
}

const struct blob_backend blob_valkey = {
    .name = "redis",
    .overlap = VALKEY_CONNECTIONS_MAX / 4,
    .open = keyspace_open,
    .close = keyspace_close,
    .put = keyspace_put,
    .get = keyspace_get,
    .remove = keyspace_remove,
    .list = keyspace_list,
};
