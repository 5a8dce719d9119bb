/* Listing sandboxes: the filters, and the pages. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/percent.h"
#include "base/timestamp.h"
#include "base/util.h"
#include "server/e2b/control/control.h"

/* Of the older route, which has no pages. */
#define UNPAGED_MAX 4000

struct listing {
    const struct e2b *e2b;
    bool running, paused;
    const char *template; /* or NULL */
    json_t *metadata;
    int64_t started_after;
    int64_t limit;

    json_t *found;
    struct rental_cursor last;
    bool more;
};

/* Within the query's value, the SDKs encode each side of a pair twice more. A client that does so
 * only once is understood too, unless its text looks like an escape. */
static json_t *decode_side(const char *text, size_t length, struct error *err)
{
    cleanup_buf struct buf spaced = {0};
    cleanup_buf struct buf once = {0};
    cleanup_buf struct buf twice = {0};
    struct error ignored;
    for (size_t i = 0; i < length; i++)
        buf_append(&spaced, text[i] == '+' ? " " : &text[i], 1);
    if (percent_decode(&once, buf_text(&spaced), length, err) < 0)
        return NULL;
    const struct buf *text_of =
        percent_decode(&twice, buf_text(&once), once.length, &ignored) < 0 ? &once : &twice;
    json_t *decoded = json_text(buf_text(text_of), text_of->length);
    if (!decoded)
        error_format(err, ERROR_INTERNAL, "out of memory");
    return decoded;
}

static int read_metadata(const char *text, json_t *pairs, struct error *err)
{
    while (text && *text) {
        size_t length = strcspn(text, "&");
        const char *equals = memchr(text, '=', length);
        if (!equals)
            return error_set(err, ERROR_INVALID, "\"metadata\" must be NAME=VALUE&NAME=VALUE");
        cleanup_json json_t *name = decode_side(text, (size_t)(equals - text), err);
        json_t *value =
            name ? decode_side(equals + 1, length - (size_t)(equals + 1 - text), err) : NULL;
        if (!value)
            return error_wrap(err, "\"metadata\"");
        json_object_set_new(pairs, json_string_value(name), value);
        text += length + (text[length] == '&');
    }
    return 0;
}

static int read_states(const char *text, struct listing *listing, struct error *err)
{
    listing->running = listing->paused = !text || !*text;
    while (text && *text) {
        size_t length = strcspn(text, ",");
        if (length == strlen("running") && strncmp(text, "running", length) == 0)
            listing->running = true;
        else if (length == strlen("paused") && strncmp(text, "paused", length) == 0)
            listing->paused = true;
        else
            return error_set(err, ERROR_INVALID, "\"state\" must be running, paused or both");
        text += length + (text[length] == ',');
    }
    return 0;
}

static int read_time(const char *text, int64_t *wall_ms, struct error *err)
{
    *wall_ms = timestamp_parse(text, NULL);
    if (*wall_ms == TIMESTAMP_INVALID)
        return error_set(err, ERROR_INVALID,
                         "\"startedAfter\" must be a time such as 2030-01-31T12:00:00Z");
    return 0;
}

static int read_cursor(const char *text, struct rental_cursor *cursor, struct error *err)
{
    char *end;
    cursor->started_at = strtoll(text, &end, 10);
    if (*end != '-' || strlen(end + 1) != sizeof cursor->id - 1)
        return error_set(err, ERROR_INVALID, "\"nextToken\" must be an X-Next-Token of this route");
    memcpy(cursor->id, end + 1, sizeof cursor->id);
    return 0;
}

static bool matches(const struct listing *listing, const struct rental_record *rental)
{
    const char *name;
    json_t *value;
    json_object_foreach (listing->metadata, name, value)
        if (!json_equal(value, json_object_get(json_object_get(rental->terms, "metadata"), name)))
            return false;
    return (rental->paused ? listing->paused : listing->running) &&
           rental->started_at >= listing->started_after &&
           (!listing->template ||
            strcmp(listing->template, json_get_text(rental->terms, "template")) == 0);
}

static bool visit(void *context, const struct rental_record *rental)
{
    struct listing *listing = context;
    if (!matches(listing, rental))
        return true;
    listing->more = json_array_size(listing->found) == (size_t)listing->limit;
    if (listing->more)
        return false;
    json_array_append_new(listing->found, view_listed(listing->e2b, rental));
    listing->last.started_at = rental->started_at;
    memcpy(listing->last.id, rental->id, sizeof listing->last.id);
    return true;
}

static int list(const struct e2b *e2b, struct http_call *call, const char *states, int64_t most,
                struct error *err)
{
    cleanup_json json_t *metadata = json_object();
    cleanup_json json_t *found = json_array();
    struct listing listing = {.e2b = e2b,
                              .template = http_query(call, "template"),
                              .metadata = metadata,
                              .limit = most,
                              .found = found};
    const char *order = http_query(call, "order");
    const char *after = http_query(call, "startedAfter");
    const char *token = http_query(call, "nextToken");
    bool ascending = order && strcmp(order, "asc") == 0;
    struct rental_cursor cursor = {.started_at = ascending ? 0 : INT64_MAX};
    if (order && !ascending && strcmp(order, "desc") != 0)
        return error_set(err, ERROR_INVALID, "\"order\" must be asc or desc");
    if (read_states(states, &listing, err) < 0 ||
        read_metadata(http_query(call, "metadata"), metadata, err) < 0 ||
        api_query_number(call, "limit", 10, 1, most, &listing.limit, err) < 0 ||
        (after && read_time(after, &listing.started_after, err) < 0) ||
        (token && *token && read_cursor(token, &cursor, err) < 0) ||
        rentals_list(e2b->rentals, control_owner(call), ascending, cursor, visit, &listing, err) <
            0 ||
        http_reply_json(call, 200, found, err) < 0)
        return -1;

    char next[64];
    snprintf(next, sizeof next, "%" PRId64 "-%s", listing.last.started_at, listing.last.id);
    if (listing.more)
        http_reply_header(call, "X-Next-Token", next);
    return 0;
}

int control_list(void *context, struct http_call *call, struct error *err)
{
    return list(context, call, http_query(call, "state"), PAGE_MAX, err);
}

int control_list_running(void *context, struct http_call *call, struct error *err)
{
    return list(context, call, "running", UNPAGED_MAX, err);
}
