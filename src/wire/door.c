/* Knocks and their answers. */
#include "wire/door.h"

#include <endian.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "base/io.h"
#include "base/util.h"
#include "wire/chunk.h"
#include "wire/revision.h"

#define HEX_DIGITS "0123456789abcdef"
#define MAGIC_BYTES 8
#define REVISION_DIGITS 16

struct knock {
    char magic[MAGIC_BYTES];
    char revision[REVISION_DIGITS];
    struct door_secret secret;
    uint64_t fence;
};

struct answer {
    char magic[MAGIC_BYTES];
    char revision[REVISION_DIGITS];
    uint64_t verdict;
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
    for (size_t i = 0; i < sizeof hashed.digest; i++)
        snprintf(verifier.text + 2 * i, 3, "%02x", hashed.digest[i]);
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

static int heed(const struct answer *answer, struct error *err)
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
    struct knock knock = {.secret = *secret, .fence = htole64(fence)};
    memcpy(knock.magic, knock_magic, sizeof knock.magic);
    memcpy(knock.revision, wire_revision(), sizeof knock.revision);
    /* A new socket has room for it. */
    if (send(socket, &knock, sizeof knock, MSG_NOSIGNAL | MSG_DONTWAIT) != (ssize_t)sizeof knock)
        return error_set(err, ERROR_LOST, "knock: the connection was closed");

    struct answer answer;
    if (io_read_exact(socket, &answer, sizeof answer, deadline_ms, err) == 0)
        return heed(&answer, err);
    if (err->kind != ERROR_TIMEOUT)
        err->kind = ERROR_LOST;
    return error_wrap(err, "knock");
}

enum door_verdict door_judge(const char bytes[DOOR_KNOCK_BYTES],
                             const struct door_verifier *verifier, uint64_t *fence)
{
    struct knock knock;
    memcpy(&knock, bytes, sizeof knock);
    struct door_verifier shown = door_verifier_of(&knock.secret);
    explicit_bzero(&knock.secret, sizeof knock.secret);
    if (CRYPTO_memcmp(shown.text, verifier->text, sizeof shown.text) != 0 ||
        memcmp(knock.magic, knock_magic, MAGIC_BYTES) != 0)
        return DOOR_WRONG_SECRET;
    if (memcmp(knock.revision, WIRE_REVISION, REVISION_DIGITS) != 0)
        return DOOR_OTHER_REVISION;
    if (le64toh(knock.fence) < *fence)
        return DOOR_STALE_FENCE;
    *fence = le64toh(knock.fence);
    return DOOR_ADMITTED;
}

void door_answer(int socket, enum door_verdict verdict)
{
    struct answer answer = {.verdict = htole64((uint64_t)verdict)};
    memcpy(answer.magic, answer_magic, sizeof answer.magic);
    if (verdict != DOOR_WRONG_SECRET)
        memcpy(answer.revision, wire_revision(), sizeof answer.revision);
    send(socket, &answer, sizeof answer, MSG_NOSIGNAL | MSG_DONTWAIT);
}
