/* The policy's fields, their validation, and the document that keeps edits across restarts. */
#include "pool/policy.h"

#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "base/settings.h"
#include "base/util.h"
#include "store/records.h"

#define SAVED_FORMAT 1

/* Edits count up from a stored version, which must leave them room. */
#define VERSION_MAX (INT64_MAX / 2)

#define FIELD(name, variable) #name, variable, offsetof(struct pool_policy, name)

const struct policy_field policy_fields[POLICY_FIELD_COUNT] = {
    {FIELD(warm_pool_min, "SANDBOX_WARM_POOL_MIN")},
    {FIELD(pool_max_allocated, "SANDBOX_POOL_MAX_ALLOCATED")},
    {FIELD(pool_target_idle, "SANDBOX_POOL_TARGET_IDLE")},
    {FIELD(burst_idle_ttl_seconds, "SANDBOX_BURST_IDLE_TTL_SECONDS")},
    {FIELD(max_concurrent_creates, "SANDBOX_MAX_CONCURRENT_CREATES")},
    {FIELD(acquire_wait_seconds, "SANDBOX_ACQUIRE_WAIT_SECONDS")},
    {FIELD(acquire_queue_max, "SANDBOX_ACQUIRE_QUEUE_MAX")},
    {FIELD(max_concurrent_per_member, "SANDBOX_MAX_CONCURRENT_PER_MEMBER")},
};

static int64_t value_at(const void *record, size_t offset)
{
    int64_t value;
    memcpy(&value, (const char *)record + offset, sizeof value);
    return value;
}

int64_t policy_get(const struct pool_policy *policy, const struct policy_field *field)
{
    return value_at(policy, field->offset);
}

static void set_field(struct pool_policy *policy, const struct policy_field *field, int64_t value)
{
    memcpy((char *)policy + field->offset, &value, sizeof value);
}

/* Version 1, not yet checked. */
static struct pool_policy policy_from_settings(const struct settings *settings)
{
    struct pool_policy policy = {.version = 1};
    for (size_t i = 0; i < POLICY_FIELD_COUNT; i++) {
        const struct setting *setting = settings_find(policy_fields[i].variable);
        set_field(&policy, &policy_fields[i], value_at(settings, setting->offset));
    }
    return policy;
}

static int check_under_ceiling(const struct pool_policy *policy, const char *label, int64_t value,
                               struct error *err)
{
    if (value <= policy->pool_max_allocated)
        return 0;
    return error_set(err, ERROR_INVALID,
                     "%s is %" PRId64 ", above the ceiling of %" PRId64 " set by "
                     "pool_max_allocated (SANDBOX_POOL_MAX_ALLOCATED); lower it to %" PRId64
                     " or raise the ceiling",
                     label, value, policy->pool_max_allocated, policy->pool_max_allocated);
}

/* The create bound and the member cap may exceed the ceiling: they then merely never bind. */
static int policy_check(const struct pool_policy *policy, struct error *err)
{
    if (check_under_ceiling(policy, "warm_pool_min (SANDBOX_WARM_POOL_MIN)", policy->warm_pool_min,
                            err) < 0)
        return -1;
    return check_under_ceiling(policy, "pool_target_idle (SANDBOX_POOL_TARGET_IDLE)",
                               policy->pool_target_idle, err);
}

static int overlay(struct pool_policy *policy, const json_t *object, struct error *err)
{
    const char *known[POLICY_FIELD_COUNT + 2] = {"version"};
    for (size_t i = 0; i < POLICY_FIELD_COUNT; i++)
        known[i + 1] = policy_fields[i].name;
    if (json_only_fields(object, known, err) < 0)
        return -1;

    for (size_t i = 0; i < POLICY_FIELD_COUNT; i++) {
        const struct policy_field *field = &policy_fields[i];
        const struct setting *range = settings_find(field->variable);
        int64_t value = 0;
        int found = json_field_integer(object, field->name, range->min, range->max, &value, err);
        if (found < 0)
            return -1;
        if (found) {
            set_field(policy, field, value);
            policy->edited |= 1U << i;
        }
    }
    return 0;
}

int policy_edit(const struct pool_policy *current, const json_t *edit, struct pool_policy *next,
                struct error *err)
{
    if (!json_is_object(edit))
        return error_set(err, ERROR_INVALID, "a policy edit must be a JSON object");

    int64_t version = current->version;
    if (json_field_integer(edit, "version", 0, VERSION_MAX, &version, err) < 0)
        return -1;
    if (version != current->version)
        return error_set(err, ERROR_CONFLICT,
                         "the policy is at version %" PRId64 ", not %" PRId64
                         "; read it again and repeat the edit",
                         current->version, version);

    struct pool_policy edited = *current;
    if (overlay(&edited, edit, err) < 0 || policy_check(&edited, err) < 0)
        return -1;
    edited.version++;
    *next = edited;
    return 0;
}

static json_t *fields_to_json(const struct pool_policy *policy, uint32_t wanted)
{
    cleanup_json json_t *object = json_pack("{sI}", "version", (json_int_t)policy->version);
    for (size_t i = 0; i < POLICY_FIELD_COUNT; i++) {
        const struct policy_field *field = &policy_fields[i];
        if ((wanted & (1U << i)) &&
            json_object_set_new(object, field->name, json_integer(policy_get(policy, field))) < 0)
            return NULL;
    }
    return TAKE(object);
}

json_t *policy_to_json(const struct pool_policy *policy)
{
    return fields_to_json(policy, UINT32_MAX);
}

int policy_save(struct records *records, const struct pool_policy *policy, const struct buf *saved,
                struct error *err)
{
    if (!records)
        return 0;
    cleanup_json json_t *file = json_pack("{siso}", "format", SAVED_FORMAT, "edits",
                                          fields_to_json(policy, policy->edited));
    cleanup_buf struct buf text = {0};
    json_append(&text, file);

    int put = buf_check(&text, err);
    if (put == 0 && saved)
        put = records_document_swap(records, POLICY_DOCUMENT, saved->length ? saved->data : NULL,
                                    text.data, err);
    else if (put == 0)
        put = records_document_put(records, POLICY_DOCUMENT, text.data, err) < 0 ? -1 : 1;
    if (put < 0)
        return error_wrap(err, "the policy is unchanged, because it could not be saved");
    return put ? 0
               : error_set(err, ERROR_CONFLICT,
                           "another edit came first; read the policy again and repeat this one");
}

struct pool_policy policy_rebase(const struct pool_policy *policy, const struct settings *settings)
{
    const struct pool_policy configured = policy_from_settings(settings);
    struct pool_policy rebased = *policy;
    for (size_t i = 0; i < POLICY_FIELD_COUNT; i++) {
        if (!(policy->edited & (1U << i)))
            set_field(&rebased, &policy_fields[i], policy_get(&configured, &policy_fields[i]));
    }
    struct error ignored;
    return policy_check(&rebased, &ignored) < 0 ? *policy : rebased;
}

static int overlay_saved(struct pool_policy *policy, const struct buf *text, struct error *err)
{
    cleanup_json json_t *file = NULL;
    int64_t format = 0;
    if (json_parse_object(buf_text(text), text->length, &file, err) < 0 ||
        json_field_integer(file, "format", 1, INT64_MAX, &format, err) < 0)
        return -1;
    if (format > SAVED_FORMAT)
        return error_set(err, ERROR_INVALID,
                         "it has format %" PRId64 ", from a newer Berth; this one reads format %d",
                         format, SAVED_FORMAT);

    json_t *edits = NULL;
    if (json_field(file, "edits", JSON_OBJECT, &edits, err) < 0)
        return -1;
    if (format == 0 || !edits)
        return error_set(err, ERROR_INVALID, "it lacks \"format\" or \"edits\"");
    if (json_field_integer(edits, "version", 1, VERSION_MAX, &policy->version, err) < 0 ||
        overlay(policy, edits, err) < 0)
        return -1;
    return policy_check(policy, err);
}

static void log_overrides(const struct pool_policy *configured, const struct pool_policy *policy)
{
    for (size_t i = 0; i < POLICY_FIELD_COUNT; i++) {
        const struct policy_field *field = &policy_fields[i];
        if (policy_get(policy, field) != policy_get(configured, field))
            log_info("%s was edited to %" PRId64 ", which overrides %s=%" PRId64, field->name,
                     policy_get(policy, field), field->variable, policy_get(configured, field));
    }
}

int policy_read(struct records *records, const struct settings *settings, struct pool_policy *out,
                struct buf *saved, struct error *err)
{
    *out = policy_from_settings(settings);
    int found = records ? records_document_get(records, POLICY_DOCUMENT, saved, err) : 0;
    if (found <= 0)
        return found < 0 ? -1 : policy_check(out, err);
    if (overlay_saved(out, saved, err) < 0)
        return error_wrap(err, "cannot use the saved edits of the pool's policy");
    return 0;
}

int policy_load(struct records *records, const struct settings *settings, struct pool_policy *out,
                struct error *err)
{
    const struct pool_policy configured = policy_from_settings(settings);
    cleanup_buf struct buf saved = {0};
    if (policy_read(records, settings, out, &saved, err) < 0)
        return -1;
    log_overrides(&configured, out);
    return 0;
}
