/* Requests to the provider. */
#include "sandbox/e2b/call.h"

#include <string.h>

#include "base/clock.h"
#include "base/util.h"
#include "http/url.h"

#define MAX_ATTEMPTS 5
#define FIRST_BACKOFF_MS INT64_C(100)
#define LONGEST_RETRY_AFTER_SECONDS 10
#define WAIT_STEP_MS 50
#define REFUSAL_MAX_BYTES (16 * KIB)
#define RPC_REPLY_MAX_BYTES (32 * MIB)
#define MAX_HEADERS 12

#define USER_AUTHORIZATION "Basic dXNlcjo=" /* "user:" */

struct attempt {
    struct remote_call *call;
    int64_t deadline_ms;
    int64_t last_heard_ms;
    int64_t retry_after;
    size_t received;
    struct buf refusal;
    bool ended_early;
    bool ours; /* the error is not about the connection */
};

static void attempt_free(struct attempt *attempt)
{
    buf_free(&attempt->refusal);
}

static bool succeeded(const struct remote_call *call)
{
    return call->status / 100 == 2;
}

/* Turns the result of one of the call's own functions into one for the HTTP client. */
static int heard(struct attempt *attempt, int result)
{
    attempt->ended_early = result > 0;
    attempt->ours = result < 0;
    return result ? -1 : 0;
}

static int on_head(void *context, int status, const char *head, struct error *err)
{
    struct attempt *attempt = context;
    struct remote_call *call = attempt->call;
    if (call->status) /* Trailers. */
        return 0;
    call->status = status;
    attempt->retry_after = http_head_number(head, "Retry-After", 10);
    return heard(attempt,
                 succeeded(call) && call->on_head ? call->on_head(call->context, head, err) : 0);
}

static int on_data(void *context, const char *data, size_t length, struct error *err)
{
    struct attempt *attempt = context;
    const struct remote_call *call = attempt->call;
    int result = 0;
    attempt->received += length;
    if (!succeeded(call)) {
        buf_append(&attempt->refusal, data, length);
        result = attempt->received > REFUSAL_MAX_BYTES;
    } else if (call->on_data) {
        result = call->on_data(call->context, data, length, err);
    } else if (attempt->received > (call->reply_limit ? call->reply_limit : MIB)) {
        result = remote_malformed(err, "a larger reply than it may");
    } else if (call->reply) {
        buf_append(call->reply, data, length);
    }
    /* Afterwards, since the time that our own reader takes is not the provider's silence. */
    attempt->last_heard_ms = clock_now_ms();
    return heard(attempt, result);
}

static ssize_t on_room(void *context, char *data, size_t size, struct error *err)
{
    struct attempt *attempt = context;
    const struct http_upload *upload = attempt->call->upload;
    ssize_t got = upload->read(upload->context, data, size, err);
    attempt->last_heard_ms = clock_now_ms();
    attempt->ours = got < 0;
    return got;
}

static int on_wait(void *context, struct error *err)
{
    struct attempt *attempt = context;
    const struct remote_call *call = attempt->call;
    int64_t now = clock_now_ms();
    if (call->sandbox && call->sandbox->lost)
        return heard(attempt, error_set(err, ERROR_LOST, "the sandbox is gone"));
    if (now >= attempt->deadline_ms ||
        (call->silence_ms && now - attempt->last_heard_ms >= call->silence_ms))
        return heard(attempt,
                     error_set(err, ERROR_TIMEOUT, "the e2b provider did not answer in time"));
    return heard(attempt, call->on_wait ? call->on_wait(call->context, err) : 0);
}

static void add_header(struct buf *lines, const char *name, const char *value)
{
    if (value && *value)
        buf_printf(lines, "%s: %s%c", name, value, '\0');
}

/* Each line ends in a NUL. */
static void write_headers(const struct remote_call *call, struct buf *lines)
{
    const struct remote_sandbox *sandbox = call->sandbox;
    buf_printf(lines, "Expect:%c", '\0');
    add_header(lines, "User-Agent", "berth/" BERTH_VERSION);
    add_header(lines, "Content-Type", call->content_type);
    if (call->header)
        buf_append(lines, call->header, strlen(call->header) + 1);
    if (!sandbox) {
        add_header(lines, "X-API-Key", call->remote->base.settings->provider_api_key);
        return;
    }
    add_header(lines, "E2b-Sandbox-Id", sandbox->id);
    buf_printf(lines, "E2b-Sandbox-Port: %d%c", call->port, '\0');
    add_header(lines, "X-Access-Token", sandbox->access_token);
    add_header(lines, "E2B-Traffic-Access-Token", sandbox->traffic_token);
    if (call->port == REMOTE_PORT_ENVD) {
        add_header(lines, "Authorization", USER_AUTHORIZATION);
        add_header(lines, "Connect-Protocol-Version", "1");
    }
}

static struct http_client *take_idle_client(struct remote *remote)
{
    SCOPED_LOCK(&remote->mutex);
    return remote->idle_count ? remote->idle[--remote->idle_count] : NULL;
}

static void give_back_client(struct remote *remote, struct http_client *client)
{
    pthread_mutex_lock(&remote->mutex);
    if (remote->idle_count < REMOTE_IDLE_CLIENTS)
        remote->idle[remote->idle_count++] = TAKE(client);
    pthread_mutex_unlock(&remote->mutex);
    http_client_close(client);
}

static int perform(struct attempt *attempt, struct error *err)
{
    struct remote_call *call = attempt->call;
    cleanup_buf struct buf url = {0};
    cleanup_buf struct buf lines = {0};
    if (call->sandbox)
        remote_sandbox_url(call->sandbox, call->port, &url);
    else
        buf_puts(&url, call->remote->control_url.data);
    buf_puts(&url, call->path);
    write_headers(call, &lines);

    struct http_client *client = NULL;
    if (buf_check(&url, err) < 0 || buf_check(&lines, err) < 0 ||
        (!(client = take_idle_client(call->remote)) && http_client_open(&client, err) < 0))
        return heard(attempt, -1);
    const char *headers[MAX_HEADERS + 1] = {0};
    for (size_t at = 0, count = 0; at < lines.length && count < MAX_HEADERS; count++) {
        headers[count] = lines.data + at;
        at += strlen(headers[count]) + 1;
    }
    struct http_request request = {
        .method = call->method,
        .url = url.data,
        .direct = url_is_loopback(url.data),
        .once = !call->repeatable,
        .headers = headers,
        .body = call->body,
        .upload = call->upload ? &(struct http_upload){-1, on_room, attempt} : NULL,
        .cancel_fd = -1,
        .on_head = on_head,
        .on_data = on_data,
        .on_wait = on_wait,
        .context = attempt};
    int result = http_perform(client, &request, err);
    give_back_client(call->remote, client);
    if (result < 0 && !attempt->ours && !attempt->ended_early)
        return error_wrap(err, "the connection to the e2b provider failed");
    return attempt->ours ? -1 : 0;
}

static enum error_kind kind_of_refusal(const struct remote_call *call, const json_t *body)
{
    if (call->status == 429)
        return ERROR_BUSY;
    /* Anything may say 404, such as a proxy with no route. The provider says so in the body too. */
    if (!call->sandbox)
        return call->status == 404 && json_get_integer(body, "code") == 404 ? ERROR_NOT_FOUND
                                                                            : ERROR_UNAVAILABLE;
    switch (call->port == REMOTE_PORT_ENVD ? call->status : 0) {
    case 400:
        return ERROR_INVALID;
    case 404:
        return json_object_get(body, "code") ? ERROR_NOT_FOUND : ERROR_LOST;
    case 409:
        return ERROR_CONFLICT;
    case 413:
    case 507:
        return ERROR_TOO_LARGE;
    default:
        return ERROR_LOST;
    }
}

/* Our errors go to the log and to callers, and a refusal may quote what it refused. */
static void blot_out(char *text, const char *secret)
{
    for (char *found; *secret && (found = strstr(text, secret)); text = found + strlen(secret))
        memset(found, '*', strlen(secret));
}

static int report_refusal(struct attempt *attempt, struct error *err)
{
    const struct remote_call *call = attempt->call;
    cleanup_json json_t *body = NULL;
    json_parse_object(buf_text(&attempt->refusal), attempt->refusal.length, &body, err);
    cleanup_free char *said =
        strdup(body ? json_get_text(body, "message") : buf_text(&attempt->refusal));
    if (!said)
        return error_no_memory(err);
    blot_out(said, call->remote->base.settings->provider_api_key);
    if (call->sandbox) {
        blot_out(said, call->sandbox->access_token);
        blot_out(said, call->sandbox->traffic_token);
    }
    bool about_key = !call->sandbox && (call->status == 401 || call->status == 403);
    return error_set(err, kind_of_refusal(call, body), "the e2b provider answered %d%s%s%.400s",
                     call->status, about_key ? " to SANDBOX_PROVIDER_API_KEY" : "",
                     *said ? ": " : "", said);
}

static bool is_worth_repeating(const struct attempt *attempt)
{
    const struct remote_call *call = attempt->call;
    if (call->no_retry || call->upload || attempt->ours ||
        attempt->retry_after > LONGEST_RETRY_AFTER_SECONDS)
        return false;
    /* An interpreter that is still starting has not got the request. After any other 502 or 503, or
     * with no reply, the code may have run. */
    if (call->status == 429 ||
        (call->status == 502 && strstr(buf_text(&attempt->refusal), "port is not open")))
        return true;
    return call->repeatable && (!call->status || call->status == 502 || call->status == 503);
}

bool remote_caller_left(const struct caller *caller)
{
    return caller &&
           clock_poll(&(struct pollfd){.fd = caller->cancel_fd, .events = POLLRDHUP}, 1, 0) > 0;
}

/* Returns as on_wait does. */
static int back_off(const struct remote_call *call, int64_t ms, struct error *err)
{
    int result = 0;
    for (int64_t end = clock_now_ms() + ms; !result && clock_now_ms() < end;) {
        if (remote_caller_left(call->caller))
            return error_set(err, ERROR_CANCELLED, "the caller left while the provider was busy");
        clock_poll(NULL, 0, MIN(end, clock_now_ms() + WAIT_STEP_MS));
        result = call->on_wait ? call->on_wait(call->context, err) : 0;
    }
    return result;
}

static int call_with_retries(struct remote_call *call, struct error *err)
{
    for (int count = 1;; count++) {
        int64_t now = clock_now_ms();
        __attribute__((cleanup(attempt_free))) struct attempt attempt = {
            .call = call,
            .deadline_ms = now + (call->patience_ms ? call->patience_ms : REMOTE_PATIENCE_MS),
            .last_heard_ms = now};
        call->status = 0;
        int result = perform(&attempt, err);
        if (call->status && !succeeded(call) && !attempt.ours)
            result = report_refusal(&attempt, err);
        if (result == 0 || count == MAX_ATTEMPTS || !is_worth_repeating(&attempt))
            return result;

        int64_t ms = MAX(MAX(attempt.retry_after, 0) * 1000, FIRST_BACKOFF_MS << (count - 1));
        if ((result = back_off(call, ms, err)))
            return MIN(result, 0);
    }
}

int remote_call(struct remote_call *call, struct error *err)
{
    if (call_with_retries(call, err) == 0)
        return call->reply ? buf_check(call->reply, err) : 0;
    /* To a session, ERROR_LOST means that its sandbox is lost, and it is not. */
    if (!call->sandbox && (err->kind == ERROR_LOST || err->kind == ERROR_TIMEOUT))
        err->kind = ERROR_UNAVAILABLE;
    return -1;
}

int remote_call_json(struct remote_call *call, json_t *request, json_t **reply, struct error *err)
{
    cleanup_json json_t *owned = request;
    cleanup_buf struct buf body = {0};
    cleanup_buf struct buf text = {0};
    struct remote_call whole = *call;
    whole.reply = &text;
    if (strcmp(call->method, "POST") == 0) {
        json_append(&body, owned);
        whole.body = &body;
        whole.content_type = "application/json";
    }
    int result = buf_check(&body, err) < 0 ? -1 : remote_call(&whole, err);
    call->status = whole.status;
    if (result == 0 && reply && json_parse_object(buf_text(&text), text.length, reply, err) < 0)
        return error_set(err, call->sandbox ? ERROR_LOST : ERROR_UNAVAILABLE,
                         "the e2b provider's reply is not a JSON object");
    return result;
}

int remote_rpc(struct remote_sandbox *sandbox, const char *path, json_t *request, json_t **reply,
               struct error *err)
{
    struct remote_call call = {.remote = sandbox->remote,
                               .sandbox = sandbox,
                               .port = REMOTE_PORT_ENVD,
                               .method = "POST",
                               .path = path,
                               .repeatable = reply != NULL,
                               .reply_limit = RPC_REPLY_MAX_BYTES};
    return remote_call_json(&call, request, reply, err);
}
