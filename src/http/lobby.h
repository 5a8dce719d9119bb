/* A listener's open connections, and which of them must make way when there are too many.
 *
 * A connection is a stranger until it is vouched for, and may rest between its requests. When all
 * seats are taken, a newcomer gets the seat of the oldest stranger or of the one that has rested
 * longest, whose socket is shut down. A time limit would not do: anybody can drip a request's head,
 * or ask for /healthz now and then. Any thread may call. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <sys/queue.h>

/* For a listener to take beyond its seats, since those that made way need a moment to end. */
#define LOBBY_SPARE 64U

struct seat {
    int fd;
    bool taken;
    struct seat_line *line; /* NULL if it need not make way */
    TAILQ_ENTRY(seat) link;
};

struct seat_line {
    TAILQ_HEAD(, seat) seats; /* oldest first */
    unsigned length;
};

struct lobby {
    pthread_mutex_t mutex;
    unsigned free_seats;
    unsigned strangers_share;
    struct seat_line strangers, resting;
};

/* It must not be moved afterwards. */
void lobby_init(struct lobby *lobby, unsigned seats);

/* Seats a stranger, or returns false if there is no room. Call lobby_leave before closing `fd`. */
bool lobby_enter(struct lobby *lobby, struct seat *seat, int fd);
/* Returns false if the seat has been lost. */
bool lobby_vouch(struct lobby *lobby, struct seat *seat);
/* Until it is vouched for again. */
void lobby_rest(struct lobby *lobby, struct seat *seat);
/* Makes it the youngest stranger. */
void lobby_doubt(struct lobby *lobby, struct seat *seat);
/* Accepts a seat that is zeroed, or was refused or lost. */
void lobby_leave(struct lobby *lobby, struct seat *seat);
