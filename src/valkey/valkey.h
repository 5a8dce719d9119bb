/* A client of Valkey or Redis. Any thread may call: each command takes a connection from a pool,
 * and a broken one is replaced at its next use. No message holds the password. The process must
 * ignore SIGPIPE. */
#pragma once

#include <hiredis/hiredis.h>
#include <stdint.h>
#include <string.h>

#include "base/error.h"

#define VALKEY_TIMEOUT_MS 3000 /* to connect, to get a connection, and for each read or write */
#define VALKEY_CONNECTIONS_MAX 16

struct valkey;

/* `url` is redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], or rediss:// for TLS, which checks the
 * host against the system's certificates or SSL_CERT_FILE. A bad one is ERROR_INVALID. It does not
 * connect, so the server need not be up. */
int valkey_open(const char *url, struct valkey **out, struct error *err);
/* Accepts NULL. */
void valkey_close(struct valkey *valkey);

struct valkey_word {
    const void *data;
    size_t length;
};

static inline struct valkey_word valkey_text(const char *text)
{
    return (struct valkey_word){text, strlen(text)};
}

void valkey_reply_free(redisReply **reply);
#define cleanup_reply __attribute__((cleanup(valkey_reply_free)))

/* Sends one command, and never repeats it. The caller owns *out; `out` may be NULL. Every failure
 * is ERROR_UNAVAILABLE, a reply that is an error too, and the command may have run all the same. */
int valkey_call(struct valkey *valkey, const struct valkey_word *words, size_t count,
                redisReply **out, struct error *err);

struct valkey_script {
    const char *source; /* borrowed */
    size_t length;
    char sha[41];
};

struct valkey_script valkey_script_of(const char *source, size_t length);

/* The same for a Lua script, which is sent only if the server lacks it. `words` are the number of
 * keys, the keys, and the arguments. */
int valkey_eval(struct valkey *valkey, const struct valkey_script *script,
                const struct valkey_word *words, size_t count, redisReply **out, struct error *err);

/* Channels are common to a server's databases, so a channel's name may need this. */
int valkey_database(const struct valkey *valkey);

struct valkey_subscription;

/* Calls `on_message` on a thread of its own for each message on the channel. It also calls it, with
 * NULL, whenever the subscription begins or breaks, since messages may have been missed. */
int valkey_subscribe(struct valkey *valkey, const char *channel,
                     void (*on_message)(void *context, const char *message), void *context,
                     struct valkey_subscription **out, struct error *err);
/* Waits for a running `on_message`. Call it before valkey_close. Accepts NULL. */
void valkey_unsubscribe(struct valkey_subscription *subscription);
