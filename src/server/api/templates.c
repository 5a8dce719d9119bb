/* GET /v1/templates */
#include "server/api/api.h"

int api_list_templates(void *context, struct http_call *call, struct error *err)
{
    const struct api *api = context;
    cleanup_json json_t *reply = NULL;
    if (sandboxes_need_native(api->sandboxes, "templates", err) < 0 ||
        pool_describe_templates(api->pool, NULL, &reply, err) < 0)
        return -1;
    return http_reply_json(call, 200, reply, err);
}
