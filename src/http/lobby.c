/* Counting connections, and putting strangers and idlers out to make room. */
#include "http/lobby.h"

#include <sys/socket.h>

#include "base/util.h"

void lobby_init(struct lobby *lobby, unsigned seats)
{
    *lobby = (struct lobby){.mutex = PTHREAD_MUTEX_INITIALIZER,
                            .free_seats = seats,
                            .strangers_share = (seats + 7) / 8};
    TAILQ_INIT(&lobby->strangers.seats);
    TAILQ_INIT(&lobby->resting.seats);
}

/* With the mutex held, as are the next two. `line` may be NULL. */
static void move(struct seat *seat, struct seat_line *line)
{
    if (seat->line) {
        TAILQ_REMOVE(&seat->line->seats, seat, link);
        seat->line->length--;
    }
    seat->line = seat->taken ? line : NULL;
    if (seat->line) {
        TAILQ_INSERT_TAIL(&seat->line->seats, seat, link);
        seat->line->length++;
    }
}

static void vacate(struct lobby *lobby, struct seat *seat)
{
    move(seat, NULL);
    lobby->free_seats += seat->taken;
    seat->taken = false;
}

/* Were strangers always first, callers who arrive together would put one another out before they
 * could show a key. Were they always last, anybody could close every resting connection. */
static struct seat *next_to_make_way(const struct lobby *lobby)
{
    bool spare = lobby->resting.length && lobby->strangers.length < lobby->strangers_share;
    return TAILQ_FIRST(spare ? &lobby->resting.seats : &lobby->strangers.seats);
}

bool lobby_enter(struct lobby *lobby, struct seat *seat, int fd)
{
    SCOPED_LOCK(&lobby->mutex);
    struct seat *other = lobby->free_seats ? NULL : next_to_make_way(lobby);
    if (other) {
        shutdown(other->fd, SHUT_RDWR);
        vacate(lobby, other);
    }
    *seat = (struct seat){.fd = fd, .taken = lobby->free_seats > 0};
    lobby->free_seats -= seat->taken;
    move(seat, &lobby->strangers);
    return seat->taken;
}

bool lobby_vouch(struct lobby *lobby, struct seat *seat)
{
    SCOPED_LOCK(&lobby->mutex);
    move(seat, NULL);
    return seat->taken;
}

void lobby_rest(struct lobby *lobby, struct seat *seat)
{
    SCOPED_LOCK(&lobby->mutex);
    move(seat, &lobby->resting);
}

void lobby_doubt(struct lobby *lobby, struct seat *seat)
{
    SCOPED_LOCK(&lobby->mutex);
    move(seat, &lobby->strangers);
}

void lobby_leave(struct lobby *lobby, struct seat *seat)
{
    SCOPED_LOCK(&lobby->mutex);
    vacate(lobby, seat);
}
