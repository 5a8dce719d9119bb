/* The HTTP client. */
#include "http/client.h"

#include <curl/curl.h>
#include <openssl/crypto.h>
#include <string.h>

#include "base/clock.h"
#include "base/util.h"

#define CONNECT_TIMEOUT_SECONDS 10L
#define STALL_BYTES 1024L /* a second */
#define PIECE_BYTES (256 * KIB)
#define HEAD_MAX_BYTES (64 * KIB)
#define WAIT_STEP_MS 50
#define END_OF_HEAD "\r\n\r\n"

struct http_client {
    CURL *curl;
    CURLM *multi; /* for requests that have on_wait */
    char why[CURL_ERROR_SIZE];
};

struct transfer {
    const struct http_request *request;
    struct http_client *client;
    struct curl_slist *headers;
    struct buf head;
    struct error *err;
    bool refused; /* by a callback, which has filled *err */
};

void http_client_prepare(void)
{
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
}

int http_client_open(struct http_client **out, struct error *err)
{
    cleanup_free struct http_client *client = calloc(1, sizeof *client);
    if (!client || !(client->curl = curl_easy_init()))
        return error_no_memory(err);
    *out = TAKE(client);
    return 0;
}

void http_client_close(struct http_client *client)
{
    if (!client)
        return;
    curl_easy_cleanup(client->curl);
    curl_multi_cleanup(client->multi);
    free(client);
}

static void transfer_free(struct transfer *transfer)
{
    if (transfer->request->socket)
        *transfer->request->socket = -1;
    curl_slist_free_all(transfer->headers);
    buf_free(&transfer->head);
}

static int status_in(const char *head)
{
    return strncmp(head, "HTTP/", 5) == 0 ? (int)strtol(strchrnul(head, ' '), NULL, 10) : 0;
}

static const char *find_field(const char *head, const char *name)
{
    size_t length = strlen(name);
    for (const char *line = head; (line = strchr(line, '\n'));)
        if (strncasecmp(++line, name, length) == 0 && line[length] == ':')
            return line + length + 1 + strspn(line + length + 1, " \t");
    return NULL;
}

void http_head_text(const char *head, const char *name, struct buf *out)
{
    const char *value = find_field(head, name);
    if (value)
        buf_append(out, value, strcspn(value, "\r\n"));
}

int64_t http_head_number(const char *head, const char *name, int base)
{
    const char *value = find_field(head, name);
    return value ? strtoll(value, NULL, base) : -1;
}

static size_t on_head_line(char *line, size_t one, size_t length, void *context)
{
    (void)one;
    struct transfer *transfer = context;
    const struct http_request *request = transfer->request;
    buf_append(&transfer->head, line, length);
    if (transfer->head.length > HEAD_MAX_BYTES) {
        error_format(transfer->err, ERROR_LOST, "the reply's head is larger than %zu KiB",
                     HEAD_MAX_BYTES / KIB);
        transfer->refused = true;
        return 0;
    }
    if (*line != '\r' && *line != '\n')
        return length;
    const char *head = buf_text(&transfer->head);
    int status = status_in(head);
    transfer->refused =
        status >= 200 && request->on_head(request->context, status, head, transfer->err) < 0;
    buf_truncate(&transfer->head, 0);
    return transfer->refused ? 0 : length;
}

static size_t on_body(char *data, size_t one, size_t length, void *context)
{
    (void)one;
    struct transfer *transfer = context;
    const struct http_request *request = transfer->request;
    transfer->refused = request->on_data(request->context, data, length, transfer->err) < 0;
    return transfer->refused ? 0 : length;
}

static size_t on_room(char *data, size_t one, size_t size, void *context)
{
    (void)one;
    struct transfer *transfer = context;
    const struct http_upload *upload = transfer->request->upload;
    ssize_t got = upload->read(upload->context, data, size, transfer->err);
    transfer->refused = got < 0;
    return got < 0 ? CURL_READFUNC_ABORT : (size_t)got;
}

static int cancelled(struct error *err)
{
    return error_set(err, ERROR_CANCELLED, "interrupted");
}

static int on_progress(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                       curl_off_t sent)
{
    (void)to_get, (void)got, (void)to_send, (void)sent;
    const struct http_request *request = ((struct transfer *)context)->request;
    return poll(&(struct pollfd){.fd = request->cancel_fd, .events = POLLIN}, 1, 0) > 0;
}

static int on_socket(void *context, curl_socket_t fd, curlsocktype purpose)
{
    (void)purpose;
    const struct http_request *request = ((struct transfer *)context)->request;
    if (request->socket)
        *request->socket = fd;
    return CURL_SOCKOPT_OK;
}

static void configure_connection(struct transfer *transfer)
{
    const struct http_request *request = transfer->request;
    CURL *curl = transfer->client->curl;
    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_URL, request->url);
    curl_easy_setopt(curl, CURLOPT_ABSTRACT_UNIX_SOCKET, request->abstract_socket);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->client->why);
    curl_easy_setopt(curl, CURLOPT_SOCKOPTFUNCTION, on_socket);
    curl_easy_setopt(curl, CURLOPT_SOCKOPTDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, transfer);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, (long)(request->cancel_fd < 0));
    curl_easy_setopt(curl, CURLOPT_FRESH_CONNECT, (long)request->once);
    curl_easy_setopt(curl, CURLOPT_FORBID_REUSE, (long)request->once);
    if (request->direct)
        curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
    /* Most programs trust the authorities that this names, but libcurl does not look at it. */
    const char *authorities = getenv("SSL_CERT_FILE");
    if (authorities && *authorities)
        curl_easy_setopt(curl, CURLOPT_CAINFO, authorities);
    if (request->ca_file) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, request->ca_file);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)request->timeout_ms);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, request->stall_seconds ? STALL_BYTES : 0L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)request->stall_seconds);
}

static void configure_request(struct transfer *transfer)
{
    const struct http_request *request = transfer->request;
    CURL *curl = transfer->client->curl;
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, transfer->headers);
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_head_line);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)PIECE_BYTES);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    if (request->signing) {
        curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, request->signing->scope);
        curl_easy_setopt(curl, CURLOPT_USERNAME, request->signing->key_id);
        curl_easy_setopt(curl, CURLOPT_PASSWORD, request->signing->secret);
        /* An empty Expect header would save this wait too, but libcurl 7.88 signs it. */
        curl_easy_setopt(curl, CURLOPT_EXPECT_100_TIMEOUT_MS, 1L);
    }
    if (request->body) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, buf_text(request->body));
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body->length);
    } else if (request->upload) {
        curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, (long)PIECE_BYTES);
        curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, (curl_off_t)request->upload->length);
        curl_easy_setopt(curl, CURLOPT_READFUNCTION, on_room);
        curl_easy_setopt(curl, CURLOPT_READDATA, transfer);
    }
}

/* curl_easy_perform comes up for air only once a second. */
static CURLcode perform_in_steps(struct transfer *transfer)
{
    const struct http_request *request = transfer->request;
    struct http_client *client = transfer->client;
    if ((!client->multi && !(client->multi = curl_multi_init())) ||
        curl_multi_add_handle(client->multi, client->curl) != CURLM_OK)
        return CURLE_OUT_OF_MEMORY;
    int running;
    while (curl_multi_perform(client->multi, &running) == CURLM_OK && running &&
           !transfer->refused) {
        transfer->refused = request->on_wait(request->context, transfer->err) < 0;
        if (transfer->refused ||
            curl_multi_poll(client->multi, NULL, 0, WAIT_STEP_MS, NULL) != CURLM_OK)
            break;
    }
    int more;
    const CURLMsg *ending = curl_multi_info_read(client->multi, &more);
    CURLcode result = ending ? ending->data.result : CURLE_RECV_ERROR;
    curl_multi_remove_handle(client->multi, client->curl);
    return result;
}

static int perform(struct transfer *transfer)
{
    struct http_client *client = transfer->client;
    *client->why = '\0';
    CURLcode result =
        transfer->request->on_wait ? perform_in_steps(transfer) : curl_easy_perform(client->curl);
    /* The client outlives the transfer, and libcurl may report progress as it closes. */
    curl_easy_setopt(client->curl, CURLOPT_NOPROGRESS, 1L);
    if (transfer->refused)
        return -1;
    if (result == CURLE_ABORTED_BY_CALLBACK)
        return cancelled(transfer->err);
    if (result == CURLE_OK)
        return 0;
    error_format(transfer->err, ERROR_LOST, "%s",
                 *client->why ? client->why : curl_easy_strerror(result));
    if (result == CURLE_OPERATION_TIMEDOUT &&
        (transfer->request->timeout_ms || transfer->request->stall_seconds))
        transfer->err->kind = ERROR_TIMEOUT;
    if (result == CURLE_COULDNT_CONNECT || result == CURLE_COULDNT_RESOLVE_HOST)
        transfer->err->errnum = ENOTCONN;
    return -1;
}

int http_perform(struct http_client *client, const struct http_request *request, struct error *err)
{
    __attribute__((cleanup(transfer_free))) struct transfer transfer = {
        .request = request, .client = client, .err = err};
    for (size_t i = 0; request->headers[i]; i++) {
        struct curl_slist *longer = curl_slist_append(transfer.headers, request->headers[i]);
        if (!longer)
            return error_no_memory(err);
        transfer.headers = longer;
    }
    configure_connection(&transfer);
    configure_request(&transfer);
    if (perform(&transfer) < 0)
        return -1;
    long status = 0;
    curl_easy_getinfo(client->curl, CURLINFO_RESPONSE_CODE, &status);
    return (int)status;
}

int http_tunnel_fd(const struct http_client *client)
{
    curl_socket_t fd = -1;
    curl_easy_getinfo(client->curl, CURLINFO_ACTIVESOCKET, &fd);
    return fd;
}

int http_tunnel_send(struct http_client *client, struct buf *data, struct error *err)
{
    size_t sent = 0;
    CURLcode result =
        data->length ? curl_easy_send(client->curl, data->data, data->length, &sent) : CURLE_OK;
    if (result != CURLE_OK && result != CURLE_AGAIN)
        return error_set(err, ERROR_LOST, "%s", curl_easy_strerror(result));
    buf_consume(data, sent);
    return buf_check(data, err);
}

int http_tunnel_receive(struct http_client *client, struct buf *data, struct error *err)
{
    size_t got = 0;
    char *room = buf_reserve(data, HEAD_MAX_BYTES);
    if (!room)
        return error_no_memory(err);
    CURLcode result = curl_easy_recv(client->curl, room, HEAD_MAX_BYTES, &got);
    buf_grow(data, got);
    if (result == CURLE_AGAIN)
        return 0;
    return got ? 1
               : error_set(err, ERROR_LOST, "%s",
                           result == CURLE_OK ? "it was closed" : curl_easy_strerror(result));
}

static void write_upgrade(const struct http_request *request, const char *protocol, struct buf *out)
{
    const char *host = strstr(request->url, "//") + 2;
    const char *path = strchrnul(host, '/');
    buf_printf(out, "%s %s HTTP/1.1\r\nHost: %.*s\r\nConnection: Upgrade\r\nUpgrade: %s\r\n",
               request->method, path, (int)(path - host), host, protocol);
    for (size_t i = 0; request->headers[i]; i++)
        buf_printf(out, "%s\r\n", request->headers[i]);
    buf_puts(out, "\r\n");
}

/* Sends `out`, and returns when something has been added to `in`. */
static int converse(const struct transfer *transfer, struct buf *out, struct buf *in)
{
    for (;;) {
        int got = http_tunnel_send(transfer->client, out, transfer->err) < 0
                      ? -1
                      : http_tunnel_receive(transfer->client, in, transfer->err);
        if (got)
            return got;
        struct pollfd fds[] = {
            {http_tunnel_fd(transfer->client), out->length ? POLLIN | POLLOUT : POLLIN, 0},
            {transfer->request->cancel_fd, POLLIN, 0}};
        if (clock_poll(fds, ARRAY_SIZE(fds), NO_DEADLINE) < 0 || fds[1].revents)
            return cancelled(transfer->err);
    }
}

int http_tunnel_open(struct http_client *client, const struct http_request *request,
                     const char *protocol, struct buf *early, struct error *err)
{
    __attribute__((cleanup(transfer_free))) struct transfer transfer = {
        .request = request, .client = client, .err = err};
    configure_connection(&transfer);
    curl_easy_setopt(client->curl, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(client->curl, CURLOPT_HTTPPROXYTUNNEL, (long)!request->direct);
    /* Or TLS would agree on HTTP/2, which has no upgrade. */
    curl_easy_setopt(client->curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    if (perform(&transfer) < 0)
        return -1;

    cleanup_buf struct buf out = {0};
    write_upgrade(request, protocol, &out);
    const char *end;
    while (!(end = strstr(buf_text(early), END_OF_HEAD))) {
        if (early->length > HEAD_MAX_BYTES)
            return error_set(err, ERROR_LOST, "the reply is not HTTP");
        if (converse(&transfer, &out, early) < 0)
            return -1;
    }
    buf_append(&transfer.head, early->data, (size_t)(end - early->data) + strlen(END_OF_HEAD));
    buf_consume(early, transfer.head.length);
    const char *head = buf_text(&transfer.head);
    int status = status_in(head);
    if (status == 101)
        return status;

    int64_t length = MIN(http_head_number(head, "Content-Length", 10), (int64_t)HEAD_MAX_BYTES);
    while ((int64_t)early->length < length)
        if (converse(&transfer, &out, early) < 0)
            return -1;
    if (request->on_head(request->context, status, head, err) < 0 ||
        request->on_data(request->context, buf_text(early), early->length, err) < 0)
        return -1;
    return status;
}
