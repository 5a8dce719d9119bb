/* Knocks and their answers. */
#include "wire/door.h"

#include <endian.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "base/hex.h"
#include "base/io.h"
#include "base/random.h"
#include "base/util.h"
#include "wire/chunk.h"
#include "wire/revision.h"

#define HEX_DIGITS "0123456789abcdef"
#define MAGIC_BYTES 8
#define REVISION_DIGITS 16
#define NONCE_BYTES 16

struct knock {
    char magic[MAGIC_BYTES];
    char revision[REVISION_DIGITS];
    char nonce[NONCE_BYTES];
    struct door_secret seal;
    uint64_t fence;
};

struct answer {
    char magic[MAGIC_BYTES];
    char revision[REVISION_DIGITS];
    uint64_t verdict;
    struct door_secret proof;
};

_Static_assert(sizeof(struct knock) == DOOR_KNOCK_BYTES, "a knock has no padding");
_Static_assert(sizeof WIRE_REVISION == REVISION_DIGITS + 1, "the revision fills its field");

static const char knock_magic[] = "BERTHKNK";
static const char answer_magic[] = "BERTHANS";

const char *wire_revision(void)
{
    return WIRE_REVISION;
}

struct door_verifier door_verifier_of(const struct door_secret *secret)
{
    struct chunk_ref hashed = chunk_ref_of(secret->bytes, sizeof secret->bytes);
    struct door_verifier verifier;
    hex_encode(verifier.text, sizeof verifier.text, hashed.digest);
    return verifier;
}

int door_verifier_parse(const char *text, struct door_verifier *out, struct error *err)
{
    size_t digits = sizeof out->text - 1;
    if (strspn(text, HEX_DIGITS) != digits || text[digits])
        return error_set(err, ERROR_INVALID, "a verifier must be %zu hex digits", digits);
    memcpy(out->text, text, sizeof out->text);
    return 0;
}

void door_tune(int socket)
{
    static const struct {
        int level, name, value;
    } options[] = {
        {IPPROTO_TCP, TCP_NODELAY, 1},          {SOL_SOCKET, SO_KEEPALIVE, 1},
        {IPPROTO_TCP, TCP_KEEPIDLE, 10},        {IPPROTO_TCP, TCP_KEEPINTVL, 5},
        {IPPROTO_TCP, TCP_USER_TIMEOUT, 30000}, /* for probes, and for data too */
    };
    for (size_t i = 0; i < ARRAY_SIZE(options); i++)
        setsockopt(socket, options[i].level, options[i].name, &options[i].value, sizeof(int));
}

static struct door_secret derive(const struct door_verifier *verifier, const struct knock *knock,
                                 char purpose)
{
    char input[DOOR_VERIFIER_SIZE + NONCE_BYTES];
    memcpy(input, verifier->text, DOOR_VERIFIER_SIZE - 1);
    memcpy(input + DOOR_VERIFIER_SIZE - 1, knock->nonce, NONCE_BYTES);
    input[sizeof input - 1] = purpose;
    struct chunk_ref hashed = chunk_ref_of(input, sizeof input);
    struct door_secret derived;
    memcpy(derived.bytes, hashed.digest, sizeof derived.bytes);
    return derived;
}

/* Turns the secret into the seal, and back. */
static void toggle_seal(struct knock *knock, const struct door_verifier *verifier)
{
    struct door_secret pad = derive(verifier, knock, 'K');
    for (size_t i = 0; i < sizeof pad.bytes; i++)
        knock->seal.bytes[i] ^= pad.bytes[i];
}

static int heed(const struct answer *answer, struct door_secret proof, struct error *err)
{
    char revision[REVISION_DIGITS + 1] = "";
    memcpy(revision, answer->revision, REVISION_DIGITS);
    uint64_t verdict = le64toh(answer->verdict);
    if (memcmp(answer->magic, answer_magic, MAGIC_BYTES) != 0 || verdict > DOOR_STALE_FENCE ||
        (verdict != DOOR_WRONG_SECRET && strspn(revision, HEX_DIGITS) != REVISION_DIGITS))
        return error_set(err, ERROR_LOST, "what answers at the worker's address is not a guest");
    if (verdict == DOOR_WRONG_SECRET)
        return error_set(err, ERROR_GONE,
                         "the guest refuses the secret: it is another worker, or was made under "
                         "another SANDBOX_CONTROLLER_TOKEN");
    if (CRYPTO_memcmp(&answer->proof, &proof, sizeof proof) != 0)
        return error_set(err, ERROR_GONE, "what answers at the worker's address is not its guest");
    if (verdict == DOOR_OTHER_REVISION || strcmp(revision, WIRE_REVISION) != 0)
        return error_set(err, ERROR_INVALID,
                         "revision mismatch: the service is at %s and the worker at %s; deploy "
                         "both from one build",
                         WIRE_REVISION, revision);
    if (verdict == DOOR_STALE_FENCE)
        return error_set(err, ERROR_CONFLICT, "the worker has a newer owner");
    return 0;
}

int door_knock(int socket, const struct door_secret *secret, uint64_t fence, int64_t deadline_ms,
               struct error *err)
{
    struct knock knock = {.seal = *secret, .fence = htole64(fence)};
    struct door_verifier verifier = door_verifier_of(secret);
    char nonce[NONCE_BYTES + 1];
    if (random_hex(nonce, sizeof nonce, err) < 0)
        return -1;
    memcpy(knock.nonce, nonce, sizeof knock.nonce);
    toggle_seal(&knock, &verifier);
    memcpy(knock.magic, knock_magic, sizeof knock.magic);
    memcpy(knock.revision, wire_revision(), sizeof knock.revision);
    /* A new socket has room for it. */
    if (send(socket, &knock, sizeof knock, MSG_NOSIGNAL | MSG_DONTWAIT) != (ssize_t)sizeof knock)
        return error_set(err, ERROR_LOST, "knock: the connection was closed");

    struct answer answer;
    if (io_read_exact(socket, &answer, sizeof answer, deadline_ms, err) == 0)
        return heed(&answer, derive(&verifier, &knock, 'A'), err);
    if (err->kind != ERROR_TIMEOUT)
        err->kind = ERROR_LOST;
    return error_wrap(err, "knock");
}

struct door_ruling door_judge(const char bytes[DOOR_KNOCK_BYTES],
                              const struct door_verifier *verifier, uint64_t *fence)
{
    struct knock knock;
    memcpy(&knock, bytes, sizeof knock);
    toggle_seal(&knock, verifier);
    struct door_verifier shown = door_verifier_of(&knock.seal);
    explicit_bzero(&knock.seal, sizeof knock.seal);
    if (CRYPTO_memcmp(shown.text, verifier->text, sizeof shown.text) != 0 ||
        memcmp(knock.magic, knock_magic, MAGIC_BYTES) != 0)
        return (struct door_ruling){.verdict = DOOR_WRONG_SECRET};

    struct door_ruling ruling = {DOOR_ADMITTED, derive(verifier, &knock, 'A')};
    if (memcmp(knock.revision, WIRE_REVISION, REVISION_DIGITS) != 0)
        ruling.verdict = DOOR_OTHER_REVISION;
    else if (le64toh(knock.fence) < *fence)
        ruling.verdict = DOOR_STALE_FENCE;
    else
        *fence = le64toh(knock.fence);
    return ruling;
}

void door_answer(int socket, const struct door_ruling *ruling)
{
    struct answer answer = {.verdict = htole64((uint64_t)ruling->verdict), .proof = ruling->proof};
    memcpy(answer.magic, answer_magic, sizeof answer.magic);
    if (ruling->verdict != DOOR_WRONG_SECRET)
        memcpy(answer.revision, wire_revision(), sizeof answer.revision);
    send(socket, &answer, sizeof answer, MSG_NOSIGNAL | MSG_DONTWAIT);
}
