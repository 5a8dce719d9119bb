/* The pool's state as Valkey holds it. One that is accepted can be written back, and stepped. */
#include "base/util.h"
#include "fuzz.h"
#include "pool/shared/state.h"

#define cleanup_state __attribute__((cleanup(shared_state_free)))

static void step(struct pool_machine *m, struct pool_event event, int64_t later_ms)
{
    struct error err;
    event.replica = 7;
    event.outcome = OUTCOME_DONE;
    REQUIRE(machine_step(m, &event, m->clock + later_ms, &err) >= 0);
    REQUIRE(m->effect_count <= m->effect_capacity && m->worker_count <= m->worker_capacity);
    REQUIRE(m->ticket_count <= m->ticket_capacity && m->member_count <= m->member_capacity);
}

void fuzz_pool_state_seed(struct buf *seed)
{
    struct error err;
    cleanup_state struct shared_state state = {0};
    struct pool_machine *m = &state.machine;
    struct pool_policy policy = {1, 0, 3, 3, 0, 300, 3, 30, 8, 1};
    REQUIRE(machine_init(m, &policy, 9000, "w", 1000, &err) == 0);
    machine_share(m, &(struct pool_terms){9000, 4000, 100}, 50, false);
    step(m, (struct pool_event){.type = EVENT_TICK}, 1);
    step(m, (struct pool_event){.type = EVENT_INVENTORY, .inventory = m->inventory_asked}, 1);
    for (uint64_t i = 1; i <= 2; i++)
        step(m, (struct pool_event){.type = EVENT_CREATED, .worker = i}, 1);
    for (uint64_t i = 1; i <= 3; i++) {
        step(m, (struct pool_event){.type = EVENT_ACQUIRE, .lease = i, .member = "ann"}, 1);
        step(m, (struct pool_event){.type = EVENT_PARK, .lease = 1, .bytes = 60}, 1);
    }
    REQUIRE(shared_state_encode(&state, seed, &err) == 0);
}

void fuzz_pool_state(struct span input)
{
    static const struct pool_event events[] = {
        {.type = EVENT_HEARTBEAT, .lease = 2},
        {.type = EVENT_CREATED, .worker = 3},
        {.type = EVENT_PARK, .lease = 2, .bytes = 60},
        {.type = EVENT_RELEASE, .lease = 3},
        {.type = EVENT_UNPARK, .lease = 1},
        {.type = EVENT_RESET, .worker = 1},
        {.type = EVENT_DIED, .worker = 2},
        {.type = EVENT_DELETED, .worker = 2},
    };
    struct error err;
    cleanup_state struct shared_state state = {0}, again = {0};
    cleanup_buf struct buf once = {0}, twice = {0};
    if (shared_state_decode(&state, input.data, input.length, &err) < 0) {
        REQUIRE(err.kind == ERROR_DAMAGED || err.kind == ERROR_UNAVAILABLE);
        return;
    }
    REQUIRE(shared_state_encode(&state, &once, &err) == 0);
    REQUIRE(shared_state_decode(&again, once.data, once.length, &err) == 0);
    REQUIRE(shared_state_encode(&again, &twice, &err) == 0);
    REQUIRE(span_equal(span_of(&once), span_of(&twice)));

    for (size_t i = 0; i < ARRAY_SIZE(events); i++)
        step(&state.machine, events[i], 1);
    step(&state.machine, (struct pool_event){.type = EVENT_TICK}, 1000000);
    step(&state.machine, (struct pool_event){.type = EVENT_GOODBYE}, 1);
}
