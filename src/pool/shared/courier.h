/* The Valkey store. One thread of each replica, the courier, carries its events to the shared
 * state:
 *
 *     events --> courier.c --> round.c: copy the latest state seen, step it, swap it in (swap.lua),
 *                   ^             |     and if another replica came first, do it again on theirs
 *                   |             v
 *     published wake-ups       news.c: find in each state what it asks of this replica
 *
 * Events that arrive during a round share the next one. What a replica has to do is read from the
 * state, never from a message or a reply, so losing either only delays it. trust.c decides whether
 * a state is to be believed at all.
 *
 * All but the first three functions are called with the pool's mutex held. */
#pragma once

#include "pool/driver.h"

/* Sets pool->courier, also on failure, and waits for the first try. It fails for bad settings or
 * a rival, but not because Valkey is down. */
int courier_start(struct pool *pool, struct error *err);
/* Tries once to deliver what is left, and says goodbye. Both accept NULL. */
void courier_stop(struct courier *courier);
void courier_free(struct courier *courier);

/* See the driver_ functions: step, tell, flush, refresh and check. */
int courier_ask(struct courier *courier, const struct pool_event *event, struct error *err);
void courier_post(struct courier *courier, const struct pool_event *event);
void courier_flush(struct courier *courier);
int courier_refresh(struct courier *courier, struct error *err);
int courier_check(const struct courier *courier, struct error *err);

/* Whether the work is still this replica's, by a state so recent that no other can give up on it
 * soon. Waits for such a state. */
bool courier_confirm(struct courier *courier, const struct pool_effect *work);
