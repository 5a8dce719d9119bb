/* The HTTP side of the shared controller's client. */
#include "controller/front_client.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#include "base/clock.h"
#include "base/percent.h"
#include "base/socket.h"
#include "base/thread.h"
#include "base/util.h"
#include "controller/carry.h"
#include "http/server.h"
#include "http/url.h"
#include "template/template.h"

/* A create or delete that has begun sends a keepalive every ten seconds. */
#define SILENCE_MS 30000
#define LONGEST_MS 900000
#define ANSWER_MAX_BYTES (16 * MIB)
#define TEMPLATES_PATIENCE_MS 2000
#define MAX_TRIES 32

struct exchange {
    struct front_client *remote;
    struct http_client *client;
    int timer; /* ends the request when it runs out */
    int64_t latest_ms;
    struct buf url, authorization, answer;
    const char *headers[4];
    struct http_request request;
};

static void exchange_free(struct exchange *exchange)
{
    http_client_close(exchange->client);
    close_fd(&exchange->timer);
    buf_free(&exchange->url);
    buf_free(&exchange->authorization);
    buf_free(&exchange->answer);
}

static void allow(const struct exchange *exchange, int64_t span_ms)
{
    int64_t until = MIN(clock_now_ms() + span_ms, exchange->latest_ms);
    timerfd_settime(exchange->timer, TFD_TIMER_ABSTIME,
                    &(struct itimerspec){.it_value = {until / 1000, until % 1000 * 1000000}}, NULL);
}

static int on_head(void *context, int status, const char *head, struct error *err)
{
    (void)status, (void)head, (void)err;
    allow(context, SILENCE_MS);
    return 0;
}

static int on_data(void *context, const char *data, size_t length, struct error *err)
{
    struct exchange *exchange = context;
    if (length > ANSWER_MAX_BYTES - exchange->answer.length)
        return error_set(err, ERROR_LOST, "its answer is too long");
    allow(exchange, SILENCE_MS);
    buf_append(&exchange->answer, data, length);
    return 0;
}

static void write_url(struct front_client *remote, const char *root, const char *name,
                      const char *suffix, struct buf *url)
{
    const struct settings *settings = remote->settings;
    url_put_base(url, settings->controller_url);
    buf_printf(url, "%s%s%s%s?deployment=", root, name ? "/" : "", name ? name : "", suffix);
    percent_encode(url, settings->deployment_id, "");
    buf_puts(url, "&stamp=");
    SCOPED_LOCK(&remote->mutex);
    percent_encode(url, remote->stamp, "");
}

static int prepare(struct exchange *exchange, const char *method, const char *root,
                   const char *name, const char *suffix, struct error *err)
{
    bool slow = strcmp(method, "GET") != 0;
    write_url(exchange->remote, root, name, suffix, &exchange->url);
    buf_printf(&exchange->authorization, "Authorization: Bearer %s",
               exchange->remote->settings->controller_token);
    if (buf_check(&exchange->url, err) < 0 || buf_check(&exchange->authorization, err) < 0 ||
        http_client_open(&exchange->client, err) < 0)
        return -1;
    if ((exchange->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) < 0)
        return error_errno(err, "make a timer");
    exchange->latest_ms = clock_now_ms() + (slow ? LONGEST_MS : FRONT_PATIENCE_MS);
    allow(exchange, FRONT_PATIENCE_MS);

    exchange->headers[0] = exchange->authorization.data;
    exchange->headers[1] = slow ? "Accept: application/x-ndjson" : NULL;
    exchange->headers[2] = "Content-Type: application/json";
    exchange->request = (struct http_request){.method = method,
                                              .url = exchange->url.data,
                                              .direct = true,
                                              .headers = exchange->headers,
                                              .cancel_fd = exchange->timer,
                                              .on_head = on_head,
                                              .on_data = on_data,
                                              .context = exchange};
    return 0;
}

static int not_answered(const struct front_client *remote, struct error *err)
{
    if (err->kind == ERROR_CANCELLED)
        error_format(err, ERROR_TIMEOUT, "no answer in time");
    else if (err->errnum == ENOTCONN)
        err->kind = ERROR_UNAVAILABLE;
    else if (err->kind != ERROR_TIMEOUT)
        err->kind = ERROR_LOST;
    return error_wrap(err, "the controller at %s", remote->settings->controller_url);
}

/* The last line is the answer, whether or not keepalives came before it. */
static json_t *parse_answer(const struct buf *text)
{
    const char *start = buf_text(text);
    size_t length = text->length - (text->length && start[text->length - 1] == '\n');
    const char *newline = memrchr(start, '\n', length);
    size_t skipped = newline ? (size_t)(newline - start) : 0;
    json_t *answer = NULL;
    struct error ignored;
    json_parse_object(start + skipped, length - skipped, &answer, &ignored);
    return answer;
}

static int refused(const struct front_client *remote, int status, const json_t *answer,
                   struct error *err)
{
    const char *message = json_get_text(json_object_get(answer, "error"), "message");
    int64_t meant = status == 200 ? json_get_integer(answer, "http_status") : status;
    if (!*message) {
        /* Perhaps a proxy's, which cannot know what became of the request. */
        error_format(err, ERROR_LOST, "its answer, with status %d, is not a controller's", status);
        return not_answered(remote, err);
    }
    error_format(err, ERROR_LOST, "the controller: %s", message);
    for (int kind = ERROR_KIND_COUNT - 1; kind >= 0; kind--)
        if (http_status_of(&(struct error){.kind = (enum error_kind)kind}) == meant)
            err->kind = (enum error_kind)kind;
    /* These would tell our own caller that its key is at fault. */
    if (err->kind == ERROR_UNAUTHORIZED || err->kind == ERROR_FORBIDDEN)
        err->kind = ERROR_UNAVAILABLE;
    return -1;
}

/* Returns 1 with the answer, or 0 if the stamp was stale. */
static int perform(struct exchange *exchange, json_t **out, struct error *err)
{
    struct front_client *remote = exchange->remote;
    int status = http_perform(exchange->client, &exchange->request, err);
    if (status < 0)
        return not_answered(remote, err);

    cleanup_json json_t *answer = parse_answer(&exchange->answer);
    const char *stamp = json_get_text(answer, "stamp");
    if (!*stamp || (status != 200 && status != API_STATUS_STALE_STAMP))
        return refused(remote, status, answer, err);
    remote->resets_in_place = json_is_true(json_object_get(answer, "resets_in_place"));
    SCOPED_LOCK(&remote->mutex);
    snprintf(remote->stamp, sizeof remote->stamp, "%s", stamp);
    if (status == 200)
        *out = TAKE(answer);
    return status == 200;
}

static int ask_once(struct front_client *remote, const char *method, const char *name,
                    const struct buf *body, json_t **out, struct error *err)
{
    __attribute__((cleanup(exchange_free))) struct exchange exchange = {.remote = remote,
                                                                        .timer = -1};
    if (prepare(&exchange, method, API_WORKERS, name, "", err) < 0)
        return -1;
    exchange.request.body = body;
    return perform(&exchange, out, err);
}

int front_ask_templates(struct front_client *remote, const char *name, json_t **answer,
                        struct error *err)
{
    __attribute__((cleanup(exchange_free))) struct exchange exchange = {.remote = remote,
                                                                        .timer = -1};
    if ((name && template_check_name(name, err) < 0) ||
        prepare(&exchange, "GET", API_TEMPLATES, name, "", err) < 0)
        return -1;
    exchange.latest_ms = clock_now_ms() + TEMPLATES_PATIENCE_MS;
    allow(&exchange, TEMPLATES_PATIENCE_MS);
    return perform(&exchange, answer, err) < 0 ? -1 : 0;
}

int front_ask(struct front_client *remote, const char *method, const char *name, const json_t *body,
              json_t **answer, struct error *err)
{
    cleanup_buf struct buf text = {0};
    if (body)
        json_append(&text, body);
    if (buf_check(&text, err) < 0)
        return -1;
    for (int tries = 0; tries < MAX_TRIES; tries++) {
        int result = ask_once(remote, method, name, body ? &text : NULL, answer, err);
        if (result)
            return MIN(result, 0);
    }
    return error_set(err, ERROR_UNAVAILABLE,
                     "the controller at %s refused %d stamps in a row; is more than one controller "
                     "behind that address?",
                     remote->settings->controller_url, MAX_TRIES);
}

static void *tunnel_main(void *argument)
{
    cleanup_free struct carry_end *ends = argument;
    carry(ends, -1);
    close(ends[1].socket);
    http_client_close(ends[0].tunnel);
    return NULL;
}

/* A channel needs a socket, so TLS ends in a thread, which takes *client and ends with the socket.
 */
static int unwrap(struct http_client **client, struct error *err)
{
    cleanup_close int ours = -1;
    cleanup_close int theirs = -1;
    if (socket_pair(SOCK_STREAM, &ours, &theirs, err) < 0)
        return -1;
    cleanup_free struct carry_end *ends = calloc(2, sizeof *ends);
    if (!ends)
        return error_no_memory(err);
    ends[0] = (struct carry_end){http_tunnel_fd(*client), *client};
    ends[1].socket = theirs;
    if (thread_start(NULL, tunnel_main, ends, err) < 0)
        return -1;
    ends = NULL;
    *client = NULL;
    take_fd(&theirs);
    return take_fd(&ours);
}

int front_open_door(struct front_client *remote, const char *name, struct error *err)
{
    __attribute__((cleanup(exchange_free))) struct exchange exchange = {.remote = remote,
                                                                        .timer = -1};
    cleanup_buf struct buf early = {0};
    if (prepare(&exchange, "GET", API_WORKERS, name, "/door", err) < 0)
        return -1;
    int status =
        http_tunnel_open(exchange.client, &exchange.request, API_DOOR_PROTOCOL, &early, err);
    if (status < 0)
        return not_answered(remote, err);
    if (status != 101) {
        cleanup_json json_t *answer = parse_answer(&exchange.answer);
        return refused(remote, status, answer, err);
    }

    door_tune(http_tunnel_fd(exchange.client));
    if (strncmp(exchange.url.data, "https:", strlen("https:")) == 0)
        return unwrap(&exchange.client, err);
    cleanup_close int socket = fcntl(http_tunnel_fd(exchange.client), F_DUPFD_CLOEXEC, 0);
    http_client_close(TAKE(exchange.client));
    if (socket < 0 || fcntl(socket, F_SETFL, 0) < 0)
        return error_errno(err, "take over the connection to the controller");
    return take_fd(&socket);
}
