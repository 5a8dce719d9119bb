/* Base64 in JSON strings, mostly by OpenSSL. */
#include "base/base64.h"

#include <limits.h>
#include <openssl/evp.h>
#include <string.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "base/util.h"

#ifdef __x86_64__
/* Encodes 24 bytes a step, where OpenSSL takes 3, and returns how many it has done. The method is
 * that of Mula and Lemire, "Faster Base64 Encoding and Decoding using AVX2 Instructions". */
__attribute__((target("avx2"))) static size_t encode_wide(char *text, const char *data,
                                                          size_t length)
{
    const __m256i spread = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(1, 0, 2, 1, 4, 3, 5, 4, 7, 6, 8, 7, 10, 9, 11, 10));
    /* From a value to its character: for the small letters, ten digits, + and /, and capitals. */
    const __m256i distances = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(71, -4, -4, -4, -4, -4, -4, -4, -4, -4, -4, -19, -16, 65, 0, 0));
    size_t done = 0;
    for (; length - done >= 12 + sizeof(__m128i); done += 24, text += 32) {
        __m256i bytes = _mm256_shuffle_epi8(
            _mm256_loadu2_m128i((const void *)(data + done + 12), (const void *)(data + done)),
            spread);
        /* The products are shifts, which bring each 6 bits to a byte of their own. */
        __m256i values = _mm256_mulhi_epu16(bytes & _mm256_set1_epi32(0x0fc0fc00),
                                            _mm256_set1_epi32(0x04000040)) |
                         _mm256_mullo_epi16(bytes & _mm256_set1_epi32(0x003f03f0),
                                            _mm256_set1_epi32(0x01000010));
        __m256i kinds = _mm256_subs_epu8(values, _mm256_set1_epi8(51)) |
                        (_mm256_cmpgt_epi8(_mm256_set1_epi8(26), values) & _mm256_set1_epi8(13));
        _mm256_storeu_si256((void *)text,
                            _mm256_add_epi8(values, _mm256_shuffle_epi8(distances, kinds)));
    }
    return done;
}
#endif

void base64_append(struct buf *out, const void *data, size_t length)
{
    out->failed |= length > INT_MAX / 4 * 3;
    size_t size = (length + 2) / 3 * 4;
    char *text = length ? buf_reserve(out, size) : NULL;
    if (!text)
        return;
    size_t done = 0;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        done = encode_wide(text, data, length);
#endif
    EVP_EncodeBlock((unsigned char *)text + done / 3 * 4, (const unsigned char *)data + done,
                    (int)(length - done));
    buf_grow(out, size);
}

json_t *base64_encode(const void *data, size_t length)
{
    cleanup_buf struct buf text = {0};
    base64_append(&text, data, length);
    return text.failed ? NULL : json_stringn_nocheck(buf_text(&text), text.length);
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
