/* The rules. Each failure names the rule that was broken. */
#include "base/util.h"
#include "sim.h"

/* The leases in force, and the waiters that have been passed on the way down the queue. */
struct usage {
    int64_t of_member[MEMBERS + 1];
    int64_t held;
};

static void use(struct usage *usage, const struct caller *caller)
{
    usage->of_member[caller->member]++;
    usage->held += caller->held;
}

static struct usage leases_in_force(const struct model *model)
{
    struct usage usage = {0};
    for (size_t i = 0; i < model->record_count; i++) {
        if (model->records[i].phase == OWNED)
            use(&usage, &model->records[i].owner);
    }
    return usage;
}

static bool under_cap(const struct model *model, const struct usage *usage,
                      const struct caller *caller)
{
    return !caller->member ||
           usage->of_member[caller->member] < model->policy.max_concurrent_per_member;
}

static bool may_hold(const struct model *model, const struct usage *usage,
                     const struct caller *caller)
{
    int64_t ceiling = model->policy.pool_max_allocated;
    return !caller->held || ceiling <= 2 || usage->held + 2 < ceiling;
}

/* Counts, by template, those of the first `count` waiters that lack nothing but a worker, even if
 * everybody ahead of them is served too. */
static void count_entitled(const struct model *model, size_t count, int64_t entitled[TEMPLATES])
{
    struct usage usage = leases_in_force(model);
    for (size_t i = 0; i < count; i++) {
        const struct caller *caller = &model->waiters[i];
        if (under_cap(model, &usage, caller) && may_hold(model, &usage, caller))
            entitled[caller->template]++;
        use(&usage, caller);
    }
}

static bool is_current(const struct model *model, const struct record *record)
{
    return record->revision == model->templates[record->template].revision;
}

static int64_t staying(const struct model *model)
{
    return (int64_t)model->record_count - model->in[DELETING] - model->in[IN_DOUBT] -
           model->in[CONDEMNED] - model->in[EXPIRED];
}

static bool untroubled(const struct sim *sim, size_t template)
{
    const struct model *model = &sim->model;
    return model->has_inventory && !model->inventory_failed && !model->draining &&
           sim->now - model->templates[template].troubled_at >= POOL_BACKOFF_MAX_MS;
}

static bool could_create(const struct sim *sim, size_t template)
{
    const struct model *model = &sim->model;
    return untroubled(sim, template) &&
           (int64_t)model->record_count < model->policy.pool_max_allocated &&
           model->in[BUILDING] + model->in[IN_DOUBT] < model->policy.max_concurrent_creates;
}

static void check_clean_grant(struct sim *sim, const struct record *record, size_t index)
{
    const struct model *model = &sim->model;
    const struct caller *caller = &model->waiters[index];
    const struct jail *jail = world_jail(&sim->world, record->key);
    REQUIRE(sim, record->phase == READY && !(jail && jail->user), "no unclean worker is leased");

    int64_t ahead[TEMPLATES] = {0};
    count_entitled(model, index, ahead);
    REQUIRE(sim, ahead[caller->template] == 0, "the queue is first in, first out");

    for (size_t i = 0; i < model->record_count; i++) {
        const struct record *other = &model->records[i];
        if (other->template != record->template)
            continue;
        REQUIRE(sim, other->phase != READY || other->step >= record->step,
                "the worker that has been ready longest goes first");
        REQUIRE(sim, other->phase != PARKED || other->owner.lease != caller->reclaim,
                "a parked worker can be reclaimed");
    }
    sim->reached[PATH_RECLAIM_MISSED] += caller->reclaim != 0;
    sim->reached[PATH_GRANT_PAST_CAPPED] += index > 0 && sim->world.templates_in_use == 1;
}

static void check_grant(struct sim *sim, const struct pool_effect *effect)
{
    struct model *model = &sim->model;
    size_t index = model_waiter(model, effect->lease);
    const struct record *record = model_record(model, key_of(effect->name));
    REQUIRE(sim, index < model->waiter_count && record, "a grant joins a waiter and a worker");
    const struct caller *caller = &model->waiters[index];
    const struct jail *jail = world_jail(&sim->world, record->key);
    struct usage usage = leases_in_force(model);

    REQUIRE(sim, record->phase != OWNED && !(jail && jail->occupied), "a worker has one owner");
    REQUIRE(sim, !record->dead, "no worker known to be dead is leased");
    REQUIRE(sim, record->template == caller->template, "a lease is of the template asked for");
    REQUIRE(sim, is_current(model, record), "no worker of an old revision is leased");
    REQUIRE(sim, under_cap(model, &usage, caller), "the member cap holds");
    REQUIRE(sim, may_hold(model, &usage, caller), "held leases leave two workers for calls");
    REQUIRE(sim, model->in[OWNED] < model->policy.pool_max_allocated, "the ceiling holds");
    REQUIRE(sim, !model->draining && !model->replicas[caller->replica].draining,
            "a draining pool admits nobody");
    REQUIRE(sim, effect->replica == caller->replica, "a grant goes to the caller's replica");
    REQUIRE(sim, caller->step != sim->step || !model->inventory_failed,
            "nobody is admitted without an inventory");
    if (effect->reclaimed)
        REQUIRE(sim, record->phase == PARKED && (!jail || jail->user == caller->reclaim),
                "a parked worker goes only to whoever parked it");
    else
        check_clean_grant(sim, record, index);

    enum path waited = caller->may_queue ? PATH_GRANT_AFTER_WAIT : PATH_GRANT_WITHOUT_QUEUE;
    sim->reached[caller->step == sim->step ? PATH_GRANT_AT_ONCE : waited]++;
    sim->reached[PATH_RECLAIM] += effect->reclaimed;
}

static void check_refusal(struct sim *sim, const struct pool_effect *effect)
{
    const struct model *model = &sim->model;
    size_t index = model_waiter(model, effect->lease);
    REQUIRE(sim, index < model->waiter_count, "a caller is answered once");
    const struct caller *caller = &model->waiters[index];
    const struct template_model *template = &model->templates[caller->template];
    bool is_new = caller->step == sim->step;
    sim->reached[PATH_REFUSAL + effect->obstacle]++;
    if (model->draining || model->replicas[caller->replica].draining ||
        ((is_new || caller->replica) && model->inventory_failed) || caller->deadline <= sim->now)
        return;

    if (caller->may_queue) {
        REQUIRE(sim,
                effect->obstacle == OBSTACLE_CREATES_FAILING &&
                    template->failures >= POOL_FAILURES_TO_REFUSE && template->ready == 0,
                "a queued ticket is kept until its deadline");
        return;
    }
    int64_t ahead[TEMPLATES] = {0};
    int64_t with[TEMPLATES] = {0};
    count_entitled(model, index, ahead);
    count_entitled(model, index + 1, with);
    bool entitled = with[caller->template] > ahead[caller->template];
    REQUIRE(sim, !entitled || (template->ready == 0 && !could_create(sim, caller->template)),
            "a caller that may not queue still gets a clean worker or a new create");
}

static void check_create(struct sim *sim, const struct pool_effect *effect)
{
    struct model *model = &sim->model;
    uint64_t key = key_of(effect->name);
    REQUIRE(sim, !model_record(model, key) && !world_jail(&sim->world, key), "names are unique");
    REQUIRE(sim, (int64_t)model->record_count < model->policy.pool_max_allocated,
            "the ceiling holds");
    REQUIRE(sim, model->in[BUILDING] + model->in[IN_DOUBT] < model->policy.max_concurrent_creates,
            "the create bound holds");
    REQUIRE(sim, sim->now >= model->templates[effect->template].no_create_before,
            "failing creates back off");
    REQUIRE(sim, model->has_inventory && !model->inventory_failed,
            "nothing is created without an inventory");
    REQUIRE(sim, !model->draining, "a draining pool builds nothing");
}

static void check_reset(struct sim *sim, const struct pool_effect *effect)
{
    struct model *model = &sim->model;
    const struct record *record = model_record(model, key_of(effect->name));
    REQUIRE(sim, record && (record->phase == RETURNED || record->phase == PARKED),
            "only a worker that its owner gave back is reset");
    REQUIRE(sim, !model->draining, "a draining pool builds nothing");
    REQUIRE(sim,
            !record->dead && is_current(model, record) &&
                staying(model) <= model->policy.pool_max_allocated,
            "no worker is reset only to be retired");
}

static void check_delete(struct sim *sim, const struct pool_effect *effect)
{
    struct model *model = &sim->model;
    const struct record *record = model_record(model, key_of(effect->name));
    sim->reached[PATH_EVICTION + effect->eviction]++;
    if (!record || record->phase == CONDEMNED || record->phase == DELETING)
        return;
    REQUIRE(sim, record->phase != OWNED && record->phase != EXPIRED, "no lease is interrupted");
    REQUIRE(sim, record->phase == READY || record->phase == PARKED || record->phase == RETURNED,
            "a worker is not deleted while its create or reset is open");
    if (record->dead || !is_current(model, record) || model->draining ||
        staying(model) > model->policy.pool_max_allocated)
        return;

    if (effect->eviction == EVICTION_OTHER_TEMPLATE) {
        bool wanted = false;
        for (size_t i = 0; i < model->waiter_count; i++)
            wanted |= model->waiters[i].template != record->template;
        REQUIRE(sim, wanted, "a worker makes way only for a waiter of another template");
        return;
    }
    REQUIRE(sim, effect->eviction == EVICTION_SURPLUS && record->phase != PARKED,
            "a good worker is deleted only for a reason");
    REQUIRE(sim, staying(model) > model->policy.warm_pool_min, "the minimum is kept");
    int64_t since =
        record->phase == READY ? model->templates[record->template].ready_since : sim->now;
    REQUIRE(sim, sim->now - since >= model->policy.burst_idle_ttl_seconds * 1000,
            "surplus workers cool down before they go");
}

void check_effect(struct sim *sim, const struct pool_effect *effect)
{
    if (effect->worker && effect->worker == sim->model.taken_over)
        return;
    if (effect->type == EFFECT_GRANT) {
        check_grant(sim, effect);
    } else if (effect->type == EFFECT_REFUSE) {
        check_refusal(sim, effect);
    } else if (effect->type == EFFECT_CREATE) {
        check_create(sim, effect);
    } else if (effect->type == EFFECT_RESET) {
        check_reset(sim, effect);
    } else if (effect->type == EFFECT_DELETE) {
        check_delete(sim, effect);
    } else if (effect->type == EFFECT_REVOKE) {
        const struct record *record = model_record(&sim->model, key_of(effect->name));
        REQUIRE(sim, record && record->phase == EXPIRED, "no lease is interrupted");
    }
}

/* Also counts, by template, the workers that will become ready. */
static void check_records(struct sim *sim, int64_t coming[TEMPLATES])
{
    const struct model *model = &sim->model;
    REQUIRE(sim, !model->in[EXPIRED], "a lease without heartbeats expires");
    REQUIRE(sim, !model->in[CONDEMNED], "a worker that cannot be trusted is deleted");
    REQUIRE(sim, !model->in[RETURNED], "a released worker is reset or retired");

    bool over_ceiling = staying(model) > model->policy.pool_max_allocated;
    sim->reached[PATH_LEASED_OVER_CEILING] += model->in[OWNED] > model->policy.pool_max_allocated;
    for (size_t i = 0; i < model->record_count; i++) {
        const struct record *record = &model->records[i];
        bool good = !record->dead && is_current(model, record);
        coming[record->template] +=
            good && (record->phase == BUILDING || record->phase == CLEANING);
        if (record->phase != READY && record->phase != PARKED)
            continue;
        REQUIRE(sim, good, "dead and outdated workers are replaced at once");
        REQUIRE(sim, !over_ceiling, "free workers above the ceiling retire");
        REQUIRE(sim,
                record->phase != PARKED ||
                    record->step > model->templates[record->template].newest_given_up,
                "parked workers are given up least recently used first");
    }
}

static void check_waiters(struct sim *sim)
{
    const struct model *model = &sim->model;
    struct usage usage = leases_in_force(model);
    bool could_give_up = model->in[CLEANING] > 0 && model->in[PARKED] + model->in[READY] > 0;
    bool makes_one = model->in[BUILDING] > 0 || model->made_room || could_give_up;
    int64_t unqueued = 0;
    for (size_t i = 0; i < model->waiter_count; i++) {
        const struct caller *caller = &model->waiters[i];
        REQUIRE(sim, caller->deadline > sim->now, "nobody waits past the deadline");
        REQUIRE(sim, !model->draining, "a draining pool admits nobody");
        if (caller->may_queue)
            continue;
        unqueued++;
        REQUIRE(sim, under_cap(model, &usage, caller) && (caller->step != sim->step || makes_one),
                "a caller that may not queue waits only for a new worker");
    }
    REQUIRE(sim, unqueued <= MAX((int64_t)model->record_count, model->policy.pool_max_allocated),
            "a caller that may not queue waits only for a new worker");
    REQUIRE(sim, (int64_t)(model->waiter_count - machine_queued(&sim->machine)) == unqueued,
            "the queue's bound holds");
}

/* The pool does all that it may for those who wait, and for the reserve. */
static void check_supply(struct sim *sim, const int64_t coming[TEMPLATES])
{
    const struct model *model = &sim->model;
    const struct pool_policy *policy = &model->policy;
    int64_t entitled[TEMPLATES] = {0};
    count_entitled(model, model->waiter_count, entitled);

    int64_t unprovided = 0;
    for (size_t i = 0; i < TEMPLATES; i++) {
        REQUIRE(sim, !entitled[i] || !model->templates[i].ready,
                "nobody under the caps waits beside a clean worker");
        REQUIRE(sim, entitled[i] <= coming[i] || !could_create(sim, i),
                "a worker is created for every waiter while there is room");
        if (untroubled(sim, i))
            unprovided += MAX(entitled[i] - coming[i], 0);
    }
    int64_t room = MAX(policy->pool_max_allocated - staying(model), 0);
    REQUIRE(sim, unprovided <= room || !model->in[PARKED],
            "parked workers are given up before anybody waits");
    REQUIRE(sim, unprovided <= room || !model->in[READY],
            "an idle worker of another template makes way");

    int64_t clean = model->in[READY] + model->in[BUILDING] + model->in[CLEANING];
    REQUIRE(sim, !model->in[PARKED] || model->draining || clean + room >= policy->pool_target_idle,
            "parked workers are given up for the reserve");
    if (could_create(sim, 0)) {
        REQUIRE(sim, staying(model) >= policy->warm_pool_min, "the minimum is kept");
        REQUIRE(sim, !model->in[OWNED] || clean >= policy->pool_target_idle, "the reserve is kept");
    }
}

static void check_totals(struct sim *sim)
{
    static const enum worker_state states[] = {
        [BUILDING] = WORKER_CREATING, [IN_DOUBT] = WORKER_UNCONFIRMED,
        [READY] = WORKER_IDLE,        [OWNED] = WORKER_LEASED,
        [PARKED] = WORKER_PARKED,     [CLEANING] = WORKER_RESETTING,
        [DELETING] = WORKER_RETIRING,
    };
    int64_t counted[WORKER_STATE_COUNT] = {0};
    for (size_t i = 0; i < sim->machine.worker_count; i++)
        counted[sim->machine.workers[i].state]++;
    for (size_t i = 0; i < ARRAY_SIZE(states); i++)
        REQUIRE(sim, counted[states[i]] == sim->model.in[i],
                "every worker is counted, in its true state, until it is confirmed gone");
    REQUIRE(sim, sim->machine.ticket_count == sim->model.waiter_count, "no ticket is leaked");
}

void check_step(struct sim *sim)
{
    int64_t coming[TEMPLATES] = {0};
    check_records(sim, coming);
    check_totals(sim);
    check_waiters(sim);
    check_supply(sim, coming);
}

void check_shrunk(struct sim *sim)
{
    const struct model *model = &sim->model;
    int64_t enough = model->in[PARKED] + model->policy.pool_target_idle + 2;
    REQUIRE(sim, staying(model) <= MAX(model->policy.warm_pool_min, enough),
            "a trickle of calls lets the pool shrink");
}

void check_converged(struct sim *sim)
{
    struct model *model = &sim->model;
    int64_t count = (int64_t)model->record_count;
    int64_t reserve = model->in[PARKED] ? model->policy.pool_target_idle : 0;
    REQUIRE(sim, !model->waiter_count && count == model->in[READY] + model->in[PARKED],
            "once the faults stop, all work ends");
    REQUIRE(sim, count == MAX(model->policy.warm_pool_min, model->in[PARKED] + reserve),
            "once the faults stop, the pool returns to its minimum");
    REQUIRE(sim, sim->world.jail_count == model->record_count,
            "once the faults stop, the pool's workers are the controller's");
    for (size_t i = 0; i < model->record_count; i++)
        REQUIRE(sim, world_jail(&sim->world, model->records[i].key),
                "once the faults stop, the pool's workers are the controller's");
    sim->reached[PATH_CONVERGED]++;
}
