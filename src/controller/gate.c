/* Stamps, and the names that requests hold. */
#include "controller/gate.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "base/random.h"
#include "base/util.h"

/* Names that share a slot only cost each other a second try. */
#define NAME_SLOTS 4096
#define RUN_DIGITS 16

struct gate {
    char run[RUN_DIGITS + 1]; /* so that no stamp outlasts a restart */
    pthread_mutex_t mutex;
    pthread_cond_t left;
    struct gate_pass *passes; /* the newest first */
    uint64_t counter;
    uint64_t listed_at;
    uint64_t touched_at[NAME_SLOTS];
};

int gate_open(struct gate **out, struct error *err)
{
    cleanup_free struct gate *gate = calloc(1, sizeof *gate);
    if (!gate)
        return error_no_memory(err);
    if (random_hex(gate->run, sizeof gate->run, err) < 0)
        return -1;
    pthread_mutex_init(&gate->mutex, NULL);
    pthread_cond_init(&gate->left, NULL);
    *out = TAKE(gate);
    return 0;
}

void gate_close(struct gate *gate)
{
    free(gate);
}

void gate_stamp(struct gate *gate, char stamp[API_STAMP_SIZE])
{
    SCOPED_LOCK(&gate->mutex);
    snprintf(stamp, API_STAMP_SIZE, "%s-%" PRIu64, gate->run, gate->counter);
}

static bool is_fresh(const struct gate *gate, const char *stamp, uint64_t oldest)
{
    if (strncmp(stamp, gate->run, RUN_DIGITS) != 0 || stamp[RUN_DIGITS] != '-')
        return false;
    char *end;
    uint64_t seen = strtoull(stamp + RUN_DIGITS + 1, &end, 10);
    return !*end && seen >= oldest && seen <= gate->counter;
}

static bool holds(const struct gate_pass *pass, const char *name)
{
    while (pass && strcmp(pass->name, name) != 0)
        pass = pass->next;
    return pass != NULL;
}

int gate_enter(struct gate *gate, struct gate_pass *pass, const char *stamp, struct error *err)
{
    uint64_t *touched_at =
        &gate->touched_at[hash_bytes(HASH_START, pass->name, strlen(pass->name)) % NAME_SLOTS];
    SCOPED_LOCK(&gate->mutex);
    if (!is_fresh(gate, stamp, MAX(*touched_at, pass->creating ? gate->listed_at : 0)))
        return 0;
    pass->behind = holds(gate->passes, pass->name);
    if (pass->creating && pass->behind)
        return error_set(err, ERROR_CONFLICT, "a worker named %s exists", pass->name);
    *touched_at = ++gate->counter;
    pass->next = gate->passes;
    gate->passes = pass;
    return 1;
}

void gate_await_turn(struct gate *gate, const struct gate_pass *pass)
{
    SCOPED_LOCK(&gate->mutex);
    while (holds(pass->next, pass->name))
        pthread_cond_wait(&gate->left, &gate->mutex);
}

void gate_leave(struct gate *gate, struct gate_pass *pass)
{
    SCOPED_LOCK(&gate->mutex);
    struct gate_pass **link = &gate->passes;
    while (*link != pass)
        link = &(*link)->next;
    *link = pass->next;
    pthread_cond_broadcast(&gate->left);
}

void gate_list(struct gate *gate, struct buf *names)
{
    SCOPED_LOCK(&gate->mutex);
    gate->listed_at = ++gate->counter;
    for (const struct gate_pass *pass = gate->passes; pass; pass = pass->next)
        if (pass->creating)
            buf_append(names, pass->name, strlen(pass->name) + 1);
}
