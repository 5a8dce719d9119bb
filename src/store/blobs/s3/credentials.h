/* The keys that requests are signed with, from the first of these that is set:
 *
 *   SANDBOX_OBJECT_STORE_ACCESS_KEY_ID        AWS_ACCESS_KEY_ID
 *   SANDBOX_OBJECT_STORE_CREDENTIALS_FILE     AWS_WEB_IDENTITY_TOKEN_FILE
 *                                             AWS_SHARED_CREDENTIALS_FILE
 *                                             AWS_CONTAINER_CREDENTIALS_FULL_URI
 *
 * The left column comes first. No address is ever tried on the chance that it gives keys. */
#pragma once

#include "base/settings.h"

struct s3_keys {
    struct buf id, secret, token;
    int64_t expires_at; /* in milliseconds since 1970, or 0 */
};

void s3_keys_free(struct s3_keys *keys);
#define cleanup_keys __attribute__((cleanup(s3_keys_free)))

struct s3_credentials;

int s3_credentials_open(const struct settings *settings, struct s3_credentials **out,
                        struct error *err);
/* Accepts NULL. */
void s3_credentials_close(struct s3_credentials *credentials);

/* The name of the variable that they come by. */
const char *s3_credentials_source(const struct s3_credentials *credentials);

/* Fills the zeroed *keys, after a renewal if one is due. Any thread may call. */
int s3_credentials_get(struct s3_credentials *credentials, struct s3_keys *keys, struct error *err);

/* The store has refused them. Returns whether the next may be others. */
bool s3_credentials_refused(struct s3_credentials *credentials);

/* sources.c. Each fills the zeroed *keys, from the value of its variable. */
typedef int s3_key_source(const struct settings *settings, const char *value, struct s3_keys *keys,
                          struct error *err);
s3_key_source s3_keys_of_settings, s3_keys_of_environment, s3_keys_of_file, s3_keys_of_web_identity,
    s3_keys_of_container;

/* An environment variable, or "". */
const char *s3_variable(const char *name);
