/* Finding a service and calling it. */
#include "cli/connection.h"

#include <string.h>

#include "base/util.h"
#include "http/client.h"
#include "server/state_dir.h"

/* Above what the largest settings let a service send in one reply. */
#define REPLY_MAX_BYTES (2047 * MIB)

struct answer {
    event_handler *on_event; /* or NULL */
    void *context;
    struct buf text;
    json_t *done;
};

static int use_given_url(struct connection *connection, const struct settings *settings,
                         struct error *err)
{
    const char *url = settings->url;
    if (strncmp(url, "http://", 7) != 0 && strncmp(url, "https://", 8) != 0)
        return error_set(err, ERROR_INVALID, "SANDBOX_URL must begin with http:// or https://");
    if (!*settings->api_key)
        return error_set(err, ERROR_INVALID, "SANDBOX_URL is set, so set SANDBOX_API_KEY too");
    buf_append(&connection->url, url, strlen(url) - (url[strlen(url) - 1] == '/'));
    buf_puts(&connection->key, settings->api_key);
    const char *host = strstr(url, "//") + 2;
    connection->local =
        strncmp(host, "127.0.0.1:", 10) == 0 || strncmp(host, "localhost:", 10) == 0;
    return key_check_form(settings->api_key, err) < 0 ? error_wrap(err, "SANDBOX_API_KEY") : 0;
}

int connection_open(struct connection *connection, const struct settings *settings, bool may_embed,
                    struct error *err)
{
    if (*settings->url)
        return use_given_url(connection, settings, err);
    connection->local = true;
    int found = state_dir_find_service(settings, &connection->url, &connection->key, err);
    if (found)
        return found < 0 ? -1 : 0;
    if (!may_embed)
        return error_set(err, ERROR_UNAVAILABLE,
                         "no service is running; start `berth serve`, or set SANDBOX_URL");
    if (embedded_start(&connection->embedded, settings, err) < 0)
        return -1;
    buf_puts(&connection->url, "http://localhost");
    buf_puts(&connection->key, connection->embedded.key);
    return 0;
}

void connection_close(struct connection *connection)
{
    embedded_stop(&connection->embedded);
    buf_free(&connection->url);
    buf_free(&connection->key);
}

static int on_line(struct answer *answer, struct error *err)
{
    cleanup_json json_t *event = NULL;
    const char *type = "";
    if (json_parse_object(answer->text.data, answer->text.length, &event, err) < 0 ||
        json_field_string(event, "type", &type, err) < 0)
        return error_wrap(err, "the service's reply");
    buf_truncate(&answer->text, 0);
    if (strcmp(type, "done") != 0)
        return answer->on_event(answer->context, event, err);
    json_decref(answer->done);
    answer->done = TAKE(event);
    return 0;
}

static int on_data(void *context, long status, const char *data, size_t length, struct error *err)
{
    struct answer *answer = context;
    bool lines = answer->on_event && status == 200;
    for (const char *end = data + length; data < end;) {
        const char *newline = lines ? memchr(data, '\n', (size_t)(end - data)) : NULL;
        const char *stop = newline ? newline + 1 : end;
        buf_append(&answer->text, data, (size_t)(stop - data));
        if (answer->text.length > REPLY_MAX_BYTES)
            return error_set(err, ERROR_TOO_LARGE, "the service's reply is larger than 2 GiB");
        if (buf_check(&answer->text, err) < 0 || (newline && on_line(answer, err) < 0))
            return -1;
        data = stop;
    }
    return 0;
}

static int exchange(struct connection *connection, const char *method, const char *path,
                    const json_t *body, struct answer *answer, struct error *err)
{
    const char *member = connection->member ? connection->member : "";
    if (strpbrk(member, "\r\n"))
        return error_set(err, ERROR_INVALID, "a member's name cannot contain a line break");
    cleanup_buf struct buf url = {0};
    cleanup_buf struct buf key_header = {0};
    cleanup_buf struct buf member_header = {0};
    cleanup_buf struct buf text = {0};
    buf_printf(&url, "%s%s", buf_text(&connection->url), path);
    buf_printf(&key_header, "Authorization: Bearer %s", buf_text(&connection->key));
    buf_printf(&member_header, "Berth-Member: %s", member);
    if (body)
        json_append(&text, body);
    if (url.failed || key_header.failed || member_header.failed || text.failed)
        return error_no_memory(err);

    const char *headers[] = {key_header.data, "Content-Type: application/json",
                             answer->on_event ? "Accept: application/x-ndjson"
                                              : "Accept: application/json",
                             *member ? member_header.data : NULL, NULL};
    struct http_request request = {
        .method = method,
        .url = url.data,
        .abstract_socket = connection->embedded.pid ? connection->embedded.socket_name : NULL,
        .direct = connection->local,
        .headers = headers,
        .body = body ? &text : NULL,
        .on_data = on_data,
        .context = answer,
        .socket = connection->socket};
    int status = http_perform(&request, err);
    if (status < 0 && err->kind == ERROR_LOST)
        return error_wrap(err, "the connection to %s failed", buf_text(&connection->url));
    return status;
}

static int api_error(const json_t *reply, int status, struct error *err)
{
    const char *message =
        json_c_string(json_object_get(json_object_get(reply, "error"), "message"));
    if (message)
        return error_set(err, ERROR_INTERNAL, "%s", message);
    return error_set(err, ERROR_LOST, "the answer (HTTP status %d) is not a Berth service's",
                     status);
}

static void answer_free(struct answer *answer)
{
    buf_free(&answer->text);
    json_decref(answer->done);
}

static int call(struct connection *connection, const char *method, const char *path,
                const json_t *body, struct answer *answer, json_t **reply, struct error *err)
{
    int status = exchange(connection, method, path, body, answer, err);
    if (status < 0)
        return -1;
    if (answer->on_event && status == 200 && !answer->done)
        return error_set(err, ERROR_LOST, "the service's reply ended before the code did");
    if (!answer->done &&
        json_parse_object(answer->text.data, answer->text.length, &answer->done, err) < 0)
        return api_error(NULL, status, err);
    if (status >= 300 || json_object_get(answer->done, "http_status"))
        return api_error(answer->done, status, err);
    *reply = TAKE(answer->done);
    return 0;
}

int connection_call(struct connection *connection, const char *method, const char *path,
                    const json_t *body, json_t **reply, struct error *err)
{
    __attribute__((cleanup(answer_free))) struct answer answer = {0};
    return call(connection, method, path, body, &answer, reply, err);
}

int connection_stream(struct connection *connection, const char *path, const json_t *body,
                      event_handler *on_event, void *context, json_t **reply, struct error *err)
{
    __attribute__((cleanup(answer_free))) struct answer answer = {.on_event = on_event,
                                                                  .context = context};
    return call(connection, "POST", path, body, &answer, reply, err);
}
