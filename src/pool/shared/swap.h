/* The deployment's key in Valkey, read and replaced through swap.lua. For one thread. */
#pragma once

#include "pool/shared/state.h"
#include "valkey/valkey.h"

#define SWAP_TAG_SIZE 40
#define REPLICA_TEXT_SIZE 17

struct swap {
    struct valkey *valkey;
    struct valkey_script script;
    struct buf key, channel;
    char replica[REPLICA_TEXT_SIZE];
    uint64_t attempts;

    /* From the latest reply. */
    char tag[SWAP_TAG_SIZE]; /* empty if there is no state */
    char server[SERVER_ID_SIZE];
    int64_t clock_offset_ms; /* what Valkey's clock is ahead of ours, or a little less */
};

struct swap_offer {
    const struct buf *state;
    const char *wake; /* the replicas that have news, in hex */
    int64_t turn_ms;
};

struct swap_result {
    bool swapped;
    bool changed; /* the key holds something that we have not seen: `state`, which may be empty */
    struct valkey_word state;
    int64_t wait_ms;   /* for our turn, at most; a message comes when it begins */
    redisReply *reply; /* owns the state */
};

/* Does not connect. Call swap_close whatever the result. */
int swap_open(struct swap *swap, const struct settings *settings, uint64_t replica,
              struct error *err);
void swap_close(struct swap *swap);

/* With a NULL `offer` it only reads. After a failure the offer may have been taken. */
int swap_call(struct swap *swap, const struct swap_offer *offer, struct swap_result *result,
              struct error *err);
void swap_result_free(struct swap_result *result);

/* Makes the next call bring the state, changed or not. */
void swap_forget(struct swap *swap);

int64_t swap_now_ms(const struct swap *swap);
