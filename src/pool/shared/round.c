/* One round: stepping a copy of the state, and swapping it in. */
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/random.h"
#include "base/settings.h"
#include "base/util.h"
#include "pool/shared/parts.h"

#define TURN_MIN_MS 20
#define TURN_MAX_MS 1000
#define CONTENTION_PATIENCE_MS 10000
/* Replicas' readings of Valkey's clock differ by this much at most. More is a jump of the clock. */
#define CLOCK_JITTER_MS 5000
#define FENCES_PER_MS 1024

#define cleanup_result __attribute__((cleanup(swap_result_free)))

static int discredit(struct courier *courier, const char *why)
{
    if (courier->had_state && !courier->discredited)
        log_warn("the pool's state in Valkey %s; replacing every worker", why);
    courier->discredited = true;
    return 0;
}

/* Takes in what another replica has written. */
static int learn(struct courier *courier, const struct swap_result *result, struct error *err)
{
    if (!result->changed)
        return 0;
    if (!courier->swap.tag[0])
        return discredit(courier, "is lost");
    courier->had_state = true;
    if (shared_state_decode(&courier->draft, result->state.data, result->state.length, err) < 0) {
        if (err->kind == ERROR_DAMAGED)
            return discredit(courier, "is damaged");
        swap_forget(&courier->swap);
        return error_wrap(err, "cannot use the key %s in Valkey", courier->swap.key.data);
    }
    if (trust_went_back(courier))
        return discredit(courier, "has gone back in time");

    SCOPED_LOCK(&courier->pool->mutex);
    news_adopt(courier);
    news_act(courier);
    return 0;
}

static int read_state(struct courier *courier, struct error *err)
{
    cleanup_result struct swap_result result = {0};
    if (swap_call(&courier->swap, NULL, &result, err) < 0)
        return -1;
    if (!courier->started)
        courier->started = swap_now_ms(&courier->swap);
    return learn(courier, &result, err);
}

/* Its prefix is new, so the first inventory finds every worker a stray, and counts it until it has
 * been deleted. */
static int begin_anew(struct courier *courier, int64_t now_ms, struct error *err)
{
    struct pool *pool = courier->pool;
    struct shared_state *draft = &courier->draft;
    struct pool_policy policy;
    char prefix[] = "w-0123456789ab";
    machine_free(&draft->machine);
    if (policy_load(pool->records, pool->settings, &policy, err) < 0 ||
        random_hex(prefix + 2, sizeof prefix - 2, err) < 0 ||
        machine_init(&draft->machine, &policy, pool->terms.lease_ttl_ms, prefix, now_ms, err) < 0)
        return -1;
    uint64_t last_fence = MAX(pool->machine.last_stamp, (uint64_t)now_ms * FENCES_PER_MS);
    /* A controller of our own has had creates from nobody else, and none before our first state. */
    bool succeeds = courier->solitary ? courier->heard_ms != 0 : courier->had_state;
    machine_share(&draft->machine, &pool->terms, last_fence, succeeds);
    draft->notes = (struct shared_notes){.solitary = courier->solitary};
    memcpy(draft->notes.server, courier->swap.server, sizeof draft->notes.server);
    buf_truncate(&draft->refusals, 0);
    return 0;
}

/* Leaves out the refusals that we have seen, and those that nobody is left to see. */
static int copy_state(struct courier *courier, struct error *err)
{
    const struct pool_machine *m = &courier->pool->machine;
    struct shared_state *draft = &courier->draft;
    draft->notes = courier->notes;
    buf_truncate(&draft->refusals, 0);
    for (size_t i = 0; i < BUF_COUNT(&courier->refusals, struct refusal); i++) {
        const struct refusal *refusal = &BUF_ITEMS(&courier->refusals, struct refusal)[i];
        if (refusal->replica != courier->id &&
            machine_find_replica(m, refusal->replica) < m->replica_count)
            buf_append(&draft->refusals, refusal, sizeof *refusal);
    }
    return machine_copy(&draft->machine, m, err);
}

static void plan_wake_up(struct courier *courier, uint64_t replica)
{
    if (replica == courier->id || replica == 0)
        return;
    char text[REPLICA_TEXT_SIZE];
    snprintf(text, sizeof text, "%016" PRIx64, replica);
    if (!strstr(buf_text(&courier->wake_list), text))
        buf_printf(&courier->wake_list, "%s ", text);
}

/* Keeps of the effects what cannot be read from the machine afterwards. */
static int step(struct courier *courier, struct pool_event event, int64_t now_ms, struct error *err)
{
    struct pool_machine *m = &courier->draft.machine;
    event.replica = courier->id;
    int result = machine_step(m, &event, now_ms, err);
    for (size_t i = 0; i < m->effect_count; i++) {
        const struct pool_effect *effect = &m->effects[i];
        struct refusal refusal = {effect->replica, effect->lease, effect->obstacle};
        if (effect->type == EFFECT_REFUSE)
            buf_append(&courier->draft.refusals, &refusal, sizeof refusal);
        if (effect->type == EFFECT_DELETE && !effect->worker)
            buf_append(&courier->strays, effect, sizeof *effect);
        else
            plan_wake_up(courier, effect->replica);
    }
    return result;
}

static int select_ours(struct courier *courier, int64_t now_ms, struct error *err)
{
    const struct pool *pool = courier->pool;
    struct shared_state *draft = &courier->draft;
    const char *image = pool->settings->worker_image;
    struct pool_policy policy = policy_rebase(&draft->machine.policy, pool->settings);
    struct pool_event event = {
        .type = EVENT_SELECT,
        .started = courier->started,
        .revision = image[0] ? hash_bytes(HASH_START, image, strlen(image)) : 0,
        .policy = &policy,
        .terms = &pool->terms,
    };
    int selected = step(courier, event, now_ms, err);
    if (selected > 0)
        snprintf(draft->notes.image, sizeof draft->notes.image, "%s", image);
    return selected;
}

static int announce(struct courier *courier, const struct batch *batch, int64_t now_ms,
                    struct error *err)
{
    const struct pool_machine *m = &courier->draft.machine;
    bool is_new = courier->draft.notes.version == 0;
    if (!batch->announce && machine_find_replica(m, courier->id) < m->replica_count)
        return 0;
    if ((is_new || !batch->draining) && select_ours(courier, now_ms, err) < 0)
        return -1;
    return batch->draining ? step(courier, (struct pool_event){.type = EVENT_DRAIN}, now_ms, err)
                           : 0;
}

/* Callers on every replica are told why creates or lists fail. */
static void note_outcome(struct shared_notes *notes, const struct batch *batch,
                         const struct pool_event *event)
{
    bool failed = event->outcome != OUTCOME_DONE;
    if (event->type == EVENT_CREATED)
        snprintf(notes->create_error, sizeof notes->create_error, "%s",
                 failed ? batch->create_error.message : "");
    else if (event->type == EVENT_INVENTORY)
        snprintf(notes->list_error, sizeof notes->list_error, "%s",
                 failed ? batch->list_error.message : "");
}

static int step_batch(struct courier *courier, struct batch *batch, int64_t now_ms,
                      struct error *err)
{
    int64_t behind = courier->draft.machine.clock - now_ms;
    if (behind > 0 && behind < CLOCK_JITTER_MS)
        now_ms += behind;
    if (announce(courier, batch, now_ms, err) < 0)
        return -1;
    for (struct parcel *parcel = STAILQ_FIRST(&batch->parcels); parcel;
         parcel = STAILQ_NEXT(parcel, entry)) {
        parcel->result = step(courier, parcel->event, now_ms, parcel->err ? parcel->err : err);
        if (parcel->result > 0)
            note_outcome(&courier->draft.notes, batch, &parcel->event);
    }
    return batch->goodbye ? step(courier, (struct pool_event){.type = EVENT_GOODBYE}, now_ms, err)
                          : 0;
}

static bool is_empty(const struct batch *batch)
{
    return STAILQ_EMPTY(&batch->parcels) && !batch->announce && !batch->goodbye;
}

/* Returns the verdict. Leaves the bytes empty if there is nothing to write. */
static int prepare(struct courier *courier, struct batch *batch, struct error *err)
{
    struct shared_state *draft = &courier->draft;
    int64_t now_ms = swap_now_ms(&courier->swap);
    buf_truncate(&courier->bytes, 0);
    buf_free(&courier->wake_list);
    buf_free(&courier->strays);
    int verdict = copy_state(courier, err) < 0 ? -1 : trust_judge(courier, now_ms, err);
    if (verdict < 0 || (verdict == VERDICT_STEP && is_empty(batch)))
        return verdict;

    if (verdict != VERDICT_STEP) {
        for (size_t i = 0; i < draft->machine.replica_count; i++)
            plan_wake_up(courier, draft->machine.replicas[i].id);
    }
    if ((verdict == VERDICT_REBUILD && begin_anew(courier, now_ms, err) < 0) ||
        (verdict != VERDICT_VOUCH && step_batch(courier, batch, now_ms, err) < 0))
        return -1;
    draft->notes.version++;
    return shared_state_encode(draft, &courier->bytes, err) < 0 ? -1 : verdict;
}

static void conclude(struct courier *courier, const struct batch *applied)
{
    struct pool *pool = courier->pool;
    SCOPED_LOCK(&pool->mutex);
    for (struct parcel *parcel = applied ? STAILQ_FIRST(&applied->parcels) : NULL; parcel;
         parcel = STAILQ_NEXT(parcel, entry)) {
        bool asks = parcel->event.type == EVENT_ACQUIRE || parcel->event.type == EVENT_TAKE_OVER;
        struct lease *lease = asks ? leases_find(&pool->waiting, parcel->event.lease) : NULL;
        if (lease)
            lease->entered = parcel->result > 0;
    }
    news_adopt(courier);
    news_act(courier);
    for (size_t i = 0; i < BUF_COUNT(&courier->strays, struct pool_effect); i++)
        jobs_start(pool, &BUF_ITEMS(&courier->strays, struct pool_effect)[i]);
}

int round_run(struct courier *courier, struct batch *batch, struct error *err)
{
    /* While we were down, what stopped us may have changed, and nothing says so but the state. */
    if ((is_empty(batch) || courier->down || !courier->started) && read_state(courier, err) < 0)
        return -1;

    int64_t deadline = clock_now_ms() + CONTENTION_PATIENCE_MS;
    for (int64_t turn_ms = TURN_MIN_MS, tries = 0; tries < 3 || clock_now_ms() < deadline;
         tries++) {
        int64_t began = clock_now_ms();
        int verdict = prepare(courier, batch, err);
        if (verdict < 0 || courier->bytes.length == 0)
            return verdict < 0 ? -1 : 0;

        turn_ms = MIN(MAX(turn_ms, 4 * (clock_now_ms() - began)), TURN_MAX_MS);
        struct swap_offer offer = {&courier->bytes, buf_text(&courier->wake_list), turn_ms};
        cleanup_result struct swap_result result = {0};
        if (swap_call(&courier->swap, &offer, &result, err) < 0 || learn(courier, &result, err) < 0)
            return -1;
        if (result.swapped) {
            conclude(courier, verdict == VERDICT_VOUCH ? NULL : batch);
            if (verdict != VERDICT_VOUCH)
                return 1;
        } else if (result.wait_ms > 0) {
            courier_pause(courier, MIN(result.wait_ms, TURN_MAX_MS));
            if (read_state(courier, err) < 0)
                return -1;
        }
        turn_ms *= 2; /* in case we lose our place for being slow */
    }
    return error_set(err, ERROR_UNAVAILABLE,
                     "this replica got no turn at the pool's state in %d s; Valkey is overloaded",
                     CONTENTION_PATIENCE_MS / 1000);
}
