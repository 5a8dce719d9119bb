/* What a server was given, and might say back: in an error, in its list or in a result. Masking
 * catches a server that is careless, not one that means to tell. */
#pragma once

#include "base/json.h"

enum secrecy {
    /* Long, and named like a credential. Only these are masked in data, which a masked "production"
     * would spoil. */
    SECRET_SURELY,
    SECRET_PERHAPS,
};

/* `secrets` is an object, from each text to its secrecy. `name` is of the variable, header or
 * option that holds the value. */
void secrets_add(json_t *secrets, const char *name, const char *value);
/* Adds the password and the query's values, if the text is a URL. */
void secrets_add_url(json_t *secrets, const char *text);

bool secrets_name_is_telling(const char *name);

/* Overwrites those of that secrecy or a surer one with asterisks, or a number with nines. */
void secrets_mask(const json_t *secrets, enum secrecy secrecy, struct buf *text);
/* The same for a CallToolResult, which is data unless it has isError. */
void secrets_mask_result(const json_t *secrets, struct buf *result);
