/* Describing a file as an entry of wire/filesystem.h. */
#pragma once

#include "base/json.h"

/* The sandbox's /etc/passwd and /etc/group, read when first needed. Zero-initialise it. */
struct accounts {
    bool read;
    struct buf users, groups;
};

void accounts_free(struct accounts *accounts);
#define cleanup_accounts __attribute__((cleanup(accounts_free)))

/* A link is described as what it leads to, if that can be reached. The caller owns the result,
 * which is NULL on failure. */
json_t *entry_describe(struct accounts *accounts, const char *path, struct error *err);
