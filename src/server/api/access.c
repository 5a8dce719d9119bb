/* What every route needs first: who is calling, whether they may, and their arguments. */
#include <inttypes.h>
#include <string.h>

#include "auth/identity.h"
#include "server/api/api.h"
#include "template/template.h"

static int find_role(const struct api *api, const char *key, json_t **role, struct error *err)
{
    if (!key)
        return error_set(err, ERROR_UNAUTHORIZED, "send the header \"Authorization: Bearer KEY\"");
    struct key_digest given = key_digest(key);
    if (!key_digests_equal(&given, &api->admin_key) && !key_digests_equal(&given, &api->local_key))
        return identity_find_key(api->records, key, role, err);
    /* No stored key can have these names. */
    const char *name = key_digests_equal(&given, &api->local_key) ? "(local)" : "(first)";
    *role = json_pack("{s:s, s:s, s:b, s:b, s:[s]}", "name", name, "account", DEFAULT_ACCOUNT,
                      "admin", true, "run", true, "tools", "*");
    return *role ? 0 : error_no_memory(err);
}

int api_authorize_key(const struct api *api, const struct http_call *call, const char *key,
                      enum http_access access, json_t **identity, struct error *err)
{
    if (find_role(api, key, identity, err) < 0)
        return -1;
    const char *needed = access == HTTP_ADMIN ? "admin" : "run";
    if (access != HTTP_KEY && !json_is_true(json_object_get(*identity, needed)))
        return error_set(err, ERROR_FORBIDDEN, "this key's role lacks \"%s\"; see `berth key`",
                         needed);

    const char *member = http_header(call, "Berth-Member");
    if (member && strlen(member) > MEMBER_MAX_BYTES)
        return error_set(err, ERROR_INVALID, "Berth-Member is longer than %d bytes",
                         MEMBER_MAX_BYTES);
    char owner[OWNER_SIZE];
    identity_owner(json_get_text(*identity, "account"), member ? member : "", owner);
    json_t *fields = json_pack("{s:s, s:b}", "owner", owner, "names_member", member && *member);
    return json_object_update_new(*identity, fields) < 0 ? error_no_memory(err) : 0;
}

/* Asking for the default is the same as not asking. */
static int check_template(const struct api *api, const char **name, struct error *err)
{
    if (*name && (!**name || strcmp(*name, TEMPLATE_DEFAULT) == 0))
        *name = NULL;
    if (*name && (template_check_name(*name, err) < 0 ||
                  sandboxes_need_native(api->sandboxes, "templates", err) < 0))
        return -1;
    return 0;
}

int api_field_template(const struct api *api, const json_t *body, struct caller *caller,
                       struct error *err)
{
    if (json_field_string(body, "template", &caller->template, err) < 0)
        return -1;
    return check_template(api, &caller->template, err);
}

int api_authorize(void *context, const struct http_call *call, enum http_access access,
                  json_t **identity, struct error *err)
{
    const char *template = http_query(call, "template");
    template = template ? template : http_header(call, "Berth-Template");
    if (api_authorize_key(context, call, http_bearer(call), access, identity, err) < 0 ||
        check_template(context, &template, err) < 0)
        return -1;
    if (template && json_object_set_new(*identity, "template", json_string(template)) < 0)
        return error_no_memory(err);
    return 0;
}

void api_session_subject(const struct http_call *call, const char *name, struct buf *subject)
{
    struct error ignored; /* The handler says so. */
    if (session_check_name(name, &ignored) == 0)
        buf_puts(subject, session_subject(json_get_text(http_identity(call), "owner"), name).text);
}

struct caller api_caller(struct http_call *call)
{
    const json_t *identity = http_identity(call);
    return (struct caller){.owner = json_get_text(identity, "owner"),
                           .names_member = json_is_true(json_object_get(identity, "names_member")),
                           .template = json_string_value(json_object_get(identity, "template")),
                           .cancel_fd = http_client_fd(call)};
}

int api_need_records(const struct api *api, struct error *err)
{
    return api->records ? 0 : error_set(err, ERROR_UNAVAILABLE, "this service has no state folder");
}

int api_body(const struct api *api, struct http_call *call, const char *const fields[],
             json_t **body, struct error *err)
{
    if (api_need_records(api, err) < 0 || http_body_json(call, body, err) < 0)
        return -1;
    return json_only_fields(*body, fields, err);
}

const char *api_query_text(const struct http_call *call, const char *name)
{
    const char *text = http_query(call, name);
    return text ? text : "";
}

int api_query_number(const struct http_call *call, const char *name, int base, int64_t min,
                     int64_t max, int64_t *value, struct error *err)
{
    const char *text = http_query(call, name);
    char *end;
    int64_t number = text ? strtoll(text, &end, base) : *value;
    if (text && (end == text || *end || number < min || number > max))
        return base == 8 ? error_set(err, ERROR_INVALID, "\"%s\" must be octal, up to %" PRIo64,
                                     name, max)
                         : error_set(err, ERROR_INVALID,
                                     "\"%s\" must be a number from %" PRId64 " to %" PRId64, name,
                                     min, max);
    *value = number;
    return 0;
}
