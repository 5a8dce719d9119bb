/* API keys. */
#include "auth/key.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <string.h>

#include "base/random.h"

#define PREFIX "e2b_"
#define KEY_MAX_LENGTH 256

int key_generate(char key[KEY_SIZE], struct error *err)
{
    memcpy(key, PREFIX, sizeof PREFIX);
    return random_hex(key + strlen(PREFIX), KEY_SIZE - strlen(PREFIX), err);
}

int key_check_form(const char *key, struct error *err)
{
    size_t length = 0;
    while (key[length] > ' ' && key[length] <= '~')
        length++;
    if (key[length] || !length || length > KEY_MAX_LENGTH)
        return error_set(err, ERROR_INVALID, "a key is 1 to %d ASCII characters, with no spaces",
                         KEY_MAX_LENGTH);
    return 0;
}

struct key_digest key_digest(const char *key)
{
    struct key_digest digest = {{0}};
    SHA256((const unsigned char *)key, strlen(key), digest.bytes);
    return digest;
}

bool key_digests_equal(const struct key_digest *one, const struct key_digest *other)
{
    /* All zeros is a hash that failed for want of memory, and must not equal another such. */
    static const struct key_digest failed;
    return CRYPTO_memcmp(one, other, sizeof *one) == 0 &&
           CRYPTO_memcmp(one, &failed, sizeof *one) != 0;
}
