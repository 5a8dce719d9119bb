/* Requests to an object store. */
#include "store/blobs/s3/client.h"

#include <openssl/sha.h>
#include <string.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/util.h"
#include "store/blobs/s3/credentials.h"
#include "store/blobs/s3/reply.h"

#define IDLE_MAX 64
#define ATTEMPTS_MAX 5
#define FIRST_PAUSE_MS 100
#define STALL_SECONDS 10
/* Leaves room to try again after a stall, which libcurl notices up to six seconds late. */
#define RETRY_WITHIN_MS 25000
#define ATTEMPT_TIMEOUT_MS 300000

struct s3_client {
    struct s3_credentials *credentials;
    struct buf scope;
    pthread_mutex_t mutex;
    struct http_client *idle[IDLE_MAX];
    size_t idle_count;
};

enum outcome {
    DONE,
    FAILED,
    TRY_AGAIN,
    KEYS_REFUSED
};

int s3_client_open(const struct settings *settings, struct s3_client **out, struct error *err)
{
    struct s3_client *client = malloc(sizeof *client);
    if (!client)
        return error_no_memory(err);
    *client = (struct s3_client){.mutex = PTHREAD_MUTEX_INITIALIZER};
    buf_printf(&client->scope, "aws:amz:%s:s3", settings->object_store_region);
    if (buf_check(&client->scope, err) < 0 ||
        s3_credentials_open(settings, &client->credentials, err) < 0) {
        s3_client_close(client);
        return -1;
    }
    *out = client;
    return 0;
}

void s3_client_close(struct s3_client *client)
{
    if (!client)
        return;
    while (client->idle_count)
        http_client_close(client->idle[--client->idle_count]);
    s3_credentials_close(client->credentials);
    buf_free(&client->scope);
    free(client);
}

static struct http_client *take_idle(struct s3_client *client)
{
    SCOPED_LOCK(&client->mutex);
    return client->idle_count ? client->idle[--client->idle_count] : NULL;
}

static bool keep_idle(struct s3_client *client, struct http_client *connection)
{
    SCOPED_LOCK(&client->mutex);
    if (client->idle_count == IDLE_MAX)
        return false;
    client->idle[client->idle_count++] = connection;
    return true;
}

/* The digest is signed, and the store refuses a body that does not have it. */
static void put_digest_header(const struct buf *body, struct buf *out)
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256((const unsigned char *)(body ? buf_text(body) : ""), body ? body->length : 0, digest);
    buf_puts(out, "x-amz-content-sha256: ");
    for (size_t i = 0; i < sizeof digest; i++)
        buf_printf(out, "%02x", digest[i]);
}

static int send_signed(struct s3_client *client, const struct s3_call *call,
                       const struct s3_keys *keys, struct s3_reply *reply, struct error *err)
{
    cleanup_buf struct buf digest = {0};
    cleanup_buf struct buf token = {0};
    put_digest_header(call->body, &digest);
    if (keys->token.length)
        buf_printf(&token, "x-amz-security-token: %s", keys->token.data);
    if (buf_check(&digest, err) < 0 || buf_check(&token, err) < 0)
        return -1;
    const char *headers[] = {"Content-Type: application/octet-stream", digest.data, token.data,
                             NULL};
    struct http_request request = {
        .method = call->method,
        .url = call->url,
        .headers = call->body ? headers : headers + 1,
        .body = call->body,
        .timeout_ms = ATTEMPT_TIMEOUT_MS,
        .stall_seconds = STALL_SECONDS,
        .signing = &(struct http_signing){client->scope.data, keys->id.data, keys->secret.data}};
    struct http_client *connection = take_idle(client);
    if (!connection && http_client_open(&connection, err) < 0)
        return -1;
    int result = s3_exchange(connection, request, reply, err);
    if (!keep_idle(client, connection))
        http_client_close(connection);
    return result;
}

static const struct refusal {
    const char *code;
    enum outcome outcome;
    const char *advice;
} refusals[] = {
    {"NoSuchBucket", FAILED, "create the bucket"},
    {"AuthorizationHeaderMalformed", FAILED, "check SANDBOX_OBJECT_STORE_REGION"},
    {"InvalidRegion", FAILED, "check SANDBOX_OBJECT_STORE_REGION"},
    {"PermanentRedirect", FAILED, "use the bucket's own endpoint and SANDBOX_OBJECT_STORE_REGION"},
    {"RequestTimeTooSkewed", FAILED, "set this machine's clock"},
    {"AccessDenied", KEYS_REFUSED, "allow listing, getting, putting and deleting to the key from "},
    {"ExpiredToken", KEYS_REFUSED, "renew the credentials from "},
    {"InvalidToken", KEYS_REFUSED, "check the credentials from "},
    {"RequestTimeout", TRY_AGAIN, "check the network"},
    {"XAmzContentSHA256Mismatch", TRY_AGAIN, "what was sent changed on its way"},
};

static struct refusal classify(int status, const char *code)
{
    for (size_t i = 0; i < ARRAY_SIZE(refusals); i++)
        if (strcmp(refusals[i].code, code) == 0)
            return refusals[i];
    if (status >= 500 || status == 429 || status == 408)
        return (struct refusal){code, TRY_AGAIN, "try again later"};
    if (status == 401 || status == 403)
        return (struct refusal){code, KEYS_REFUSED, "check the credentials from "};
    return (struct refusal){code, FAILED, "check that this is the address of a bucket"};
}

/* The store's own message is left out: some quote the request, with its token. */
static enum outcome judge(const struct s3_client *client, const struct s3_reply *reply,
                          struct error *err)
{
    if (reply->status / 100 == 2)
        return DONE;
    cleanup_buf struct buf code = {0};
    s3_xml_text(buf_text(&reply->body), "Code", &code);
    bool missing = reply->status == 404 && strcmp(buf_text(&code), "NoSuchKey") == 0;
    struct refusal refusal = classify(reply->status, buf_text(&code));
    error_format(err, missing ? ERROR_NOT_FOUND : ERROR_UNAVAILABLE, "it answered %d%s%.64s; %s%s",
                 reply->status, code.length ? " " : "", buf_text(&code), refusal.advice,
                 refusal.outcome == KEYS_REFUSED ? s3_credentials_source(client->credentials) : "");
    return refusal.outcome;
}

static enum outcome attempt(struct s3_client *client, const struct s3_call *call,
                            struct s3_reply *reply, struct error *err)
{
    cleanup_keys struct s3_keys keys = {0};
    if (s3_credentials_get(client->credentials, &keys, err) < 0)
        return TRY_AGAIN;
    if (send_signed(client, call, &keys, reply, err) == 0)
        return judge(client, reply, err);
    if (err->kind != ERROR_LOST && err->kind != ERROR_TIMEOUT)
        return FAILED;
    /* Either kind would be taken for the loss of a worker. */
    err->kind = ERROR_UNAVAILABLE;
    return TRY_AGAIN;
}

/* For between half of `ms` and all of it, so that those who failed together part. */
static void pause_about(int64_t ms)
{
    char digits[5];
    struct error ignored;
    long chance = random_hex(digits, sizeof digits, &ignored) < 0 ? 0 : strtol(digits, NULL, 16);
    clock_poll(NULL, 0, clock_now_ms() + ms - chance % (ms / 2));
}

int s3_call(struct s3_client *client, const struct s3_call *call, struct error *err)
{
    struct s3_reply reply = {.limit = call->limit};
    int64_t deadline = clock_now_ms() + RETRY_WITHIN_MS;
    enum outcome outcome;
    for (int attempts = 1;; attempts++) {
        outcome = attempt(client, call, &reply, err);
        bool again = outcome == TRY_AGAIN ||
                     (outcome == KEYS_REFUSED && s3_credentials_refused(client->credentials));
        if (!again || attempts == ATTEMPTS_MAX || clock_now_ms() >= deadline)
            break;
        pause_about((int64_t)FIRST_PAUSE_MS << (attempts - 1));
    }
    if (outcome == DONE && call->out)
        buf_append(call->out, buf_text(&reply.body), reply.body.length);
    buf_free(&reply.body);
    if (outcome == DONE)
        return call->out ? buf_check(call->out, err) : 0;
    err->errnum = outcome == TRY_AGAIN ? EAGAIN : 0;
    return error_wrap(err, "the object store (SANDBOX_OBJECT_STORE_URL)");
}
