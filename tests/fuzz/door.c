/* Both sides of the door, against its bytes as wire/door.h gives them, written out again here. */
#include "wire/door.h"

#include <openssl/sha.h>
#include <pthread.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/cursor.h"
#include "base/io.h"
#include "base/util.h"
#include "fuzz.h"

enum {
    REVISION_AT = 8,
    REVISION_BYTES = 16,
    NONCE_AT = 24,
    NONCE_BYTES = 16,
    FENCE_AT = 72
};
enum {
    VERDICT_AT = 24,
    PROOF_AT = 32,
    ANSWER_BYTES = 64
};

#define FENCE 5

static const struct door_secret secret = {"what only the replicas know"};

static struct door_secret derive(const char *nonce, char purpose)
{
    struct door_verifier verifier = door_verifier_of(&secret);
    cleanup_buf struct buf text = {0};
    struct door_secret digest;
    buf_puts(&text, verifier.text);
    buf_append(&text, nonce, NONCE_BYTES);
    buf_append(&text, &purpose, 1);
    REQUIRE(SHA256((const unsigned char *)buf_text(&text), text.length, digest.bytes));
    return digest;
}

static void put_knock(struct buf *out, const char *revision, const char *nonce, uint64_t fence)
{
    struct door_secret seal = derive(nonce, 'K');
    for (size_t i = 0; i < sizeof seal.bytes; i++)
        seal.bytes[i] ^= secret.bytes[i];
    buf_puts(out, "BERTHKNK");
    buf_append(out, revision, REVISION_BYTES);
    buf_append(out, nonce, NONCE_BYTES);
    buf_append(out, seal.bytes, sizeof seal.bytes);
    buf_put_number(out, fence, 8);
}

static void put_answer(struct buf *out, enum door_verdict verdict, const char *nonce)
{
    static const char nothing[REVISION_BYTES];
    bool stranger = verdict == DOOR_WRONG_SECRET;
    struct door_secret proof = stranger ? (struct door_secret){0} : derive(nonce, 'A');
    buf_puts(out, "BERTHANS");
    buf_append(out, stranger ? nothing : wire_revision(), REVISION_BYTES);
    buf_put_number(out, verdict, 8);
    buf_append(out, proof.bytes, sizeof proof.bytes);
}

/* A knock, and then the fence that the guest has. */
void fuzz_knock_seed(struct buf *seed)
{
    put_knock(seed, wire_revision(), "0123456789abcdef", FENCE);
    buf_put_number(seed, FENCE, 8);
}

static void check_answer(const struct door_ruling *ruling, const char *nonce)
{
    struct error err;
    int pair[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) == 0);
    cleanup_close int guest = pair[0], replica = pair[1];
    cleanup_buf struct buf expected = {0};
    char answer[ANSWER_BYTES];
    put_answer(&expected, ruling->verdict, nonce);
    door_answer(guest, ruling);
    close_fd(&guest);
    REQUIRE(io_read_exact(replica, answer, sizeof answer, NO_DEADLINE, &err) == 0);
    REQUIRE(span_equal(span_of(&expected), (struct span){answer, sizeof answer}));
}

/* Only the secret opens the door or moves the fence, and a stranger is told nothing. */
void fuzz_knock(struct span input)
{
    char knock[DOOR_KNOCK_BYTES + 8] = {0};
    memcpy(knock, input.data, MIN(input.length, sizeof knock));
    struct cursor fences = {knock + FENCE_AT, 16, false};
    uint64_t offered = cursor_number(&fences, 8);
    uint64_t held = cursor_number(&fences, 8);

    cleanup_buf struct buf sealed = {0};
    put_knock(&sealed, knock + REVISION_AT, knock + NONCE_AT, offered);
    enum door_verdict expected = offered < held ? DOOR_STALE_FENCE : DOOR_ADMITTED;
    if (memcmp(knock + REVISION_AT, wire_revision(), REVISION_BYTES) != 0)
        expected = DOOR_OTHER_REVISION;
    if (!span_equal(span_of(&sealed), (struct span){knock, DOOR_KNOCK_BYTES}))
        expected = DOOR_WRONG_SECRET;

    struct door_verifier verifier = door_verifier_of(&secret);
    uint64_t fence = held;
    struct door_ruling ruling = door_judge(knock, &verifier, &fence);
    REQUIRE(ruling.verdict == expected);
    REQUIRE(fence == (expected == DOOR_ADMITTED ? offered : held));
    check_answer(&ruling, knock + NONCE_AT);
}

/* A true answer depends on the knock's nonce. So the input is the bits to flip in one, and a short
 * input cuts it short. */
void fuzz_knock_answer_seed(struct buf *seed)
{
    static const char no_damage[ANSWER_BYTES];
    buf_append(seed, no_damage, sizeof no_damage);
}

struct doorman {
    int socket;
    struct span damage;
};

static void *answer_with_damage(void *context)
{
    struct doorman *doorman = context;
    struct error err;
    char knock[DOOR_KNOCK_BYTES];
    cleanup_buf struct buf expected = {0}, answer = {0};
    REQUIRE(io_read_exact(doorman->socket, knock, sizeof knock, NO_DEADLINE, &err) == 0);
    put_knock(&expected, wire_revision(), knock + NONCE_AT, FENCE);
    REQUIRE(span_equal(span_of(&expected), (struct span){knock, sizeof knock}));

    put_answer(&answer, DOOR_ADMITTED, knock + NONCE_AT);
    REQUIRE(answer.length == ANSWER_BYTES);
    for (size_t i = 0; i < doorman->damage.length; i++)
        answer.data[i] = (char)(answer.data[i] ^ doorman->damage.data[i]);
    REQUIRE(io_write_all(doorman->socket, answer.data, doorman->damage.length, &err) == 0);
    close_fd(&doorman->socket);
    return NULL;
}

static bool intact(struct span damage, size_t from, size_t to)
{
    while (from < MIN(to, damage.length) && !damage.data[from])
        from++;
    return from == to;
}

/* Only the true answer lets a replica in, and without the proof no verdict is believed. */
void fuzz_knock_answer(struct span input)
{
    int pair[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) == 0);
    cleanup_close int replica = pair[0];
    struct span damage = {input.data, MIN(input.length, (size_t)ANSWER_BYTES)};
    struct doorman doorman = {pair[1], damage};
    pthread_t thread;
    struct error err;
    REQUIRE(pthread_create(&thread, NULL, answer_with_damage, &doorman) == 0);
    int result = door_knock(replica, &secret, FENCE, NO_DEADLINE, &err);
    REQUIRE(pthread_join(thread, NULL) == 0);

    REQUIRE((result == 0) == intact(damage, 0, ANSWER_BYTES));
    if (result == 0)
        return;
    if (damage.length < ANSWER_BYTES || !intact(damage, 0, REVISION_AT))
        REQUIRE(err.kind == ERROR_LOST);
    if (!intact(damage, PROOF_AT, ANSWER_BYTES))
        REQUIRE(err.kind == ERROR_LOST || err.kind == ERROR_GONE);
    if (err.kind == ERROR_CONFLICT)
        REQUIRE(intact(damage, 0, VERDICT_AT) && damage.data[VERDICT_AT] == DOOR_STALE_FENCE);
    for (const char *at = err.message; *at; at++)
        REQUIRE(*at >= ' ' && *at <= '~');
}
