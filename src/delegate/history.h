/* A delegation's conversation, and the part of it that a model is sent. Pure.
 *
 * An exchange is an assistant's message with the results of its calls, and stays or goes as one.
 * When the room is full, the oldest are shed into a digest until half of it is free. Between two
 * such steps what is sent only grows at its end, so a provider's cache of it holds. */
#pragma once

#include "base/json.h"

/* Kept free for a note. */
#define HISTORY_NOTE_BYTES 500

struct history {
    /* All of them, oldest first: {messages, files, bytes, clipped?}. If there is `clipped`, it is
     * sent in place of `messages`, and `bytes` is its size. */
    json_t *exchanges;

    /* Private. */
    struct buf opening, digest;
    size_t shed;        /* how many exchanges the digest stands for */
    size_t fixed_bytes; /* of the system prompt, the tools and the opening */
    size_t kept_bytes;  /* of the exchanges that are not shed */
    size_t max_room;    /* what overflows have shown */
    int64_t max_tokens;
    double tokens_per_byte;
};

/* `max_tokens` bounds a call's input, unless it is 0. */
void history_init(struct history *history, const char *system, const json_t *tools,
                  const char *opening, int64_t max_tokens);
void history_free(struct history *history);

/* `files` is the array of paths that the exchange wrote. */
int history_add(struct history *history, json_t *messages, json_t *files, struct error *err);

/* Makes the next call fit. Returns how many exchanges it shed, or ERROR_TOO_LARGE if what cannot
 * be shed leaves no room to work in. */
int history_fit(struct history *history, struct error *err);

/* What to send, for the caller to own; and an estimate of it in tokens. */
json_t *history_messages(const struct history *history);
int64_t history_tokens(const struct history *history);

/* What the provider said of those messages: their real count, or that they are too long. The
 * second returns false if nothing is left to shed. */
void history_correct(struct history *history, int64_t tokens);
bool history_overflowed(struct history *history);
