/* Who is calling: a key's account and role, and the member on whose behalf it calls. */
#pragma once

#include "store/records.h"

#define MEMBER_MAX_BYTES 128

/* The account of SANDBOX_API_KEY, the generated key and commands on this machine. */
#define DEFAULT_ACCOUNT "default"

/* The owner of sessions and chunks. It names no key, so that keys can be rotated, and is a hash, so
 * that what is stored under it names nobody. `member` may be "". */
void identity_owner(const char *account, const char *member, char owner[OWNER_SIZE]);

/* Finds the role {account, admin, run, tools} of a stored key. The caller owns *role. */
int identity_find_key(struct records *records, const char *key, json_t **role, struct error *err);

/* Stores a new key with the role in `request`. *created has the role and, this once, the key. */
int identity_create_key(struct records *records, const json_t *request, json_t **created,
                        struct error *err);
