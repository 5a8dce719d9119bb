/* The routes of keys. */
#include "auth/identity.h"
#include "base/log.h"
#include "server/api/api.h"

int api_list_keys(void *context, struct http_call *call, struct error *err)
{
    const struct api *api = context;
    cleanup_json json_t *reply = json_pack("{s:[]}", "keys");
    if (api_need_records(api, err) < 0 ||
        records_key_find(api->records, NULL, 0, json_object_get(reply, "keys"), err) < 0)
        return -1;
    return http_reply_json(call, 200, reply, err);
}

int api_create_key(void *context, struct http_call *call, struct error *err)
{
    const struct api *api = context;
    cleanup_json json_t *body = NULL;
    cleanup_json json_t *created = NULL;
    if (api_need_records(api, err) < 0 || http_body_json(call, &body, err) < 0)
        return -1;
    http_audit(call, json_pack("{s:o}", "target", log_text(json_get_text(body, "name"))));
    if (identity_create_key(api->records, body, &created, err) < 0)
        return -1;
    json_t *role = json_copy(created);
    json_object_del(role, "key");
    http_audit(call, json_pack("{s:o}", "new", role));
    return http_reply_json(call, 201, created, err);
}

int api_revoke_key(void *context, struct http_call *call, struct error *err)
{
    const struct api *api = context;
    if (api_need_records(api, err) < 0 ||
        records_key_delete(api->records, http_param(call, "name"), err) < 0)
        return -1;
    cleanup_json json_t *reply = json_pack("{s:b}", "deleted", true);
    return http_reply_json(call, 200, reply, err);
}
