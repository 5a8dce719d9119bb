/* GET /v1/admin/overview: in one reply, so that all of it comes from the same replica. */
#include "base/clock.h"
#include "base/util.h"
#include "pool/admin.h"
#include "pool/policy.h"
#include "server/admin/admin.h"
#include "server/admin/history.h"
#include "server/api/api.h"

static json_t *describe_policy(void)
{
    cleanup_json json_t *fields = json_array();
    for (size_t i = 0; i < POLICY_FIELD_COUNT; i++) {
        const struct setting *setting = settings_find(policy_fields[i].variable);
        json_t *field = json_pack("{s:s, s:I, s:I, s:s}", "name", policy_fields[i].name, "min",
                                  (json_int_t)setting->min, "max", (json_int_t)setting->max, "help",
                                  setting->help);
        if (json_array_append_new(fields, field) < 0)
            return NULL;
    }
    return TAKE(fields);
}

int admin_overview(void *context, struct http_call *call, struct error *err)
{
    const struct api *api = context;
    /* The rest of the page works without a pool, so that is no failure of this call. */
    cleanup_json json_t *pool = NULL;
    struct error why;
    bool has_pool = sandboxes_need_native(api->sandboxes, "a pool to show or tune", &why) >= 0 &&
                    pool_status(api->pool, &pool, &why) >= 0;
    const char *url = *api->settings->replica_url ? api->settings->replica_url : api->url;
    cleanup_json json_t *reply =
        json_pack("{s:s, s:I, s:o, s:O?, s:o, s:o, s:o}", "version", BERTH_VERSION, "now",
                  (json_int_t)clock_wall_ms(), "replica",
                  api->replicas && url ? json_ctext(url) : json_null(), "pool", pool, "pool_error",
                  has_pool ? json_null() : json_ctext(why.message), "policy_fields",
                  describe_policy(), "history", history_to_json(api->history));
    return reply ? http_reply_json(call, 200, reply, err) : error_no_memory(err);
}
