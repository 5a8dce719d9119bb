/* The routes of one sandbox's life. */
#include <string.h>

#include "base/base64.h"
#include "base/util.h"
#include "server/e2b/control/control.h"

#define REQUEST_KEY_MAX 255

static int read_request_key(const struct http_call *call, const json_t *body, json_t *terms,
                            const char **key, struct error *err)
{
    const char *given = http_header(call, "Idempotency-Key");
    *key = given ? given : "";
    if (!**key)
        return 0;
    if (strlen(*key) > REQUEST_KEY_MAX)
        return error_set(err, ERROR_INVALID, "Idempotency-Key is longer than %d bytes",
                         REQUEST_KEY_MAX);
    cleanup_free char *text = json_dumps(body, JSON_COMPACT | JSON_SORT_KEYS);
    struct key_digest digest = key_digest(text ? text : "");
    return !text || json_object_set_new(terms, "request", base64_encode(&digest, sizeof digest)) < 0
               ? error_no_memory(err)
               : 0;
}

int control_create(void *context, struct http_call *call, struct error *err)
{
    const struct e2b *e2b = context;
    struct caller caller = api_caller(call);
    cleanup_json json_t *body = NULL;
    cleanup_json json_t *terms = json_pack("{s:b}", "names_member", caller.names_member);
    struct rental_order order = {.terms = terms, .seconds = DEFAULT_TIMEOUT_SECONDS};
    if (http_body_json(call, &body, err) < 0 ||
        order_read(e2b->settings, body, terms, &order.seconds, err) < 0 ||
        read_request_key(call, body, terms, &order.request_key, err) < 0)
        return -1;

    const char *template = json_get_text(terms, "template");
    cleanup_buf struct buf seed = {0};
    int known = template_resolve(e2b, template, &caller.template, err);
    if (known < 0)
        return -1;
    if (!known) {
        snapshot_qualify(template, &seed);
        order.seed = buf_text(&seed);
    }
    cleanup_rental_record struct rental_record rental = {0};
    if (rental_create(e2b->rentals, &order, &caller, &rental, err) < 0)
        return order.seed && err->kind == ERROR_NOT_FOUND
                   ? template_refuse(e2b->settings, template, err)
                   : -1;
    cleanup_json json_t *reply = view_access(e2b, call, &rental);
    return http_reply_json(call, 201, reply, err);
}

int control_connect(void *context, struct http_call *call, struct error *err)
{
    const struct e2b *e2b = context;
    struct caller caller = api_caller(call);
    cleanup_json json_t *body = NULL;
    int64_t seconds = DEFAULT_TIMEOUT_SECONDS;
    bool memory = true;
    if (order_read_body(call, "timeout,memory", &body, err) < 0 ||
        order_read_timeout(e2b->settings, body, &seconds, err) < 0 ||
        json_field_bool(body, "memory", &memory, err) < 0)
        return -1;

    cleanup_rental_record struct rental_record rental = {0};
    cleanup_json json_t *notices = json_array();
    int resumed = rental_connect(e2b->rentals, http_param(call, "id"), seconds, memory, &caller,
                                 &rental, notices, err);
    if (resumed < 0)
        return -1;
    cleanup_json json_t *reply = view_access(e2b, call, &rental);
    json_object_set(reply, "notices", notices);
    return http_reply_json(call, resumed ? 201 : 200, reply, err);
}

int control_describe(void *context, struct http_call *call, struct error *err)
{
    const struct e2b *e2b = context;
    cleanup_rental_record struct rental_record rental = {0};
    if (rental_look(e2b->rentals, control_owner(call), http_param(call, "id"), &rental, err) < 0)
        return -1;
    cleanup_json json_t *reply = view_detail(e2b, call, &rental);
    return http_reply_json(call, 200, reply, err);
}

int control_kill(void *context, struct http_call *call, struct error *err)
{
    const struct e2b *e2b = context;
    if (rental_kill(e2b->rentals, control_owner(call), http_param(call, "id"), err) < 0)
        return -1;
    return http_reply_empty(call, 204, err);
}

int control_set_timeout(void *context, struct http_call *call, struct error *err)
{
    const struct e2b *e2b = context;
    cleanup_json json_t *body = NULL;
    int64_t seconds = -1;
    if (order_read_body(call, "timeout", &body, err) < 0 ||
        order_read_timeout(e2b->settings, body, &seconds, err) < 0)
        return -1;
    if (seconds < 0)
        return error_set(err, ERROR_INVALID, "\"timeout\" is missing");
    if (rental_set_timeout(e2b->rentals, control_owner(call), http_param(call, "id"), seconds,
                           err) < 0)
        return -1;
    return http_reply_empty(call, 204, err);
}

int control_pause(void *context, struct http_call *call, struct error *err)
{
    const struct e2b *e2b = context;
    cleanup_json json_t *body = NULL;
    bool memory = true;
    if (order_read_body(call, "memory", &body, err) < 0 ||
        json_field_bool(body, "memory", &memory, err) < 0 ||
        rental_pause(e2b->rentals, control_owner(call), http_param(call, "id"), memory, err) < 0)
        return -1;
    return http_reply_empty(call, 204, err);
}

int control_set_network(void *context, struct http_call *call, struct error *err)
{
    const struct e2b *e2b = context;
    cleanup_json json_t *body = NULL;
    cleanup_json json_t *changes = json_object();
    if (order_read_body(call, "allowOut,denyOut,rules,egressProxy,allow_internet_access", &body,
                        err) < 0 ||
        order_read_egress(e2b->settings, body, body, changes, err) < 0 ||
        rental_amend(e2b->rentals, control_owner(call), http_param(call, "id"), changes, err) < 0)
        return -1;
    return http_reply_empty(call, 204, err);
}

int control_metrics(void *context, struct http_call *call, struct error *err)
{
    const struct e2b *e2b = context;
    int64_t start = 0;
    int64_t end = INT64_MAX;
    cleanup_buf struct buf samples = {0};
    if (api_query_number(call, "start", 10, 0, INT64_MAX, &start, err) < 0 ||
        api_query_number(call, "end", 10, 0, INT64_MAX, &end, err) < 0 ||
        rental_usage(e2b->rentals, control_owner(call), http_param(call, "id"), &samples, err) < 0)
        return -1;
    cleanup_json json_t *reply = json_array();
    for (size_t i = 0; i < BUF_COUNT(&samples, struct usage_sample); i++) {
        const struct usage_sample *sample = &BUF_ITEMS(&samples, struct usage_sample)[i];
        if (sample->at / 1000 >= start && sample->at / 1000 <= end)
            json_array_append_new(reply, view_sample(e2b, sample));
    }
    return http_reply_json(call, 200, reply, err);
}
