/* Episodes in which replicas share the machine: what they do, what the pool must believe of them,
 * and the rules about them. */
#include "base/util.h"
#include "sim.h"

static const struct pool_terms terms = {LEASE_TTL_MS, REPLICA_TTL_MS, PARKED_BUDGET};

void replicas_start(struct sim *sim)
{
    bool succeeds = sim_random(sim, 2);
    machine_share(&sim->machine, &terms, 0, succeeds);
    sim->model.settled_at = succeeds ? sim->now + SETTLING_MS : sim->now;
    sim->model.stepped_at = sim->now;
    sim->world.leaving = 0;
}

bool replica_is_silent(const struct sim *sim, uint64_t replica)
{
    const struct world *world = &sim->world;
    return replica && !world->calm && replica == world->silent && sim->now < world->silent_until;
}

uint64_t replica_any(struct sim *sim)
{
    if (!sim->world.shared)
        return 0;
    uint64_t replica = 1 + sim_random(sim, REPLICAS);
    return replica_is_silent(sim, replica) ? replica % REPLICAS + 1 : replica;
}

void replica_announce(struct sim *sim)
{
    struct world *world = &sim->world;
    uint64_t replica = world->announcements++ % REPLICAS + 1;
    world->announcement_due = sim->now + REPLICA_TTL_MS / 4 / REPLICAS;
    struct pool_event event = {.type = EVENT_SELECT,
                               .replica = replica,
                               .started = world->started[replica],
                               .revision = (uint64_t)world->started[replica] % 2,
                               .policy = &sim->model.policy,
                               .terms = &terms};
    if (world->calm && replica == world->leaving) {
        event.type = EVENT_GOODBYE;
        world->leaving = 0;
    }
    if (!replica_is_silent(sim, replica))
        sim_send(sim, event);
}

void replicas_upset(struct sim *sim)
{
    struct world *world = &sim->world;
    uint64_t replica = replica_any(sim);
    if (world->leaving) {
        sim_send(sim, (struct pool_event){.type = EVENT_GOODBYE, .replica = world->leaving});
        world->started[world->leaving] = sim->now;
        world->leaving = 0;
    } else if (sim_random(sim, 2)) {
        world->leaving = replica;
        sim_send(sim, (struct pool_event){.type = EVENT_DRAIN, .replica = replica});
    } else if (sim->now >= world->silent_until) {
        world->silent = replica;
        world->silent_until = sim->now + (int64_t)sim_random(sim, UINT64_C(3) * REPLICA_TTL_MS);
    }
}

static void give_up_on_absent(struct sim *sim)
{
    struct model *model = &sim->model;
    for (size_t i = 0; i < model->waiter_count; i++) {
        if (!model->replicas[model->waiters[i].replica].present)
            model->waiters[i].deadline = sim->now;
    }
    for (size_t i = 0; i < model->record_count; i++) {
        struct record *record = &model->records[i];
        if (!model->replicas[record->replica].present &&
            (record->phase != OWNED || record->owner.one_call))
            record->deadline = sim->now;
    }
}

void model_presence(struct sim *sim, const struct pool_event *event)
{
    struct model *model = &sim->model;
    bool outage = sim->now - model->stepped_at > REPLICA_TTL_MS / 2;
    model->stepped_at = sim->now;
    bool changed = !model->replicas[event->replica].present;
    model->replicas[event->replica].present = true;
    model->replicas[event->replica].draining |= event->type == EVENT_DRAIN;

    model->draining = true;
    for (uint64_t i = 1; i <= REPLICAS; i++) {
        struct replica_model *replica = &model->replicas[i];
        if (outage || i == event->replica)
            replica->heard_at = sim->now;
        bool dead = replica->present && sim->now - replica->heard_at >= REPLICA_TTL_MS;
        if (dead || (i == event->replica && event->type == EVENT_GOODBYE)) {
            *replica = (struct replica_model){0};
            changed = true;
        }
        sim->reached[PATH_REPLICA_DIED] += dead;
        model->draining &= !replica->present || replica->draining;
    }
    if (changed)
        give_up_on_absent(sim);
}

bool model_select(struct sim *sim, const struct pool_event *event)
{
    struct model *model = &sim->model;
    model->replicas[event->replica].started = event->started;
    uint64_t youngest = 0;
    for (uint64_t i = 1; i <= REPLICAS; i++) {
        const struct replica_model *replica = &model->replicas[i];
        if (replica->present && !replica->draining &&
            replica->started >= model->replicas[youngest].started)
            youngest = i;
    }
    if (youngest == event->replica)
        model->templates[0].revision = event->revision;
    return youngest == event->replica;
}

void check_replica_effect(struct sim *sim, const struct pool_effect *effect)
{
    struct model *model = &sim->model;
    const struct replica_model *replica = &model->replicas[effect->replica];
    if (!sim->world.shared || effect->type == EFFECT_REFUSE || effect->type == EFFECT_REVOKE)
        return;
    if (effect->type != EFFECT_GRANT)
        REQUIRE(sim, model->draining || (replica->present && !replica->draining),
                "work goes to a replica that is staying");

    const struct record *record = effect->worker ? model_record(model, key_of(effect->name)) : NULL;
    if (!record)
        return;
    bool same_channel = effect->type == EFFECT_GRANT && effect->replica == record->replica;
    REQUIRE(sim, effect->fence >= record->fence + !same_channel,
            "a worker that changes hands gets a higher fence");
}
