/* The door: how a replica gets a channel to a guest that outlives its channels.
 *
 *     > knock    "BERTHKNK", revision: 16 hex digits, nonce: 16 bytes, seal: 32, fence: u64
 *     < answer   "BERTHANS", revision, verdict: u64, proof: 32 bytes
 *
 * After DOOR_ADMITTED the connection is a channel (channel.h), and after any other verdict it is
 * closed. These bytes never change, so that any two revisions can tell each other apart.
 *
 * The guest holds only the secret's digest, its verifier. So nothing in a worker opens a door.
 *
 * The seal is the secret xor SHA-256(verifier, nonce, "K"), and the proof is the same digest with
 * "A". So whoever has been given a dead worker's address learns nothing from a knock, and cannot
 * pass for that worker. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

#define DOOR_KNOCK_BYTES 80
#define DOOR_SECRET_BYTES 32
#define DOOR_VERIFIER_SIZE 65 /* in hex, with a NUL */

enum door_verdict {
    DOOR_ADMITTED,
    DOOR_WRONG_SECRET, /* this one is answered without the revision and the proof */
    DOOR_OTHER_REVISION,
    DOOR_STALE_FENCE,
};

struct door_secret {
    unsigned char bytes[DOOR_SECRET_BYTES];
};

struct door_verifier {
    char text[DOOR_VERIFIER_SIZE];
};

/* A digest of this folder's source, made at build time. */
const char *wire_revision(void);

struct door_verifier door_verifier_of(const struct door_secret *secret);
/* Refuses anything but 64 hex digits in lower case. */
int door_verifier_parse(const char *text, struct door_verifier *out, struct error *err);

/* Turns off delay on a TCP socket, and has it fail within half a minute of its peer's vanishing.
 * What a listener accepts inherits that. */
void door_tune(int socket);

/* The replica's side. A wrong secret or proof is ERROR_GONE, since another has that address now; a
 * stale fence is ERROR_CONFLICT; another revision is ERROR_INVALID, and names both. */
int door_knock(int socket, const struct door_secret *secret, uint64_t fence, int64_t deadline_ms,
               struct error *err);

struct door_ruling {
    enum door_verdict verdict;
    struct door_secret proof;
};

/* The guest's side. If it admits, it raises *fence to the knock's. */
struct door_ruling door_judge(const char knock[DOOR_KNOCK_BYTES],
                              const struct door_verifier *verifier, uint64_t *fence);
/* Does not wait. */
void door_answer(int socket, const struct door_ruling *ruling);
