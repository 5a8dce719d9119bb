/* Base64 in JSON strings, by OpenSSL. */
#include "base/base64.h"

#include <limits.h>
#include <openssl/evp.h>
#include <string.h>

#include "base/util.h"

json_t *base64_encode(const void *data, size_t length)
{
    cleanup_free unsigned char *text =
        length <= INT_MAX / 4 * 3 ? malloc(length / 3 * 4 + 5) : NULL;
    if (!text)
        return NULL;
    int written = EVP_EncodeBlock(text, data, (int)length);
    return json_stringn_nocheck((const char *)text, (size_t)written);
}

int base64_decode(const json_t *string, struct buf *out, struct error *err)
{
    /* OpenSSL takes "-" for the end of the data, and would drop the rest without a word. */
    const char *text = json_c_string(string);
    size_t length = json_string_length(string);
    if (!text || length > INT_MAX || strchr(text, '-'))
        return error_set(err, ERROR_INVALID, "not valid base64");

    unsigned char *room = (unsigned char *)buf_reserve(out, length / 4 * 3 + 3);
    EVP_ENCODE_CTX *context = room ? EVP_ENCODE_CTX_new() : NULL;
    if (!context)
        return error_no_memory(err);
    int body = 0;
    int rest = 0;
    EVP_DecodeInit(context);
    bool valid =
        EVP_DecodeUpdate(context, room, &body, (const unsigned char *)text, (int)length) >= 0 &&
        EVP_DecodeFinal(context, room + body, &rest) >= 0;
    EVP_ENCODE_CTX_free(context);
    buf_grow(out, valid ? (size_t)body + (size_t)rest : 0);
    return valid ? 0 : error_set(err, ERROR_INVALID, "not valid base64");
}
