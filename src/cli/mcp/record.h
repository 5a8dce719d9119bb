/* What each file was when it was last copied, either way. It is kept in the state folder, out of
 * the sandbox's reach. Losing any of it is safe: what then differs is a conflict. */
#pragma once

#include "base/json.h"

#define RECORD_NAME_SIZE sizeof "0123456789abcdef.json"

/* One state of a file. */
struct version {
    bool exists;
    char digest[65];
    int64_t size;
    bool executable;
};

struct version version_of(const struct buf *content, mode_t mode);
bool version_same_content(const struct version *one, const struct version *other);

/* The name of a file about what `identity` spells out. `suffix` has four letters. */
void record_name(const struct buf *identity, const char *suffix, char name[RECORD_NAME_SIZE]);

/* The caller owns the result, which is NULL only without memory. */
json_t *record_load(int dir, const char *name);
int record_save(int dir, const char *name, const json_t *record, struct error *err);

struct version record_get(const json_t *record, const char *path);
void record_set(json_t *record, const char *path, const struct version *version);
