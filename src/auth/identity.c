/* Stored keys, and owners. */
#include "auth/identity.h"

#include <stdio.h>
#include <string.h>

#include "auth/key.h"
#include "base/clock.h"
#include "base/hex.h"
#include "base/util.h"

#define NAME_MAX_BYTES 64
#define TOOL_PATTERNS_MAX 100
#define TOOL_PATTERN_MAX_BYTES 200

void identity_owner(const char *account, const char *member, char owner[OWNER_SIZE])
{
    /* An account has no slash in it, so no two pairs give one text. */
    char text[NAME_MAX_BYTES + 1 + MEMBER_MAX_BYTES + 1];
    snprintf(text, sizeof text, "%s/%s", account, member);
    hex_encode(owner, OWNER_SIZE, chunk_ref_of(text, strlen(text)).digest);
}

int identity_find_key(struct records *records, const char *key, json_t **role, struct error *err)
{
    struct key_digest digest = key_digest(key);
    cleanup_json json_t *found = json_array();
    if (records && records_key_find(records, digest.bytes, sizeof digest.bytes, found, err) < 0)
        return -1;
    if (!json_array_size(found))
        return error_set(
            err, ERROR_UNAUTHORIZED,
            "unknown key; use one from `berth key create`, the service's SANDBOX_API_KEY, "
            "or the file `key` in its state folder");
    *role = json_incref(json_array_get(found, 0));
    return 0;
}

static int check_name(const char *field, const char *name, struct error *err)
{
    size_t length =
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._@-");
    if (length > strspn(name, ".") && length <= NAME_MAX_BYTES && !name[length])
        return 0;
    return error_set(err, ERROR_INVALID, "\"%s\" must be 1 to %d letters, digits or ._@-", field,
                     NAME_MAX_BYTES);
}

static int check_patterns(const json_t *tools, struct error *err)
{
    bool valid = json_array_size(tools) <= TOOL_PATTERNS_MAX;
    for (size_t i = 0; valid && i < json_array_size(tools); i++)
        valid = json_c_string(json_array_get(tools, i)) &&
                json_string_length(json_array_get(tools, i)) <= TOOL_PATTERN_MAX_BYTES;
    return valid
               ? 0
               : error_set(err, ERROR_INVALID, "\"tools\" is at most %d patterns of up to %d bytes",
                           TOOL_PATTERNS_MAX, TOOL_PATTERN_MAX_BYTES);
}

int identity_create_key(struct records *records, const json_t *request, json_t **created,
                        struct error *err)
{
    static const char *const fields[] = {"name", "account", "admin", "run", "tools", NULL};
    const char *name = "";
    bool admin = false;
    bool run = true;
    json_t *tools = NULL;
    if (json_only_fields(request, fields, err) < 0 ||
        json_field_string(request, "name", &name, err) < 0)
        return -1;
    const char *account = name;
    char key[KEY_SIZE];
    if (json_field_string(request, "account", &account, err) < 0 ||
        check_name("name", name, err) < 0 || check_name("account", account, err) < 0 ||
        json_field_bool(request, "admin", &admin, err) < 0 ||
        json_field_bool(request, "run", &run, err) < 0 ||
        json_field(request, "tools", JSON_ARRAY, &tools, err) < 0 ||
        check_patterns(tools, err) < 0 || key_generate(key, err) < 0)
        return -1;

    struct key_digest digest = key_digest(key);
    cleanup_json json_t *role =
        json_pack("{s:s, s:s, s:b, s:b, s:o, s:I, s:s}", "name", name, "account", account, "admin",
                  admin, "run", run, "tools", tools ? json_incref(tools) : json_array(),
                  "created_at", (json_int_t)clock_wall_ms(), "key", key);
    if (!role)
        return error_no_memory(err);
    if (records_key_insert(records, role, digest.bytes, sizeof digest.bytes, err) < 0)
        return -1;
    *created = TAKE(role);
    return 0;
}
