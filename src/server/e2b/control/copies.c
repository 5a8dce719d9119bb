/* The routes of forks and snapshots. What E2B calls a snapshot is a seed. */
#include <string.h>

#include "base/random.h"
#include "base/util.h"
#include "server/e2b/control/control.h"

#define NAME_MAX_BYTES 128
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/:"

struct forks {
    const struct e2b *e2b;
    const struct http_call *call;
    json_t *results;
};

static void add_fork(void *context, const struct rental_record *fork, const struct error *failure)
{
    struct forks *forks = context;
    json_array_append_new(
        forks->results,
        fork ? json_pack("{s:o}", "sandbox", view_access(forks->e2b, forks->call, fork))
             : json_pack("{s:{s:i, s:o}}", "error", "code", (int)http_status_of(failure), "message",
                         json_ctext(failure->message)));
}

int control_fork(void *context, struct http_call *call, struct error *err)
{
    const struct e2b *e2b = context;
    struct caller caller = api_caller(call);
    cleanup_json json_t *body = NULL;
    cleanup_json json_t *results = json_array();
    int64_t seconds = DEFAULT_TIMEOUT_SECONDS;
    int64_t count = 1;
    if (order_read_body(call, "timeout,count", &body, err) < 0 ||
        order_read_timeout(e2b->settings, body, &seconds, err) < 0 ||
        json_field_integer(body, "count", 1, RENTAL_FORKS_MAX, &count, err) < 0 ||
        rental_fork(e2b->rentals, http_param(call, "id"), count, seconds, &caller, add_fork,
                    &(struct forks){e2b, call, results}, err) < 0)
        return -1;
    return http_reply_json(call, 201, results, err);
}

static json_t *view_snapshot(const char *name)
{
    return json_pack("{s:s, s:[s]}", "snapshotID", name, "names", name);
}

static int choose_name(const struct e2b *e2b, const json_t *body, struct buf *out,
                       struct error *err)
{
    char made[SANDBOX_ID_SIZE];
    const char *name = "";
    if (json_field_string(body, "name", &name, err) < 0 || random_hex(made, sizeof made, err) < 0)
        return -1;
    if (strlen(name) > NAME_MAX_BYTES || name[strspn(name, NAME_CHARACTERS)])
        return error_set(
            err, ERROR_INVALID,
            "a snapshot's name has at most %d letters, digits and characters of \"._-/:\"",
            NAME_MAX_BYTES);
    const char *template;
    int taken = template_resolve(e2b, name, &template, err);
    if (taken)
        return taken < 0 ? -1
                         : error_set(err, ERROR_INVALID, "\"%s\" is the name of a template", name);
    snapshot_qualify(*name ? name : made, out);
    return buf_check(out, err);
}

int control_snapshot(void *context, struct http_call *call, struct error *err)
{
    const struct e2b *e2b = context;
    cleanup_json json_t *body = NULL;
    cleanup_buf struct buf name = {0};
    bool memory = true;
    if (order_read_body(call, "name,memory", &body, err) < 0 ||
        choose_name(e2b, body, &name, err) < 0 ||
        json_field_bool(body, "memory", &memory, err) < 0 ||
        rental_make_seed(e2b->rentals, control_owner(call), http_param(call, "id"), name.data,
                         memory, err) < 0)
        return -1;
    cleanup_json json_t *reply = view_snapshot(name.data);
    return http_reply_json(call, 201, reply, err);
}

int control_list_snapshots(void *context, struct http_call *call, struct error *err)
{
    const struct e2b *e2b = context;
    cleanup_buf struct buf name = {0};
    if (*api_query_text(call, "name"))
        snapshot_qualify(api_query_text(call, "name"), &name);
    int64_t limit = PAGE_MAX;
    if (api_query_number(call, "limit", 10, 1, PAGE_MAX, &limit, err) < 0)
        return -1;
    struct seed_filter filter = {api_query_text(call, "nextToken"),
                                 api_query_text(call, "sandboxID"), buf_text(&name), limit + 1};
    cleanup_json json_t *names = json_array();
    if (records_seed_list(e2b->api->records, control_owner(call), &filter, names, err) < 0)
        return -1;

    cleanup_json json_t *reply = json_array();
    const char *last = NULL;
    for (size_t i = 0; i < MIN(json_array_size(names), (size_t)limit); i++)
        json_array_append_new(reply,
                              view_snapshot(last = json_string_value(json_array_get(names, i))));
    if (http_reply_json(call, 200, reply, err) < 0)
        return -1;
    if (json_array_size(names) > (size_t)limit)
        http_reply_header(call, "X-Next-Token", last);
    return 0;
}

int control_delete_snapshot(void *context, struct http_call *call, struct error *err)
{
    const struct e2b *e2b = context;
    cleanup_buf struct buf name = {0};
    snapshot_qualify(http_param(call, "name"), &name);
    if (buf_check(&name, err) < 0 ||
        rentals_delete_seed(e2b->rentals, control_owner(call), name.data, err) < 0)
        return -1;
    return http_reply_empty(call, 204, err);
}
