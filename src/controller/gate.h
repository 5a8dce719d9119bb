/* Keeping requests in order, although a network does not.
 *
 * A replica that gives up on a create goes on to list or delete, and believes the answer. The
 * create must not take effect after that; nor must a late delete hit the next worker of its name.
 * So each request moves a counter on, each reply has a *stamp* that tells its value, and each
 * create or delete brings the last stamp that its sender saw. It is refused if that is older than
 * the last create or delete of its name, or for a create the last list. A sender that is still
 * waiting simply asks again with the new stamp.
 *
 * Any thread may call. */
#pragma once

#include "controller/api.h"
#include "controller/client.h"

struct gate;

/* One request's hold on a name. It stays where it is until gate_leave. */
struct gate_pass {
    struct gate_pass *next;
    const char *name;
    bool creating;
    bool behind; /* set by gate_enter: another request holds the name too */
};

int gate_open(struct gate **out, struct error *err);
/* Accepts NULL. */
void gate_close(struct gate *gate);

void gate_stamp(struct gate *gate, char stamp[API_STAMP_SIZE]);

/* Returns 1, or 0 if the stamp is stale, or is not one of this gate's. A create of a name that is
 * held is ERROR_CONFLICT. A delete goes on to gate_await_turn. */
int gate_enter(struct gate *gate, struct gate_pass *pass, const char *stamp, struct error *err);
/* Returns when all who entered earlier for that name have left. */
void gate_await_turn(struct gate *gate, const struct gate_pass *pass);
void gate_leave(struct gate *gate, struct gate_pass *pass);

/* Call it before the backend is asked. Appends the names being created, each followed by a NUL. */
void gate_list(struct gate *gate, struct buf *names);
