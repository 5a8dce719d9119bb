/* API keys: making them, and recognising them without keeping them. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* "e2b_" and 40 hex digits, the form that older E2B SDKs insist on. */
#define KEY_SIZE (4 + 40 + 1)

struct key_digest {
    unsigned char bytes[32];
};

int key_generate(char key[KEY_SIZE], struct error *err);

/* Refuses a key that could not travel in a header. */
int key_check_form(const char *key, struct error *err);

struct key_digest key_digest(const char *key);
/* Takes the same time whatever the two are. */
bool key_digests_equal(const struct key_digest *one, const struct key_digest *other);
