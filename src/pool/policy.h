/* The pool's policy: eight bounds and the version under which they were published. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/json.h"

struct records;
struct settings;

struct pool_policy {
    int64_t version; /* 1, plus one for each accepted edit */
    uint32_t edited; /* bit i is set once an edit has named policy_fields[i] */

    int64_t warm_pool_min;
    int64_t pool_max_allocated;
    int64_t pool_target_idle;
    int64_t burst_idle_ttl_seconds;
    int64_t max_concurrent_creates;
    int64_t acquire_wait_seconds;
    int64_t acquire_queue_max;
    int64_t max_concurrent_per_member;
};

struct policy_field {
    const char *name;     /* in JSON */
    const char *variable; /* the setting that gives its range and its first value */
    size_t offset;
};

#define POLICY_FIELD_COUNT 8
extern const struct policy_field policy_fields[POLICY_FIELD_COUNT];

int64_t policy_get(const struct pool_policy *policy, const struct policy_field *field);

/* Makes the next version from an object with any of the fields. A "version" that is not the
 * current one is ERROR_CONFLICT; any other fault is ERROR_INVALID. */
int policy_edit(const struct pool_policy *current, const json_t *edit, struct pool_policy *next,
                struct error *err);

/* The version and the eight fields, or NULL without memory. */
json_t *policy_to_json(const struct pool_policy *policy);

/* The name of the document in the records that holds the edits. */
#define POLICY_DOCUMENT "pool_policy"

/* The policy to start with: the settings, overlaid with the saved edits. With NULL `records`
 * nothing is read or written. */
int policy_load(struct records *records, const struct settings *settings, struct pool_policy *out,
                struct error *err);
/* The same without a log line. `saved` gets the document, and stays empty if there is none. */
int policy_read(struct records *records, const struct settings *settings, struct pool_policy *out,
                struct buf *saved, struct error *err);
/* With `saved`, from policy_read, it is ERROR_CONFLICT if the document has changed since. */
int policy_save(struct records *records, const struct pool_policy *policy, const struct buf *saved,
                struct error *err);

/* The policy with the fields that no edit has named taken from the settings, or as it is if these
 * would contradict the others. */
struct pool_policy policy_rebase(const struct pool_policy *policy, const struct settings *settings);
