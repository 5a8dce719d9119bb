/* The pool of connections, and commands on them. */
#include <openssl/sha.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/hex.h"
#include "base/util.h"
#include "valkey/connection.h"

struct valkey {
    struct valkey_address address;
    pthread_mutex_t mutex;
    pthread_cond_t returned;
    redisContext *idle[VALKEY_CONNECTIONS_MAX];
    size_t idle_count;
    size_t busy_count;
};

static int check_tls(const struct valkey_address *address, struct error *err)
{
#ifdef HAVE_HIREDIS_SSL
    const bool available = true;
#else
    const bool available = false;
#endif
    if (available || !address->tls)
        return 0;
    return error_set(err, ERROR_INVALID,
                     "SANDBOX_REDIS_URL asks for TLS, but this Berth was built without "
                     "hiredis_ssl; build it with hiredis 1.0 or later, or use redis://");
}

int valkey_open(const char *url, struct valkey **out, struct error *err)
{
    struct valkey *valkey = calloc(1, sizeof *valkey);
    if (!valkey)
        return error_no_memory(err);
    pthread_mutex_init(&valkey->mutex, NULL);
    clock_cond_init(&valkey->returned);
    if (valkey_address_parse(url, &valkey->address, err) < 0 ||
        check_tls(&valkey->address, err) < 0) {
        valkey_close(valkey);
        return -1;
    }
    *out = valkey;
    return 0;
}

static void drop_idle(struct valkey *valkey)
{
    while (valkey->idle_count > 0)
        redisFree(valkey->idle[--valkey->idle_count]);
}

void valkey_close(struct valkey *valkey)
{
    if (!valkey)
        return;
    drop_idle(valkey);
    valkey_address_free(&valkey->address);
    pthread_cond_destroy(&valkey->returned);
    pthread_mutex_destroy(&valkey->mutex);
    free(valkey);
}

const struct valkey_address *valkey_address_of(const struct valkey *valkey)
{
    return &valkey->address;
}

int valkey_database(const struct valkey *valkey)
{
    return valkey->address.database;
}

void valkey_reply_free(redisReply **reply)
{
    if (*reply)
        freeReplyObject(TAKE(*reply));
}

/* Takes a place, and with it an idle connection if there is one that the server has not closed. */
static int borrow(struct valkey *valkey, redisContext **out, struct error *err)
{
    int64_t deadline = clock_now_ms() + VALKEY_TIMEOUT_MS;
    SCOPED_LOCK(&valkey->mutex);
    while (valkey->busy_count == VALKEY_CONNECTIONS_MAX) {
        if (!clock_cond_wait(&valkey->returned, &valkey->mutex, deadline))
            return error_set(err, ERROR_UNAVAILABLE, "all %d connections are busy",
                             VALKEY_CONNECTIONS_MAX);
    }
    valkey->busy_count++;
    while (!*out && valkey->idle_count > 0) {
        *out = valkey->idle[--valkey->idle_count];
        if (poll(&(struct pollfd){.fd = (*out)->fd, .events = POLLRDHUP}, 1, 0) != 0)
            redisFree(TAKE(*out));
    }
    return 0;
}

/* What broke one connection, such as a failover, has most likely broken the idle ones too. */
static void give_back(struct valkey *valkey, redisContext *connection, bool sound)
{
    SCOPED_LOCK(&valkey->mutex);
    valkey->busy_count--;
    if (connection)
        valkey->idle[valkey->idle_count++] = connection;
    if (!sound)
        drop_idle(valkey);
    pthread_cond_signal(&valkey->returned);
}

static bool is_error(const redisReply *reply, const char *code)
{
    return reply && reply->type == REDIS_REPLY_ERROR &&
           strncmp(reply->str, code, strlen(code)) == 0;
}

static redisReply *send_command(struct valkey *valkey, const struct valkey_word *words,
                                size_t count, struct error *err)
{
    redisContext *connection = NULL;
    if (borrow(valkey, &connection, err) < 0)
        return NULL;
    redisReply *reply = NULL;
    if (connection || valkey_connect(&valkey->address, &connection, err) == 0)
        reply = valkey_exchange(connection, words, count, err);
    /* A primary that has been demoted keeps its connections, while its name moves on. */
    give_back(valkey, connection, reply && !is_error(reply, "READONLY"));
    return reply;
}

/* Takes `reply`. */
static int conclude(const struct valkey *valkey, redisReply *reply, redisReply **out,
                    struct error *err)
{
    cleanup_reply redisReply *owned = reply;
    if (is_error(owned, "")) {
        error_format(err, ERROR_UNAVAILABLE, "%s", owned->str);
    } else if (owned) {
        if (out)
            *out = TAKE(owned);
        return 0;
    }
    err->kind = ERROR_UNAVAILABLE;
    return error_wrap(err, "Valkey at %s:%d", buf_text(&valkey->address.host),
                      valkey->address.port);
}

int valkey_call(struct valkey *valkey, const struct valkey_word *words, size_t count,
                redisReply **out, struct error *err)
{
    return conclude(valkey, send_command(valkey, words, count, err), out, err);
}

struct valkey_script valkey_script_of(const char *source, size_t length)
{
    struct valkey_script script = {.source = source, .length = length};
    unsigned char digest[SHA_DIGEST_LENGTH];
    SHA1((const unsigned char *)source, length, digest);
    hex_encode(script.sha, sizeof script.sha, digest);
    return script;
}

int valkey_eval(struct valkey *valkey, const struct valkey_script *script,
                const struct valkey_word *words, size_t count, redisReply **out, struct error *err)
{
    cleanup_free struct valkey_word *command = calloc(count + 2, sizeof *command);
    if (!command)
        return error_no_memory(err);
    command[0] = valkey_text("EVALSHA");
    command[1] = valkey_text(script->sha);
    memcpy(command + 2, words, count * sizeof *words);
    redisReply *reply = send_command(valkey, command, count + 2, err);
    if (is_error(reply, "NOSCRIPT")) {
        valkey_reply_free(&reply);
        command[0] = valkey_text("EVAL");
        command[1] = (struct valkey_word){script->source, script->length};
        reply = send_command(valkey, command, count + 2, err);
    }
    return conclude(valkey, reply, out, err);
}
