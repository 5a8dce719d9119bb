/* Requests to Kubernetes' API server. */
#include "controller/kubernetes/api.h"

#include <ctype.h>
#include <string.h>

#include "base/io.h"
#include "base/percent.h"
#include "base/utf8.h"
#include "base/util.h"
#include "http/url.h"

#define REQUEST_TIMEOUT_MS 20000
#define REPLY_MAX_BYTES (32 * MIB)
#define WORD_MAX_BYTES (64 * KIB)

/* Appends the one word that a file of the account holds. */
static int read_word(const char *path, struct buf *out, struct error *err)
{
    cleanup_buf struct buf file = {0};
    if (io_read_file(AT_FDCWD, path, WORD_MAX_BYTES, &file, err) < 0)
        return -1;
    const char *word = buf_text(&file) + utf8_bom_length(buf_text(&file), file.length);
    size_t length = 0;
    while (isgraph((unsigned char)word[length]))
        length++;
    if (!length || word[length + strspn(word + length, " \t\r\n")])
        return error_set(err, ERROR_INVALID, "%s must hold one word", path);
    buf_append(out, word, length);
    return buf_check(out, err);
}

static int find_server(const struct settings *settings, struct buf *url, struct error *err)
{
    const char *given = settings->kubernetes_url;
    const char *host = getenv("KUBERNETES_SERVICE_HOST");
    const char *port = getenv("KUBERNETES_SERVICE_PORT");
    if (*given) {
        if (strncmp(given, "https://", strlen("https://")) != 0)
            return error_set(err, ERROR_INVALID,
                             "SANDBOX_KUBERNETES_URL must begin with https://, as the account's "
                             "token is sent there");
        url_put_base(url, given);
    } else if (host && port) {
        buf_printf(url, strchr(host, ':') ? "https://[%s]:%s" : "https://%s:%s", host, port);
    } else {
        return error_set(err, ERROR_INVALID,
                         "this is not a pod; set SANDBOX_KUBERNETES_URL to the API server");
    }
    return 0;
}

static int find_namespace(const struct settings *settings, struct buf *out, struct error *err)
{
    if (*settings->kubernetes_namespace) {
        buf_puts(out, settings->kubernetes_namespace);
        return buf_check(out, err);
    }
    cleanup_buf struct buf path = {0};
    buf_printf(&path, "%s/namespace", settings->kubernetes_account_dir);
    return buf_check(&path, err) < 0 ? -1 : read_word(path.data, out, err);
}

int kube_api_init(struct kube_api *api, const struct settings *settings, struct error *err)
{
    cleanup_buf struct buf namespace = {0};
    cleanup_buf struct buf token = {0};
    buf_printf(&api->token_file, "%s/token", settings->kubernetes_account_dir);
    buf_printf(&api->ca_file, "%s/ca.crt", settings->kubernetes_account_dir);
    if (buf_check(&api->token_file, err) < 0 || buf_check(&api->ca_file, err) < 0 ||
        find_server(settings, &api->pods_url, err) < 0)
        return -1;
    if (read_word(api->token_file.data, &token, err) < 0 ||
        (access(api->ca_file.data, R_OK) < 0 && error_errno(err, "read %s", api->ca_file.data)) ||
        find_namespace(settings, &namespace, err) < 0)
        return error_wrap(err,
                          "SANDBOX_KUBERNETES_ACCOUNT_DIR must hold a service account's files");
    buf_puts(&api->pods_url, "/api/v1/namespaces/");
    percent_encode(&api->pods_url, buf_text(&namespace), "");
    buf_puts(&api->pods_url, "/pods");
    return buf_check(&api->pods_url, err);
}

void kube_api_free(struct kube_api *api)
{
    buf_free(&api->pods_url);
    buf_free(&api->token_file);
    buf_free(&api->ca_file);
}

void kube_link_close(struct kube_link *link)
{
    http_client_close(TAKE(link->client));
}

static int on_head(void *context, int status, const char *head, struct error *err)
{
    (void)context, (void)status, (void)head, (void)err;
    return 0;
}

static int on_data(void *context, const char *data, size_t length, struct error *err)
{
    struct buf *received = context;
    if (received->length + length > REPLY_MAX_BYTES)
        return error_set(err, ERROR_LOST, "the reply is larger than %zu MiB",
                         REPLY_MAX_BYTES / MIB);
    buf_append(received, data, length);
    return buf_check(received, err);
}

/* Returns the status. */
static int exchange(struct kube_link *link, const char *method, const char *suffix,
                    const json_t *body, struct buf *received, struct error *err)
{
    cleanup_buf struct buf url = {0};
    cleanup_buf struct buf sent = {0};
    cleanup_buf struct buf authorization = {0};
    buf_printf(&url, "%s%s", link->api->pods_url.data, suffix);
    if (body)
        json_append(&sent, body);
    /* The kubelet replaces the token within the hour. */
    buf_puts(&authorization, "Authorization: Bearer ");
    if (read_word(link->api->token_file.data, &authorization, err) < 0 ||
        buf_check(&url, err) < 0 || buf_check(&sent, err) < 0 ||
        (!link->client && http_client_open(&link->client, err) < 0))
        return -1;
    static const char agent[] = "User-Agent: berth/" BERTH_VERSION;
    const char *const headers[] = {authorization.data, "Accept: application/json",
                                   "Content-Type: application/json", agent, NULL};
    struct http_request request = {.method = method,
                                   .url = url.data,
                                   .direct = true,
                                   .headers = headers,
                                   .body = body ? &sent : NULL,
                                   .cancel_fd = -1,
                                   .ca_file = link->api->ca_file.data,
                                   .timeout_ms = REQUEST_TIMEOUT_MS,
                                   .on_head = on_head,
                                   .on_data = on_data,
                                   .context = received};
    int status = http_perform(link->client, &request, err);
    if (status < 0 && err->errnum == ENOTCONN)
        err->kind = ERROR_UNAVAILABLE;
    return status < 0 ? error_wrap(err, "Kubernetes' API server") : status;
}

/* A missing namespace is a 404 too, and a busy quota a 409, so the status alone does not tell. */
static enum error_kind kind_of_refusal(int status, const json_t *answer)
{
    const char *reason = json_get_text(answer, "reason");
    if (strcmp(json_get_text(json_object_get(answer, "details"), "kind"), "pods") == 0) {
        if (strcmp(reason, "NotFound") == 0)
            return ERROR_NOT_FOUND;
        if (strcmp(reason, "AlreadyExists") == 0)
            return ERROR_CONFLICT;
    }
    return status >= 500 ? ERROR_LOST : ERROR_UNAVAILABLE;
}

int kube_request(struct kube_link *link, const char *method, const char *suffix, const json_t *body,
                 json_t **reply, struct error *err)
{
    cleanup_buf struct buf received = {0};
    cleanup_json json_t *answer = NULL;
    int status = exchange(link, method, suffix, body, &received, err);
    if (status < 0)
        return -1;
    int parsed = json_parse_object(received.data, received.length, &answer, err);
    if (status >= 300)
        return error_set(err, kind_of_refusal(status, answer), "Kubernetes answered %d: %s", status,
                         parsed < 0 ? buf_text(&received) : json_get_text(answer, "message"));
    if (parsed < 0) {
        err->kind = ERROR_LOST;
        return error_wrap(err, "the reply of Kubernetes' API server");
    }
    if (reply)
        *reply = TAKE(answer);
    return 0;
}
