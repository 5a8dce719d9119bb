/* What Valkey holds for a deployment: the machine, what replicas tell one another beside it, and
 * the form of both in bytes. */
#pragma once

#include "pool/machine.h"

#define SERVER_ID_SIZE 41

/* Kept until the ticket's replica has seen it. */
struct refusal {
    uint64_t replica;
    uint64_t lease;
    enum obstacle obstacle;
};

struct shared_notes {
    uint64_t version; /* one more with each swap */
    bool solitary;    /* the workers are those of one replica's own controller */

    /* For trust.c. */
    char server[SERVER_ID_SIZE]; /* the run of Valkey under which it was written */
    uint64_t restored_version;   /* the one that this run began with */
    int64_t doubted_at;          /* when that was noticed */
    size_t witness_count;        /* replicas that have yet to say that they saw no later one */
    uint64_t witnesses[POOL_REPLICAS_MAX];

    char image[WORKER_IMAGE_SIZE];
    char create_error[ERROR_MESSAGE_MAX];
    char list_error[ERROR_MESSAGE_MAX];
};

/* Zero-initialise it. */
struct shared_state {
    struct pool_machine machine;
    struct shared_notes notes;
    struct buf refusals; /* of struct refusal */
};

void shared_state_free(struct shared_state *state);

/* Replaces `out`. The state is not changed. */
int shared_state_encode(struct shared_state *state, struct buf *out, struct error *err);

/* A state that it accepts is safe to step. ERROR_DAMAGED is for bytes that no Berth wrote, and
 * ERROR_UNAVAILABLE for a newer Berth's. */
int shared_state_decode(struct shared_state *state, const void *data, size_t length,
                        struct error *err);
