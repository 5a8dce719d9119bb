/* The routes that show and tune the pool. */
#include <malloc.h>

#include "pool/admin.h"
#include "server/api/api.h"

static int need_pool(const struct api *api, struct error *err)
{
    return sandboxes_need_native(api->sandboxes, "a pool to show or tune", err);
}

int api_pool_status(void *context, struct http_call *call, struct error *err)
{
    const struct api *api = context;
    cleanup_json json_t *status = NULL;
    return need_pool(api, err) < 0 || pool_status(api->pool, &status, err) < 0
               ? -1
               : http_reply_json(call, 200, status, err);
}

int api_get_policy(void *context, struct http_call *call, struct error *err)
{
    const struct api *api = context;
    cleanup_json json_t *policy = NULL;
    return need_pool(api, err) < 0 || pool_get_policy(api->pool, &policy, err) < 0
               ? -1
               : http_reply_json(call, 200, policy, err);
}

int api_put_policy(void *context, struct http_call *call, struct error *err)
{
    const struct api *api = context;
    cleanup_json json_t *edit = NULL;
    cleanup_json json_t *old = NULL;
    cleanup_json json_t *policy = NULL;
    if (need_pool(api, err) < 0 || http_body_json(call, &edit, err) < 0 ||
        pool_edit_policy(api->pool, edit, &old, &policy, err) < 0)
        return -1;
    http_audit(call, json_pack("{s:O*, s:O}", "old", old, "new", policy));
    return http_reply_json(call, 200, policy, err);
}

/* Resident memory hides a leak for long, as the allocator keeps what the last peak needed. */
static void append_heap_metric(struct buf *text)
{
    struct mallinfo2 heap = mallinfo2();
    buf_printf(text,
               "# HELP berth_heap_bytes Memory that the service has allocated and not freed.\n"
               "# TYPE berth_heap_bytes gauge\nberth_heap_bytes %zu\n",
               heap.uordblks + heap.hblkhd);
}

int api_metrics(void *context, struct http_call *call, struct error *err)
{
    const struct api *api = context;
    cleanup_buf struct buf text = {0};
    if (!api->pool)
        buf_printf(
            &text,
            "# HELP berth_provider_info The provider that runs sandboxes in place of a pool.\n"
            "# TYPE berth_provider_info gauge\nberth_provider_info{provider=\"%s\"} 1\n",
            api->settings->provider);
    else if (pool_metrics(api->pool, &text, err) < 0)
        return -1;
    sandboxes_egress_metrics(api->sandboxes, &text);
    append_heap_metric(&text);
    return http_reply(call, 200, "text/plain; version=0.0.4; charset=utf-8", &text, err);
}

int api_ready(void *context, struct http_call *call, struct error *err)
{
    const struct api *api = context;
    /* It needs no key, so it must not make us call another provider. */
    if (api->pool && pool_check_ready(api->pool, err) < 0)
        return -1;
    cleanup_json json_t *body = json_pack("{s:s}", "status", "ready");
    return http_reply_json(call, 200, body, err);
}
