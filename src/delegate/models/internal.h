/* What model.c sets up for ask.c. */
#pragma once

#include "delegate/models/provider.h"
#include "http/client.h"

struct model {
    const struct model_provider *provider;
    struct dialect dialect; /* what each line starts with */
    const char *key;        /* or "" */
    struct buf url;
    struct buf address; /* the URL without its query, which may hold a secret */
    struct buf key_header;
    const char *headers[7];
    bool local; /* on this machine, where no proxy could reach it */
};

struct model_line {
    const struct model *model;
    struct http_client *client;
    struct dialect dialect;
    json_t *call_ids; /* the set of those given so far */
};
