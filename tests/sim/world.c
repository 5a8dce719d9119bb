/* What really happens: callers come and go, the controller does as it is told or does not, and
 * now and then something upsets them all. */
#include <inttypes.h>
#include <stdio.h>

#include "agenda.h"
#include "base/util.h"

#define HEARTBEAT_MS (LEASE_TTL_MS / 3)
#define TRICKLE_GAP_MS 4000

#define PICK(sim, ...)                                  \
    ({                                                  \
        static const int64_t choices[] = {__VA_ARGS__}; \
        choices[sim_random(sim, ARRAY_SIZE(choices))];  \
    })

static const char *const member_names[MEMBERS + 1] = {NULL, "1", "2", "3", "4"};
static const char *const names_of_templates[TEMPLATES] = {NULL, "1", "2"};

static int64_t up_to(struct sim *sim, int64_t most)
{
    return (int64_t)sim_random(sim, (uint64_t)most + 1);
}

static bool one_in(struct sim *sim, uint64_t odds)
{
    return sim_random(sim, odds) == 0;
}

static bool fault(struct sim *sim)
{
    return !sim->world.calm && sim_random(sim, 100) < sim->world.fault_percent;
}

/* Mostly quick, sometimes slow, and now and then past the pool's patience. */
static int64_t latency(struct sim *sim)
{
    if (!fault(sim))
        return up_to(sim, 40);
    return one_in(sim, 20) ? POOL_ANSWER_TIMEOUT_MS + up_to(sim, 20000) : up_to(sim, 4000);
}

uint64_t key_of(const char *name)
{
    char *dash;
    uint64_t generation = strtoull(name, &dash, 10);
    return generation << 32 | strtoull(dash + 1, NULL, 10);
}

struct jail *world_jail(struct world *world, uint64_t key)
{
    for (size_t i = 0; i < world->jail_count; i++) {
        if (world->jails[i].key == key)
            return &world->jails[i];
    }
    return NULL;
}

static void add_jail(struct sim *sim, uint64_t key)
{
    REQUIRE(sim, sim->world.jail_count < SLOTS, "jails do not pile up");
    sim->world.jails[sim->world.jail_count++] = (struct jail){.key = key};
}

static void remove_jail(struct world *world, struct jail *jail)
{
    if (jail)
        *jail = world->jails[--world->jail_count];
}

static void post(struct sim *sim, int64_t delay_ms, struct pool_event event)
{
    agenda_add(sim, delay_ms, (struct happening){.type = MESSAGE, .event = event});
}

static void begin_create(struct sim *sim, const struct pool_effect *effect)
{
    uint64_t key = key_of(effect->name);
    struct pool_event answer = {
        .type = EVENT_CREATED, .replica = effect->replica, .worker = effect->worker};
    if (sim->now < sim->world.creates_fail_until || fault(sim)) {
        answer.outcome = one_in(sim, 2) ? OUTCOME_FAILED : OUTCOME_UNKNOWN;
        if (answer.outcome == OUTCOME_UNKNOWN && one_in(sim, 2))
            add_jail(sim, key);
        else if (answer.outcome == OUTCOME_UNKNOWN && one_in(sim, 10))
            agenda_add(sim, up_to(sim, 5000), (struct happening){.type = JAIL_APPEARS, .key = key});
        if (one_in(sim, 50))
            return;
    } else {
        answer.outcome = OUTCOME_DONE;
        add_jail(sim, key);
    }
    post(sim, latency(sim), answer);
}

static void begin_work(struct sim *sim, enum happening_type type, enum pool_event_type answer,
                       const struct pool_effect *effect)
{
    struct happening ending = {
        .type = type,
        .key = type == LIST_TAKEN ? 0 : key_of(effect->name),
        .event = {.type = answer,
                  .replica = effect->replica,
                  .worker = effect->worker,
                  .inventory = effect->inventory},
    };
    ending.event.outcome = OUTCOME_DONE;
    ending.event.fence = type == RESET_ENDS ? effect->fence : 0;
    if (fault(sim)) {
        ending.event.outcome = one_in(sim, 2) ? OUTCOME_FAILED : OUTCOME_UNKNOWN;
        ending.unanswered = one_in(sim, 30);
    }
    struct jail *jail = world_jail(&sim->world, ending.key);
    if (jail && type == RESET_ENDS)
        jail->hidden = one_in(sim, 2);
    agenda_add(sim, latency(sim), ending);
}

/* Another replica wants the lease, which its holder may have left. */
static void contest(struct sim *sim, struct pool_event holder)
{
    holder.type = EVENT_LEAVE;
    if (one_in(sim, 3))
        post(sim, up_to(sim, 100), holder);
    struct pool_event claim = {
        .type = EVENT_TAKE_OVER, .lease = ++sim->world.last_lease, .reclaim = holder.lease};
    if (one_in(sim, 5))
        claim = (struct pool_event){.type = EVENT_REVOKE, .lease = holder.lease};
    post(sim, up_to(sim, 500), claim);
}

static void begin_lease(struct sim *sim, const struct pool_effect *effect)
{
    struct jail *jail = world_jail(&sim->world, key_of(effect->name));
    if (jail) {
        jail->user = effect->lease;
        jail->occupied = true;
    }

    struct pool_event end = {
        .type = EVENT_RELEASE, .replica = effect->replica, .lease = effect->lease, .bytes = 1};
    bool contested = sim->world.shared && !sim->world.calm && one_in(sim, 6);
    if (contested)
        contest(sim, end);
    if (sim->world.calm) {
        post(sim, 10, end);
    } else if (fault(sim) && one_in(sim, 4)) {
        if (one_in(sim, 2)) /* the holder stalls, and otherwise it has crashed */
            post(sim, LEASE_TTL_MS + up_to(sim, 200) - 50, end);
    } else {
        end.type = one_in(sim, 5) ? EVENT_PARK : EVENT_RELEASE;
        int64_t length = up_to(sim, one_in(sim, 50) ? 100000 : PICK(sim, 5, 50, 500, 3000));
        struct happening holder = {.type = HOLDER_WAKES, .event = end, .until = sim->now + length};
        agenda_add(sim, MIN(length, HEARTBEAT_MS), holder);
    }
}

void world_carry_out(struct sim *sim, const struct pool_effect *effect)
{
    if (effect->type == EFFECT_GRANT)
        begin_lease(sim, effect);
    else if (effect->type == EFFECT_CREATE)
        begin_create(sim, effect);
    else if (effect->type == EFFECT_RESET)
        begin_work(sim, RESET_ENDS, EVENT_RESET, effect);
    else if (effect->type == EFFECT_DELETE)
        begin_work(sim, DELETE_ENDS, EVENT_DELETED, effect);
    else if (effect->type == EFFECT_LIST)
        begin_work(sim, LIST_TAKEN, EVENT_INVENTORY, effect);
}

static void deliver(struct sim *sim, const struct happening *happening)
{
    struct world *world = &sim->world;
    struct pool_event event = happening->event;
    if (happening->unanswered || happening->generation != world->generation ||
        replica_is_silent(sim, event.replica))
        return;
    /* A replica that does not hear that its event was applied sends it again. */
    if (world->shared && event.type == EVENT_RESET && fault(sim))
        post(sim, up_to(sim, 200), event);
    if (event.type == EVENT_RELEASE || event.type == EVENT_PARK) {
        for (size_t i = 0; i < world->jail_count; i++)
            world->jails[i].occupied &= world->jails[i].user != event.lease;
    }
    if (event.type == EVENT_PARK) {
        world->parked[event.lease % ARRAY_SIZE(world->parked)] = event.lease;
        if (!world->calm && one_in(sim, 4))
            post(sim, up_to(sim, 500),
                 (struct pool_event){.type = EVENT_UNPARK, .lease = event.lease});
    }
    event.names = happening->names.data;
    event.names_length = happening->names.length;
    sim_send(sim, event);
}

static void wake_holder(struct sim *sim, const struct happening *holder)
{
    if (sim->now >= holder->until) {
        deliver(sim, holder);
    } else if (holder->generation == sim->world.generation) {
        agenda_add(sim, MIN(holder->until - sim->now, HEARTBEAT_MS), *holder);
        struct happening beat = *holder;
        beat.event.type = EVENT_HEARTBEAT;
        deliver(sim, &beat);
    }
}

static void end_reset(struct sim *sim, struct happening *ending)
{
    struct jail *jail = world_jail(&sim->world, ending->key);
    if (!jail)
        ending->event.outcome = OUTCOME_FAILED;
    else if (ending->event.outcome == OUTCOME_DONE)
        *jail = (struct jail){.key = jail->key};
    else
        jail->hidden = false;
    deliver(sim, ending);
}

static void end_delete(struct sim *sim, const struct happening *ending)
{
    enum outcome outcome = ending->event.outcome;
    if (outcome == OUTCOME_DONE || (outcome == OUTCOME_UNKNOWN && one_in(sim, 2)))
        remove_jail(&sim->world, world_jail(&sim->world, ending->key));
    deliver(sim, ending);
}

static void take_list(struct sim *sim, const struct happening *request)
{
    const struct world *world = &sim->world;
    struct happening answer = *request;
    if (request->generation != world->generation)
        return;
    if (sim->now < world->lists_fail_until)
        answer.event.outcome = OUTCOME_FAILED;
    for (size_t i = 0; i < world->jail_count && answer.event.outcome == OUTCOME_DONE; i++) {
        uint64_t key = world->jails[i].key;
        if (!world->jails[i].hidden)
            buf_printf(&answer.names, "%" PRIu64 "-%" PRIu64 "%c", key >> 32, key & UINT32_MAX, 0);
    }
    REQUIRE(sim, !answer.names.failed, "the simulation has memory");
    answer.type = MESSAGE;
    agenda_add(sim, up_to(sim, 60), answer);
}

static void arrive(struct sim *sim)
{
    struct world *world = &sim->world;
    struct pool_event event = {
        .type = EVENT_ACQUIRE, .replica = replica_any(sim), .lease = ++world->last_lease};
    if (world->calm) {
        if (sim->now >= world->trickle_until)
            return;
        agenda_add(sim, TRICKLE_GAP_MS, (struct happening){.type = ARRIVAL});
    } else {
        int64_t gap = one_in(sim, 3) ? 0 : (int64_t)sim_random(sim, world->arrival_gap_ms);
        agenda_add(sim, gap, (struct happening){.type = ARRIVAL});
        event.member = member_names[sim_random(sim, MEMBERS + 1)];
        event.template = names_of_templates[sim_random(sim, world->templates_in_use)];
        event.held = one_in(sim, 6);
        event.one_call = world->shared && one_in(sim, 2);
        if (one_in(sim, 4))
            event.reclaim = world->parked[sim_random(sim, ARRAY_SIZE(world->parked))];
        if (one_in(sim, 12))
            post(sim, up_to(sim, 500),
                 (struct pool_event){
                     .type = EVENT_RELEASE, .replica = event.replica, .lease = event.lease});
    }
    sim_send(sim, event);
}

static struct pool_policy random_policy(struct sim *sim, int64_t version)
{
    struct pool_policy policy = {.version = version};
    policy.pool_max_allocated = PICK(sim, 1, 2, 3, 4, 4, 6, 8, 12, 32);
    policy.warm_pool_min = up_to(sim, MIN(policy.pool_max_allocated, 4));
    policy.pool_target_idle = up_to(sim, MIN(policy.pool_max_allocated, 3));
    policy.burst_idle_ttl_seconds = PICK(sim, 0, 1, 5, 60);
    policy.max_concurrent_creates = PICK(sim, 1, 2, 3, 8);
    policy.acquire_wait_seconds = PICK(sim, 0, 1, 3, 30);
    policy.acquire_queue_max = PICK(sim, 0, 1, 4, 16, 32);
    policy.max_concurrent_per_member = PICK(sim, 1, 2, 2, 5);
    return policy;
}

static void edit_policy(struct sim *sim)
{
    bool stale = one_in(sim, 8);
    struct pool_policy policy = random_policy(sim, sim->model.policy.version + !stale);
    sim->reached[PATH_STALE_POLICY] += stale;
    sim_send(sim, (struct pool_event){.type = EVENT_POLICY, .policy = &policy});
}

static void select_revision(struct sim *sim, size_t template, uint64_t revision)
{
    sim_send(sim, (struct pool_event){.type = EVENT_TEMPLATE,
                                      .template = names_of_templates[template],
                                      .revision = revision});
}

/* The new service knows nothing of the jails that the last one left behind. */
static void start_service(struct sim *sim)
{
    char prefix[POOL_PREFIX_SIZE];
    snprintf(prefix, sizeof prefix, "%" PRIu64, ++sim->world.generation);
    struct pool_policy policy = random_policy(sim, 1);
    struct error err;
    machine_free(&sim->machine);
    if (machine_init(&sim->machine, &policy, LEASE_TTL_MS, prefix, sim->now + sim->skew, &err) < 0)
        sim_fail(sim, err.message);
    model_start(sim, &policy);
    if (sim->world.shared)
        replicas_start(sim);
    for (size_t i = 0; i < TEMPLATES; i++)
        select_revision(sim, i, 0);
}

static void crash_a_jail(struct sim *sim)
{
    struct world *world = &sim->world;
    if (world->jail_count == 0)
        return;
    struct jail *jail = &world->jails[sim_random(sim, world->jail_count)];
    if (one_in(sim, 3))
        remove_jail(world, jail);
    else if (jail->key >> 32 == world->generation)
        post(sim, up_to(sim, 5),
             (struct pool_event){.type = EVENT_DIED, .worker = jail->key & UINT32_MAX});
}

static void jump_clock(struct sim *sim)
{
    int64_t jump = PICK(sim, 1, 2000, LEASE_TTL_MS, POOL_ANSWER_TIMEOUT_MS, 86400000);
    if (one_in(sim, 2)) {
        sim->now += jump; /* the whole world slept */
        sim->reached[PATH_CLOCK_FORWARD]++;
    } else {
        sim_send(sim, (struct pool_event){.type = EVENT_TICK});
        sim->skew -= jump;
        sim->reached[PATH_CLOCK_BACK]++;
    }
    sim_send(sim, (struct pool_event){.type = EVENT_TICK});
}

static void upset(struct sim *sim)
{
    struct world *world = &sim->world;
    if (world->calm)
        return;
    uint64_t roll = sim_random(sim, 100);
    if (sim->model.draining || roll < 1) {
        sim->reached[PATH_RESTART]++;
        start_service(sim);
    } else if (world->shared && (roll < 2 || roll >= 80)) {
        replicas_upset(sim);
    } else if (roll < 2) {
        sim_send(sim, (struct pool_event){.type = EVENT_DRAIN});
    } else if (roll < 22) {
        edit_policy(sim);
    } else if (roll < 32) {
        size_t template = sim_random(sim, TEMPLATES);
        select_revision(sim, template, sim_random(sim, 3));
    } else if (roll < 52) {
        crash_a_jail(sim);
    } else if (roll < 60) {
        jump_clock(sim);
    } else if (roll < 64) {
        world->creates_fail_until = sim->now + up_to(sim, 20000);
    } else if (roll < 67) {
        world->lists_fail_until = sim->now + up_to(sim, 10000);
    } else if (roll < 70) {
        add_jail(sim, ++world->last_stray);
    } else {
        sim_send(sim, (struct pool_event){.type = EVENT_TICK});
    }
    int64_t gap = (int64_t)sim_random(sim, 30 * world->arrival_gap_ms);
    agenda_add(sim, gap, (struct happening){.type = UPSET});
}

void world_advance(struct sim *sim)
{
    struct world *world = &sim->world;
    int64_t tick = sim->machine.wake_at - sim->skew;
    int64_t soonest = world->agenda_count ? MIN(tick, world->agenda[0].due) : tick;
    if (world->shared && world->announcement_due < soonest) {
        sim->now = MAX(sim->now, world->announcement_due);
        replica_announce(sim);
        return;
    }
    if (world->agenda_count == 0 || tick < world->agenda[0].due) {
        sim->now = MAX(sim->now, tick);
        sim_send(sim, (struct pool_event){.type = EVENT_TICK});
        return;
    }

    struct happening next = agenda_take(world);
    sim->now = MAX(sim->now, next.due);
    switch (next.type) {
    case ARRIVAL:
        arrive(sim);
        break;
    case HOLDER_WAKES:
        wake_holder(sim, &next);
        break;
    case MESSAGE:
        deliver(sim, &next);
        break;
    case JAIL_APPEARS:
        add_jail(sim, next.key);
        break;
    case RESET_ENDS:
        end_reset(sim, &next);
        break;
    case DELETE_ENDS:
        end_delete(sim, &next);
        break;
    case LIST_TAKEN:
        take_list(sim, &next);
        break;
    case UPSET:
        upset(sim);
        break;
    }
    buf_free(&next.names);
}

void world_start(struct sim *sim)
{
    struct world *world = &sim->world;
    world->fault_percent = (uint64_t)PICK(sim, 0, 2, 10, 30);
    world->arrival_gap_ms = (uint64_t)PICK(sim, 20, 200, 200, 2000);
    world->templates_in_use = (size_t)PICK(sim, 1, 1, 2, TEMPLATES);
    world->shared = sim->seed % 3 == 0;
    start_service(sim);
    agenda_add(sim, 0, (struct happening){.type = ARRIVAL});
    agenda_add(sim, 1000, (struct happening){.type = UPSET});
}

void world_calm_down(struct sim *sim, int64_t trickle_ms)
{
    sim->world.calm = true;
    sim->world.trickle_until = sim->now + trickle_ms;
    if (sim->model.draining)
        start_service(sim);
}

void world_free(struct world *world)
{
    for (size_t i = 0; i < world->agenda_count; i++)
        buf_free(&world->agenda[i].names);
    free(world->agenda);
}
