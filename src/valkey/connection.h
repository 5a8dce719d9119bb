/* What the files of the client share: the address, and one connection to it. */
#pragma once

#include "base/buf.h"
#include "valkey/valkey.h"

struct valkey_address {
    bool tls;
    struct buf user, password, host;
    int port;
    int database;
};

/* Call valkey_address_free whatever the result. */
int valkey_address_parse(const char *url, struct valkey_address *address, struct error *err);
void valkey_address_free(struct valkey_address *address);

const struct valkey_address *valkey_address_of(const struct valkey *valkey);

/* Connects, logs in and selects the database. */
int valkey_connect(const struct valkey_address *address, redisContext **out, struct error *err);

/* Returns the reply, which may be an error, or NULL if the connection is of no more use. */
redisReply *valkey_exchange(redisContext *connection, const struct valkey_word *words, size_t count,
                            struct error *err);
