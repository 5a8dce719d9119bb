/* Counting connections, and putting strangers out to make room. */
#include "http/lobby.h"

#include <sys/socket.h>

#include "base/util.h"

void lobby_init(struct lobby *lobby, unsigned seats)
{
    *lobby = (struct lobby){.mutex = PTHREAD_MUTEX_INITIALIZER, .free_seats = seats};
    TAILQ_INIT(&lobby->strangers);
}

/* With the mutex held, as is the next. */
static void set_stranger(struct lobby *lobby, struct seat *seat, bool stranger)
{
    if (seat->stranger)
        TAILQ_REMOVE(&lobby->strangers, seat, link);
    seat->stranger = stranger && seat->taken;
    if (seat->stranger)
        TAILQ_INSERT_TAIL(&lobby->strangers, seat, link);
}

static void vacate(struct lobby *lobby, struct seat *seat)
{
    set_stranger(lobby, seat, false);
    lobby->free_seats += seat->taken;
    seat->taken = false;
}

bool lobby_enter(struct lobby *lobby, struct seat *seat, int fd)
{
    SCOPED_LOCK(&lobby->mutex);
    struct seat *oldest = TAILQ_FIRST(&lobby->strangers);
    if (!lobby->free_seats && oldest) {
        shutdown(oldest->fd, SHUT_RDWR);
        vacate(lobby, oldest);
    }
    *seat = (struct seat){.fd = fd, .taken = lobby->free_seats > 0};
    lobby->free_seats -= seat->taken;
    set_stranger(lobby, seat, true);
    return seat->taken;
}

bool lobby_vouch(struct lobby *lobby, struct seat *seat)
{
    SCOPED_LOCK(&lobby->mutex);
    set_stranger(lobby, seat, false);
    return seat->taken;
}

void lobby_doubt(struct lobby *lobby, struct seat *seat)
{
    SCOPED_LOCK(&lobby->mutex);
    set_stranger(lobby, seat, true);
}

void lobby_leave(struct lobby *lobby, struct seat *seat)
{
    SCOPED_LOCK(&lobby->mutex);
    vacate(lobby, seat);
}
