/* The controller's token, and the secrets that come from it. */
#include "controller/api.h"

#include <openssl/hmac.h>
#include <string.h>

#define TOKEN_MIN 16
#define TOKEN_MAX 1024

int api_check_token(const struct settings *settings, struct error *err)
{
    const char *token = settings->controller_token;
    size_t length = 0;
    while (token[length] > ' ' && token[length] <= '~')
        length++;
    if (token[length] || length < TOKEN_MIN || length > TOKEN_MAX)
        return error_set(err, ERROR_INVALID,
                         "SANDBOX_CONTROLLER_TOKEN must be %d to %d ASCII characters, with no "
                         "space or line break, and the same for the controller and its replicas; "
                         "`openssl rand -hex 32` makes one",
                         TOKEN_MIN, TOKEN_MAX);
    return 0;
}

int api_secret_of(const struct settings *settings, const char *worker, struct door_secret *out,
                  struct error *err)
{
    cleanup_buf struct buf subject = {0};
    buf_append(&subject, settings->deployment_id, strlen(settings->deployment_id) + 1);
    buf_puts(&subject, worker);
    if (buf_check(&subject, err) < 0)
        return -1;
    const char *token = settings->controller_token;
    if (!HMAC(EVP_sha256(), token, (int)strlen(token), (const unsigned char *)subject.data,
              subject.length, out->bytes, NULL))
        return error_set(err, ERROR_INTERNAL, "OpenSSL cannot compute HMAC-SHA256");
    return 0;
}
