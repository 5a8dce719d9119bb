/* What a correct pool must believe, worked out from the events it was sent and the effects it
 * asked for. The model decides nothing: it marks what is due, and checks.c sees that it is done. */
#include <string.h>

#include "base/util.h"
#include "sim.h"

#define LONG_AGO (-1000000)

/* A pool may forget failures after this long. */
#define STREAK_GAP_MS 10000

void model_start(struct sim *sim, const struct pool_policy *policy)
{
    sim->model = (struct model){.policy = *policy, .started_at = sim->now};
    for (size_t i = 0; i < TEMPLATES; i++)
        sim->model.templates[i].troubled_at = LONG_AGO;
}

struct record *model_record(struct model *model, uint64_t key)
{
    for (size_t i = 0; i < model->record_count; i++) {
        if (model->records[i].key == key)
            return &model->records[i];
    }
    return NULL;
}

size_t model_waiter(const struct model *model, uint64_t lease)
{
    size_t index = 0;
    while (index < model->waiter_count && model->waiters[index].lease != lease)
        index++;
    return index;
}

static void remove_waiter(struct model *model, size_t index)
{
    model->waiter_count--;
    memmove(&model->waiters[index], &model->waiters[index + 1],
            (model->waiter_count - index) * sizeof *model->waiters);
}

static void enter(struct sim *sim, struct record *record, enum phase phase)
{
    struct template_model *template = &sim->model.templates[record->template];
    template->ready -= record->phase == READY;
    if (phase == READY && template->ready++ == 0)
        template->ready_since = sim->now;
    sim->model.in[record->phase]--;
    sim->model.in[phase]++;
    record->phase = phase;
    record->step = sim->step;
    record->deadline = sim->now + (phase == OWNED ? LEASE_TTL_MS : POOL_ANSWER_TIMEOUT_MS);
}

static struct record *add_record(struct sim *sim, uint64_t key, enum phase phase)
{
    struct model *model = &sim->model;
    REQUIRE(sim, model->record_count < SLOTS, "workers do not pile up");
    struct record *record = &model->records[model->record_count++];
    *record = (struct record){.key = key, .phase = phase};
    model->in[phase]++;
    model->has_had_workers = true;
    enter(sim, record, phase);
    return record;
}

static void forget(struct model *model, struct record *record)
{
    model->in[record->phase]--;
    *record = model->records[--model->record_count];
}

static void create_failed(struct sim *sim, const struct record *record)
{
    struct template_model *template = &sim->model.templates[record->template];
    if (sim->now - template->failed_at >= STREAK_GAP_MS)
        template->rounds = 0;
    if (template->rounds == 0 || record->step > template->round_step) {
        template->rounds++;
        template->round_step = sim->step;
    }
    int64_t delay = POOL_BACKOFF_MIN_MS;
    for (int64_t i = 1; i < template->rounds; i++)
        delay = MIN(2 * delay, POOL_BACKOFF_MAX_MS);
    sim->reached[PATH_LONG_BACKOFF] += delay == POOL_BACKOFF_MAX_MS;
    template->no_create_before = MAX(template->no_create_before, sim->now + delay);
    template->failed_at = sim->now;
    template->troubled_at = sim->now;
    template->failures++;
}

static void pass_time(struct sim *sim)
{
    for (size_t i = 0; i < sim->model.record_count; i++) {
        struct record *record = &sim->model.records[i];
        if (record->deadline > sim->now)
            continue;
        if (record->phase == OWNED) {
            enter(sim, record, EXPIRED);
        } else if (record->phase == CLEANING) {
            enter(sim, record, CONDEMNED);
        } else if (record->phase == BUILDING) {
            create_failed(sim, record);
            enter(sim, record, IN_DOUBT);
        }
    }
}

/* The world names its members and templates by their numbers. */
static size_t number_of(const char *name)
{
    return name ? (size_t)(name[0] - '0') : 0;
}

static void on_acquire(struct sim *sim, const struct pool_event *event)
{
    struct model *model = &sim->model;
    int64_t queued = 0, own = 0;
    for (size_t i = 0; i < model->waiter_count; i++) {
        const struct caller *waiter = &model->waiters[i];
        if (waiter->deadline <= sim->now)
            continue;
        queued += waiter->may_queue;
        own += waiter->member && waiter->member == number_of(event->member);
    }
    int64_t reserved = MIN(own, model->policy.acquire_queue_max / 8);
    sim->reached[PATH_QUEUE_OVER_LIMIT] += queued > model->policy.acquire_queue_max;

    int64_t wait_ms = model->policy.acquire_wait_seconds * 1000;
    REQUIRE(sim, model->waiter_count < SLOTS, "waiters do not pile up");
    model->waiters[model->waiter_count++] = (struct caller){
        .lease = event->lease,
        .reclaim = event->reclaim,
        .member = number_of(event->member),
        .template = number_of(event->template),
        .replica = event->replica,
        .held = event->held,
        .one_call = event->one_call,
        .may_queue = wait_ms > 0 && queued + reserved < model->policy.acquire_queue_max,
        .step = sim->step,
        .deadline = sim->now + (wait_ms > 0 ? wait_ms : POOL_ANSWER_TIMEOUT_MS),
    };
}

static void keep_to_budget(struct sim *sim)
{
    struct model *model = &sim->model;
    if (!sim->world.shared || model->in[PARKED] <= PARKED_BUDGET)
        return;
    struct record *oldest = model->records;
    for (size_t i = 0; i < model->record_count; i++) {
        struct record *record = &model->records[i];
        if (record->phase == PARKED && (oldest->phase != PARKED || record->step < oldest->step))
            oldest = record;
    }
    enter(sim, oldest, RETURNED);
    sim->reached[PATH_OVER_BUDGET]++;
}

static bool on_claim(struct sim *sim, const struct pool_event *event)
{
    uint64_t wanted = event->type == EVENT_REVOKE ? event->lease : event->reclaim;
    for (size_t i = 0; i < sim->model.record_count; i++) {
        struct record *record = &sim->model.records[i];
        if (record->phase != OWNED || record->owner.lease != wanted)
            continue;
        if (event->type == EVENT_REVOKE) {
            enter(sim, record, EXPIRED);
            return true;
        }
        record->owner.lease = event->lease;
        record->owner.one_call = false;
        record->replica = 0;
        record->deadline = sim->now + LEASE_TTL_MS;
        sim->model.taken_over = record->worker;
        sim->reached[PATH_TAKE_OVER]++;
        return true;
    }
    return false;
}

static bool on_lease_event(struct sim *sim, const struct pool_event *event)
{
    struct model *model = &sim->model;
    for (size_t i = 0; i < model->record_count; i++) {
        struct record *record = &model->records[i];
        if (record->phase != (event->type == EVENT_UNPARK ? PARKED : OWNED) ||
            record->owner.lease != event->lease)
            continue;
        if (event->type != EVENT_UNPARK && record->replica != event->replica)
            return false;
        if (event->type == EVENT_HEARTBEAT) {
            record->deadline = sim->now + LEASE_TTL_MS;
        } else if (event->type == EVENT_LEAVE) {
            record->replica = 0;
            record->owner.one_call = false;
        } else {
            enter(sim, record, event->type == EVENT_PARK ? PARKED : RETURNED);
        }
        keep_to_budget(sim);
        return true;
    }
    if (event->type != EVENT_RELEASE)
        return false;

    size_t index = model_waiter(model, event->lease);
    bool waits = index < model->waiter_count && model->waiters[index].deadline > sim->now;
    if (waits)
        remove_waiter(model, index);
    sim->reached[waits ? PATH_CANCEL : PATH_LATE_RELEASE]++;
    return waits;
}

static void on_created(struct sim *sim, struct record *record, enum outcome outcome)
{
    if (outcome == OUTCOME_DONE) {
        sim->model.templates[record->template].failures = 0;
        sim->model.templates[record->template].rounds = 0;
        enter(sim, record, READY);
        return;
    }
    create_failed(sim, record);
    if (outcome == OUTCOME_FAILED)
        forget(&sim->model, record);
    else
        enter(sim, record, IN_DOUBT);
}

static bool on_answer(struct sim *sim, const struct pool_event *event)
{
    struct record *record = NULL;
    for (size_t i = 0; i < sim->model.record_count; i++) {
        if (sim->model.records[i].worker == event->worker)
            record = &sim->model.records[i];
    }
    if (!record || (event->fence && event->fence != record->fence))
        return false;

    bool done = event->outcome == OUTCOME_DONE;
    if (event->type == EVENT_DIED) {
        record->dead = true;
    } else if (event->type == EVENT_CREATED && record->phase == BUILDING) {
        on_created(sim, record, event->outcome);
    } else if (event->type == EVENT_RESET && record->phase == CLEANING) {
        enter(sim, record, done ? READY : CONDEMNED);
    } else if (event->type == EVENT_DELETED && record->phase == DELETING) {
        if (done)
            forget(&sim->model, record);
    } else {
        sim->reached[PATH_LATE_ANSWER]++;
        return false;
    }
    return true;
}

static bool is_listed(const struct pool_event *inventory, uint64_t key)
{
    for (size_t at = 0; at < inventory->names_length; at += strlen(inventory->names + at) + 1) {
        if (key_of(inventory->names + at) == key)
            return true;
    }
    return false;
}

static bool on_inventory(struct sim *sim, const struct pool_event *event)
{
    struct model *model = &sim->model;
    if (event->inventory != model->inventory_asked)
        return false;
    model->inventory_asked = 0;
    model->inventory_failed = event->outcome != OUTCOME_DONE;
    if (model->inventory_failed)
        return true;
    if (sim->world.shared && !model->has_had_workers && event->names_length > 0)
        model->settled_at = model->started_at + SETTLING_MS;
    model->has_inventory = model->inventory_asked_at >= model->settled_at;

    for (size_t i = model->record_count; i-- > 0;) {
        struct record *record = &model->records[i];
        if (record->step > model->inventory_step)
            continue;
        bool listed = is_listed(event, record->key);
        enum phase phase = record->phase;
        if (phase == IN_DOUBT && listed) {
            enter(sim, record, CONDEMNED);
        } else if (phase == IN_DOUBT) {
            sim->reached[PATH_DOUBT_CLEARED]++;
            forget(model, record);
        } else if (!listed && (phase == READY || phase == OWNED || phase == PARKED)) {
            sim->reached[PATH_MISSING_FROM_INVENTORY]++;
            record->dead = true;
        }
    }
    for (size_t at = 0; at < event->names_length; at += strlen(event->names + at) + 1) {
        uint64_t key = key_of(event->names + at);
        if (key >> 32 != sim->world.generation && !model_record(model, key))
            add_record(sim, key, CONDEMNED);
    }
    return true;
}

bool model_event(struct sim *sim, const struct pool_event *event)
{
    struct model *model = &sim->model;
    model->made_room = false;
    for (size_t i = 0; i < TEMPLATES; i++)
        model->templates[i].newest_given_up = 0;
    model->taken_over = 0;
    if (event->replica)
        model_presence(sim, event);
    pass_time(sim);

    switch (event->type) {
    case EVENT_TICK:
    case EVENT_GOODBYE:
        return true;
    case EVENT_SELECT:
        return model_select(sim, event);
    case EVENT_TAKE_OVER:
    case EVENT_REVOKE:
        return on_claim(sim, event);
    case EVENT_ACQUIRE:
        on_acquire(sim, event);
        return true;
    case EVENT_HEARTBEAT:
    case EVENT_RELEASE:
    case EVENT_PARK:
    case EVENT_UNPARK:
    case EVENT_LEAVE:
        return on_lease_event(sim, event);
    case EVENT_INVENTORY:
        return on_inventory(sim, event);
    case EVENT_POLICY:
        if (event->policy->version <= model->policy.version)
            return false;
        model->policy = *event->policy;
        return true;
    case EVENT_TEMPLATE:
        if (model->templates[number_of(event->template)].revision != event->revision)
            model->templates[number_of(event->template)].rounds = 0;
        model->templates[number_of(event->template)].revision = event->revision;
        return true;
    case EVENT_DRAIN:
        model->draining |= !event->replica;
        return true;
    default:
        return on_answer(sim, event);
    }
}

static void on_reset_or_delete(struct sim *sim, struct record *record,
                               const struct pool_effect *effect)
{
    struct template_model *template = &sim->model.templates[record->template];
    if (record->phase == PARKED && !record->dead && record->revision == template->revision) {
        template->newest_given_up = MAX(template->newest_given_up, record->step);
        sim->model.made_room = true;
        sim->reached[PATH_PARKED_GIVEN_UP]++;
    }
    if (record->phase == READY && record->dead) {
        template->troubled_at = sim->now;
        if (record->step == sim->step) /* dead on arrival */
            template->no_create_before = MAX(template->no_create_before, sim->now + 1);
    }
    sim->model.made_room |= effect->eviction == EVICTION_OTHER_TEMPLATE;
    record->worker = effect->worker;
    enter(sim, record, effect->type == EFFECT_RESET ? CLEANING : DELETING);
}

void model_effect(struct sim *sim, const struct pool_effect *effect)
{
    struct model *model = &sim->model;
    struct record *record = effect->name[0] ? model_record(model, key_of(effect->name)) : NULL;
    size_t waiter = model_waiter(model, effect->lease);
    if (effect->type == EFFECT_REFUSE) {
        remove_waiter(model, waiter);
    } else if (effect->type == EFFECT_LIST) {
        model->inventory_asked = effect->inventory;
        model->inventory_step = sim->step;
        model->inventory_asked_at = sim->now;
    } else if (effect->type == EFFECT_CREATE) {
        record = add_record(sim, key_of(effect->name), BUILDING);
        record->worker = effect->worker;
        record->template = effect->template;
        record->revision = effect->revision;
    } else if (!record || effect->worker == model->taken_over) {
        /* The deletion of a worker that the pool need not count, or what on_claim has done. */
    } else if (effect->type == EFFECT_GRANT) {
        record->owner = model->waiters[waiter];
        remove_waiter(model, waiter);
        enter(sim, record, OWNED);
    } else if (effect->type == EFFECT_REVOKE) {
        enter(sim, record, CONDEMNED);
    } else {
        on_reset_or_delete(sim, record, effect);
    }
    if (record && effect->type != EFFECT_REVOKE) {
        record->replica = effect->replica;
        record->fence = effect->fence;
    }
}
