/* Finding a service and calling it. */
#include "cli/connection.h"

#include <stdio.h>
#include <string.h>

#include "auth/key.h"
#include "base/log.h"
#include "base/util.h"
#include "cli/interrupt.h"
#include "cli/output.h"
#include "http/url.h"
#include "template/template.h"

/* Above what the largest settings let a service send in one reply. */
#define REPLY_MAX_BYTES (2047 * MIB)

/* One request and its answer. What a call does not use is NULL. */
struct exchange {
    const char *method;
    const char *path;
    const json_t *body;
    const struct http_upload *upload;
    const struct download *download;
    event_handler *on_event;
    void *context;
    const char *protocol; /* to upgrade to */
    struct buf *early;

    int status;
    bool is_file;
    struct buf text;
    json_t *done;
};

static int use_given_url(struct connection *connection, const struct settings *settings,
                         struct error *err)
{
    const char *url = settings->url;
    if (!url_authority(url))
        return error_set(err, ERROR_INVALID,
                         "SANDBOX_URL must begin with http:// or https://, and name a host");
    if (!*settings->api_key)
        return error_set(err, ERROR_INVALID, "SANDBOX_URL is set, so set SANDBOX_API_KEY too");
    url_put_base(&connection->address.url, url);
    buf_puts(&connection->address.key, settings->api_key);
    connection->local = url_is_loopback(url);
    return key_check_form(settings->api_key, err) < 0 ? error_wrap(err, "SANDBOX_API_KEY") : 0;
}

int connection_open(struct connection *connection, const struct settings *settings,
                    enum connection_need need, struct error *err)
{
    if (*settings->url)
        return use_given_url(connection, settings, err);
    connection->local = true;
    int found = state_dir_find_service(settings, &connection->address, err);
    if (found)
        return found < 0 ? -1 : 0;
    if (need == NEED_RUNNING_SERVICE)
        return error_set(err, ERROR_UNAVAILABLE,
                         "no service is running; start `berth serve`, or set SANDBOX_URL%s",
                         state_dir_system_is_closed(settings)
                             ? ". The system's service is for root and the group berth"
                             : "");
    if (need == NEED_ONE_CALL)
        return embedded_start_private(&connection->embedded, settings, &connection->address, err);
    connection->embedded.lasting = need == NEED_LASTING_SERVICE;
    return embedded_start_shared(&connection->embedded, settings, need != NEED_STATE,
                                 &connection->address, err);
}

bool connection_is_current(const struct connection *connection, const struct settings *settings)
{
    return *settings->url || state_dir_still_serves(&connection->address);
}

struct connection connection_borrow(const struct connection *connection)
{
    return (struct connection){.address = connection->address,
                               .local = connection->local,
                               .member = connection->member,
                               .template = connection->template};
}

void connection_hang_up(struct connection *connection)
{
    http_client_close(TAKE(connection->client));
}

void connection_close(struct connection *connection)
{
    connection_hang_up(connection);
    embedded_leave(&connection->embedded, &connection->address);
}

static int on_line(struct exchange *exchange, struct error *err)
{
    cleanup_json json_t *event = NULL;
    const char *type = "";
    if (json_parse_object(exchange->text.data, exchange->text.length, &event, err) < 0 ||
        json_field_string(event, "type", &type, err) < 0)
        return error_wrap(err, "the service's reply");
    buf_truncate(&exchange->text, 0);
    if (strcmp(type, "done") != 0)
        return exchange->on_event(exchange->context, event, err);
    json_decref(exchange->done);
    exchange->done = TAKE(event);
    return 0;
}

static int on_head(void *context, int status, const char *head, struct error *err)
{
    struct exchange *exchange = context;
    const struct download *download = exchange->download;
    int64_t mode = http_head_number(head, "Berth-Mode", 8);
    exchange->status = status;
    exchange->is_file = download && status == 200 && mode >= 0;
    if (!exchange->is_file)
        return 0;
    int64_t size = http_head_number(head, "Content-Length", 10);
    return download->begin(download->context, size, (mode_t)mode, err);
}

static int on_data(void *context, const char *data, size_t length, struct error *err)
{
    struct exchange *exchange = context;
    if (exchange->is_file)
        return exchange->download->write(exchange->download->context, data, length, err);
    bool lines = exchange->on_event && exchange->status == 200;
    for (const char *end = data + length; data < end;) {
        const char *newline = lines ? memchr(data, '\n', (size_t)(end - data)) : NULL;
        const char *stop = newline ? newline + 1 : end;
        buf_append(&exchange->text, data, (size_t)(stop - data));
        if (exchange->text.length > REPLY_MAX_BYTES)
            return error_set(err, ERROR_TOO_LARGE, "the service's reply is larger than 2 GiB");
        if (buf_check(&exchange->text, err) < 0 || (newline && on_line(exchange, err) < 0))
            return -1;
        data = stop;
    }
    return 0;
}

/* With an `upgrade`, it asks for that exchange's protocol. */
static int perform(struct connection *connection, struct http_request request,
                   const struct exchange *upgrade, struct error *err)
{
    const struct service_address *address = &connection->address;
    const char *member = connection->member ? connection->member : "";
    if (strpbrk(member, "\r\n"))
        return error_set(err, ERROR_INVALID, "a member's name cannot contain a line break");
    if (connection->template && template_check_name(connection->template, err) < 0)
        return -1;
    char template_header[sizeof "Berth-Template: " + TEMPLATE_NAME_SIZE];
    cleanup_buf struct buf url = {0};
    cleanup_buf struct buf key_header = {0};
    cleanup_buf struct buf member_header = {0};
    cleanup_buf struct buf headers = {0};
    buf_printf(&url, "%s%s",
               address->socket_name.length ? "http://localhost" : buf_text(&address->url),
               request.url);
    buf_printf(&key_header, "Authorization: Bearer %s", buf_text(&address->key));
    buf_printf(&member_header, "Berth-Member: %s", member);
    for (const char *const *header = request.headers; *header; header++)
        buf_append(&headers, header, sizeof *header);
    if (connection->template) {
        snprintf(template_header, sizeof template_header, "Berth-Template: %s",
                 connection->template);
        buf_append(&headers, &(const char *){template_header}, sizeof(const char *));
    }
    const char *ours[] = {key_header.data, *member ? member_header.data : NULL, NULL};
    buf_append(&headers, ours, sizeof ours);
    if (url.failed || key_header.failed || member_header.failed || headers.failed)
        return error_no_memory(err);
    if (!connection->client && http_client_open(&connection->client, err) < 0)
        return -1;

    request.url = url.data;
    request.abstract_socket = address->socket_name.length ? address->socket_name.data : NULL;
    request.direct = connection->local;
    request.headers = BUF_ITEMS(&headers, const char *);
    return upgrade ? http_tunnel_open(connection->client, &request, upgrade->protocol,
                                      upgrade->early, err)
                   : http_perform(connection->client, &request, err);
}

int connection_perform(struct connection *connection, struct http_request request,
                       struct error *err)
{
    return perform(connection, request, NULL, err);
}

static int send_request(struct connection *connection, struct exchange *exchange, struct error *err)
{
    cleanup_buf struct buf text = {0};
    if (exchange->body)
        json_append(&text, exchange->body);
    if (buf_check(&text, err) < 0)
        return -1;

    const char *headers[] = {exchange->upload ? "Content-Type: application/octet-stream"
                                              : "Content-Type: application/json",
                             exchange->on_event ? "Accept: application/x-ndjson" : "Accept: */*",
                             NULL};
    struct http_request request = {.method = exchange->method,
                                   .url = exchange->path,
                                   .headers = headers,
                                   .body = exchange->body ? &text : NULL,
                                   .upload = exchange->upload,
                                   .cancel_fd = connection->interruptible ? interrupt_fd() : -1,
                                   .on_head = on_head,
                                   .on_data = on_data,
                                   .context = exchange,
                                   .socket = connection->socket};
    return perform(connection, request, exchange->protocol ? exchange : NULL, err);
}

static int api_error(const json_t *reply, int status, struct error *err)
{
    const char *message = json_get_text(json_object_get(reply, "error"), "message");
    if (*message)
        return error_set(err, status == 404 ? ERROR_NOT_FOUND : ERROR_INTERNAL, "%s", message);
    return error_set(err, ERROR_LOST, "the answer (HTTP status %d) is not a Berth service's",
                     status);
}

static int complete(struct connection *connection, struct exchange *exchange, struct error *err)
{
    int status = send_request(connection, exchange, err);
    if (status < 0 && err->kind == ERROR_LOST)
        return error_wrap(err, "the connection to %s failed", connection_name(connection));
    if (status < 0)
        return -1;
    if (exchange->is_file || (exchange->protocol && status == 101))
        return 0;
    if (exchange->on_event && status == 200 && !exchange->done)
        return error_set(err, ERROR_LOST, "the service's reply ended before the code did");
    if (!exchange->done &&
        json_parse_object(exchange->text.data, exchange->text.length, &exchange->done, err) < 0)
        return api_error(NULL, status, err);
    if (status >= 300 || exchange->protocol || json_object_get(exchange->done, "http_status"))
        return api_error(exchange->done, status, err);
    return 0;
}

static int call(struct connection *connection, struct exchange *exchange, json_t **reply,
                struct error *err)
{
    int result = complete(connection, exchange, err);
    if (result == 0 && reply)
        *reply = TAKE(exchange->done);
    buf_free(&exchange->text);
    json_decref(exchange->done);
    return result;
}

int connection_call(struct connection *connection, const char *method, const char *path,
                    const json_t *body, json_t **reply, struct error *err)
{
    struct exchange exchange = {.method = method, .path = path, .body = body};
    return call(connection, &exchange, reply, err);
}

int connection_call_once(const struct settings *settings, enum connection_need need,
                         const char *method, const char *path, const json_t *body, json_t **reply,
                         struct error *err)
{
    cleanup_connection struct connection connection = {0};
    if (connection_open(&connection, settings, need, err) < 0)
        return -1;
    return connection_call(&connection, method, path, body, reply, err);
}

int connection_stream(struct connection *connection, const char *path, const json_t *body,
                      event_handler *on_event, void *context, json_t **reply, struct error *err)
{
    struct exchange exchange = {
        .method = "POST", .path = path, .body = body, .on_event = on_event, .context = context};
    return call(connection, &exchange, reply, err);
}

int connection_upload(struct connection *connection, const char *path,
                      const struct http_upload *upload, json_t **reply, struct error *err)
{
    struct exchange exchange = {.method = "PUT", .path = path, .upload = upload};
    return call(connection, &exchange, reply, err);
}

int connection_download(struct connection *connection, const char *path,
                        const struct download *download, json_t **reply, struct error *err)
{
    struct exchange exchange = {.method = "GET", .path = path, .download = download};
    return call(connection, &exchange, reply, err);
}

int connection_upgrade(struct connection *connection, const char *path, const char *protocol,
                       struct buf *early, struct error *err)
{
    struct exchange exchange = {
        .method = "GET", .path = path, .protocol = protocol, .early = early};
    return call(connection, &exchange, NULL, err);
}

const char *connection_name(const struct connection *connection)
{
    const struct service_address *address = &connection->address;
    return service_address_is_embedded(address) ? "the embedded service" : buf_text(&address->url);
}

static bool mentions(const json_t *notices, const char *text)
{
    for (size_t i = 0; i < json_array_size(notices); i++) {
        const char *notice = json_c_string(json_array_get(notices, i));
        if (notice && strstr(notice, text))
            return true;
    }
    return false;
}

bool connection_report(const struct connection *connection, const json_t *reply)
{
    const json_t *notices = json_object_get(reply, "notices");
    const json_t *lost = json_object_get(reply, "lost");
    output_log_each(notices);
    cleanup_buf struct buf names = {0};
    for (size_t i = 0; i < json_array_size(lost); i++) {
        const char *name = json_c_string(json_array_get(lost, i));
        cleanup_buf struct buf explanation = {0};
        buf_printf(&explanation, "%s was not ", name ? name : "");
        if (name && !mentions(notices, buf_text(&explanation)))
            buf_printf(&names, "%s%s", names.length ? ", " : "", name);
    }
    if (names.length)
        log_warn("could not be restored: %s", names.data);

    const char *why = json_get_text(reply, "commit_error");
    if (*why && !mentions(notices, why))
        log_error("not committed: %s", why);
    if (*why && service_address_is_embedded(&connection->address))
        log_info("with no `berth serve` running, what is not committed ends with this command");
    return !*why;
}
