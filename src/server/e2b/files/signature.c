/* Signed URLs. A signature is "v1_" and the SHA-256 of PATH:OPERATION:USER:TOKEN[:EXPIRY], in
 * base64 without its padding. */
#include <limits.h>
#include <string.h>

#include "base/base64.h"
#include "base/util.h"
#include "server/e2b/files/files.h"

#define VERSION "v1_"
#define EXPIRY_MAX_DIGITS 18

struct claim {
    const char *path, *operation, *user;
    const char *expiry; /* or NULL */
    struct key_digest digest;
};

static int refuse_signature(struct error *err)
{
    return error_set(err, ERROR_UNAUTHORIZED,
                     "invalid signature: it is for another request, or its sandbox is not running");
}

static bool is_time(const char *text)
{
    const char *digits = text + (*text == '-');
    size_t length = strspn(digits, "0123456789");
    return length && length <= EXPIRY_MAX_DIGITS && !digits[length];
}

static int read_claim(const struct http_call *call, const char *signature, struct claim *claim,
                      struct error *err)
{
    *claim = (struct claim){
        .path = api_query_text(call, "path"),
        .operation = strcmp(http_method(call), "POST") == 0 ? "write" : "read",
        .user = api_query_text(call, "username"),
        .expiry = http_query(call, "signature_expiration"),
    };
    /* The path alone may hold a colon, or one text could be read as two requests. */
    bool root;
    if (e2b_read_user(claim->user, &root, err) < 0)
        return -1;
    if (claim->expiry && !is_time(claim->expiry))
        return error_set(err, ERROR_INVALID, "signature_expiration must be Unix seconds");
    if (strlen(claim->path) >= PATH_MAX || !starts_with(signature, VERSION))
        return refuse_signature(err);

    cleanup_json json_t *padded = json_sprintf("%s=", signature + strlen(VERSION));
    cleanup_buf struct buf digest = {0};
    if (base64_decode(padded, &digest, err) < 0 || digest.length != sizeof claim->digest.bytes)
        return refuse_signature(err);
    memcpy(claim->digest.bytes, digest.data, digest.length);
    return 0;
}

static bool is_signed_by(void *context, const json_t *terms)
{
    const struct claim *claim = context;
    const char *token = json_get_text(terms, "access_token");
    cleanup_buf struct buf text = {0};
    buf_printf(&text, "%s:%s:%s:%s", claim->path, claim->operation, claim->user, token);
    if (claim->expiry)
        buf_printf(&text, ":%s", claim->expiry);
    struct key_digest digest = key_digest(buf_text(&text));
    return *token && !text.failed && key_digests_equal(&digest, &claim->digest);
}

int files_authorize(void *context, const struct http_call *call, enum http_access access,
                    json_t **identity, struct error *err)
{
    const struct e2b *e2b = context;
    const char *signature = http_query(call, "signature");
    bool named = e2b_target_of(call).named;
    if (named && (!signature || http_header(call, "X-Access-Token")))
        return e2b_authorize_daemon(context, call, access, identity, err);
    if (!signature)
        return error_set(err, ERROR_UNAUTHORIZED,
                         "use a signed URL, or send E2b-Sandbox-Id and X-Access-Token");

    struct claim claim;
    cleanup_json json_t *terms = NULL;
    if (read_claim(call, signature, &claim, err) < 0 ||
        (named && e2b_find_terms(e2b, call, &terms, err) < 0))
        return -1;
    if (!named)
        terms = rentals_find(e2b->rentals, is_signed_by, &claim);
    if (!terms || !is_signed_by(&claim, terms))
        return refuse_signature(err);
    /* Clients compare these words. */
    if (claim.expiry && strtoll(claim.expiry, NULL, 10) < clock_wall_ms() / 1000)
        return error_set(err, ERROR_UNAUTHORIZED, "signature is already expired");
    *identity = TAKE(terms);
    return 0;
}
