/* The HTTP client. */
#include "http/client.h"

#include <curl/curl.h>

#define CONNECT_TIMEOUT_SECONDS 10L

struct transfer {
    const struct http_request *request;
    CURL *curl;
    struct curl_slist *headers;
    struct error *err;
    bool refused;
};

static void transfer_free(struct transfer *transfer)
{
    if (transfer->request->socket)
        *transfer->request->socket = -1;
    curl_easy_cleanup(transfer->curl);
    curl_slist_free_all(transfer->headers);
}

static size_t on_body(char *data, size_t one, size_t length, void *context)
{
    (void)one;
    struct transfer *transfer = context;
    const struct http_request *request = transfer->request;
    long status = 0;
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
    transfer->refused = request->on_data(request->context, status, data, length, transfer->err) < 0;
    return transfer->refused ? 0 : length;
}

static int on_socket(void *context, curl_socket_t fd, curlsocktype purpose)
{
    (void)purpose;
    const struct http_request *request = ((struct transfer *)context)->request;
    if (request->socket)
        *request->socket = fd;
    return CURL_SOCKOPT_OK;
}

static void configure(struct transfer *transfer, char *why)
{
    const struct http_request *request = transfer->request;
    CURL *curl = transfer->curl;
    curl_easy_setopt(curl, CURLOPT_URL, request->url);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, transfer->headers);
    curl_easy_setopt(curl, CURLOPT_ABSTRACT_UNIX_SOCKET, request->abstract_socket);
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, why);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_SOCKOPTFUNCTION, on_socket);
    curl_easy_setopt(curl, CURLOPT_SOCKOPTDATA, transfer);
    if (request->direct)
        curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
    if (request->body) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, buf_text(request->body));
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body->length);
    }
}

int http_perform(const struct http_request *request, struct error *err)
{
    char why[CURL_ERROR_SIZE] = "";
    __attribute__((cleanup(transfer_free))) struct transfer transfer = {
        .request = request, .curl = curl_easy_init(), .err = err};
    if (!transfer.curl)
        return error_no_memory(err);
    for (size_t i = 0; request->headers[i]; i++) {
        struct curl_slist *longer = curl_slist_append(transfer.headers, request->headers[i]);
        if (!longer)
            return error_no_memory(err);
        transfer.headers = longer;
    }
    configure(&transfer, why);

    CURLcode result = curl_easy_perform(transfer.curl);
    if (transfer.refused)
        return -1;
    if (result != CURLE_OK)
        return error_set(err, ERROR_LOST, "%s", *why ? why : curl_easy_strerror(result));
    long status = 0;
    curl_easy_getinfo(transfer.curl, CURLINFO_RESPONSE_CODE, &status);
    return (int)status;
}
