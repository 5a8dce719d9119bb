/* The state in bytes. One description of its fields serves for writing and for reading, and gives
 * each the range that reading insists on. Numbers take seven bits to a byte. */
#include "pool/shared/state.h"

#include <inttypes.h>
#include <string.h>

#include "base/settings.h"
#include "base/util.h"

#define MAGIC 0x6c6f6f70
#define FORMAT 2                 /* raise it with any change below */
#define LARGE (INT64_C(1) << 60) /* sums of a few of these do not overflow */

struct codec {
    bool writing;
    bool failed;
    unsigned char *at;
    const unsigned char *end; /* when reading; for writing there is always room */
};

static inline uint64_t number(struct codec *c, uint64_t value)
{
    if (c->writing) {
        uint64_t rest = value;
        for (; rest >= 0x80; rest >>= 7)
            *c->at++ = (unsigned char)(rest | 0x80);
        *c->at++ = (unsigned char)rest;
        return value;
    }
    value = 0;
    for (unsigned shift = 0; shift < 64 && c->at < c->end; shift += 7) {
        unsigned char byte = *c->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    c->failed = true;
    return 0;
}

static inline int64_t ranged(struct codec *c, int64_t value, int64_t min, int64_t max)
{
    value = (int64_t)number(c, (uint64_t)value);
    if (c->writing || (value >= min && value <= max))
        return value;
    c->failed = true;
    return min;
}

#define ID(c, field) ((field) = number(c, field))
#define RANGED(c, field, min, max) \
    ((field) = (__typeof__(field))ranged(c, (int64_t)(field), min, (int64_t)(max)))
#define FLAG(c, field) RANGED(c, field, 0, 1)
#define AMOUNT(c, field) RANGED(c, field, 0, LARGE)
#define TEXT(c, field) text(c, field, sizeof(field))

static void text(struct codec *c, char *field, size_t size)
{
    size_t length = c->writing ? strlen(field) : 0;
    RANGED(c, length, 0, c->writing ? length : MIN(size - 1, (size_t)(c->end - c->at)));
    if (c->writing) {
        memcpy(c->at, field, length);
    } else if (length <= (size_t)(c->end - c->at)) {
        memcpy(field, c->at, length);
        field[length] = '\0';
    } else {
        c->failed = true;
        return;
    }
    c->at += length;
}

static void member_index(struct codec *c, const struct pool_machine *m, size_t *member)
{
    size_t from_one = *member == POOL_NO_MEMBER ? 0 : *member + 1;
    RANGED(c, from_one, 0, m->member_count);
    *member = from_one ? from_one - 1 : POOL_NO_MEMBER;
}

static void code_worker(struct codec *c, const struct pool_machine *m, struct pool_worker *worker)
{
    RANGED(c, worker->id, 1, m->last_worker);
    RANGED(c, worker->state, 0, WORKER_STATE_COUNT - 1);
    FLAG(c, worker->dead);
    FLAG(c, worker->delete_failed);
    RANGED(c, worker->template, 0, m->template_count - 1);
    ID(c, worker->revision);
    RANGED(c, worker->stamp, 0, m->last_stamp);
    RANGED(c, worker->fence, 0, m->last_stamp);
    AMOUNT(c, worker->since);
    AMOUNT(c, worker->spare_since);
    ID(c, worker->replica);
    TEXT(c, worker->name);
    TEXT(c, worker->address.text);

    enum worker_state state = worker->state;
    if (state == WORKER_LEASED || state == WORKER_PARKED)
        ID(c, worker->lease);
    if (state == WORKER_PARKED)
        RANGED(c, worker->parked_bytes, 0, POOL_PARKED_BYTES_MAX);
    if (state == WORKER_RETIRING)
        RANGED(c, worker->eviction, 0, EVICTION_COUNT - 1);
    if (state == WORKER_LEASED) {
        FLAG(c, worker->held);
        FLAG(c, worker->one_call);
        FLAG(c, worker->reclaimed);
        member_index(c, m, &worker->member);
    }
    if (state != WORKER_IDLE && state != WORKER_PARKED && state != WORKER_UNCONFIRMED)
        AMOUNT(c, worker->deadline);
    c->failed |= state == WORKER_USED;
}

static void code_ticket(struct codec *c, const struct pool_machine *m, struct pool_ticket *ticket)
{
    ID(c, ticket->lease);
    ID(c, ticket->reclaim);
    ID(c, ticket->replica);
    member_index(c, m, &ticket->member);
    RANGED(c, ticket->template, 0, m->template_count - 1);
    AMOUNT(c, ticket->deadline);
    RANGED(c, ticket->obstacle, 0, OBSTACLE_COUNT - 1);
    FLAG(c, ticket->held);
    FLAG(c, ticket->one_call);
    FLAG(c, ticket->unqueued);
}

static void code_policy(struct codec *c, struct pool_machine *m)
{
    RANGED(c, m->policy.version, 1, INT64_MAX - 1);
    RANGED(c, m->policy.edited, 0, (1 << POLICY_FIELD_COUNT) - 1);
    for (size_t i = 0; i < POLICY_FIELD_COUNT; i++) {
        int64_t *field = (int64_t *)(void *)((char *)&m->policy + policy_fields[i].offset);
        const struct setting *range = c->writing ? NULL : settings_find(policy_fields[i].variable);
        RANGED(c, *field, range ? range->min : 0, range ? range->max : 0);
    }
    RANGED(c, m->terms.lease_ttl_ms, 1, INT32_MAX);
    RANGED(c, m->terms.replica_ttl_ms, 4, INT32_MAX);
    RANGED(c, m->terms.parked_budget, 0, INT64_MAX);
}

static void code_tables(struct codec *c, struct pool_machine *m)
{
    RANGED(c, m->template_count, 1, POOL_TEMPLATES_MAX);
    RANGED(c, m->default_template, 0, m->template_count - 1);
    for (size_t i = 0; i < m->template_count; i++) {
        struct pool_template *template = &m->templates[i];
        TEXT(c, template->name);
        ID(c, template->revision);
        AMOUNT(c, template->failures);
        ID(c, template->failed_stamp);
        AMOUNT(c, template->retry_at);
        FLAG(c, template->broken);
    }
    RANGED(c, m->replica_count, 0, POOL_REPLICAS_MAX);
    for (size_t i = 0; i < m->replica_count; i++) {
        ID(c, m->replicas[i].id);
        AMOUNT(c, m->replicas[i].started);
        AMOUNT(c, m->replicas[i].deadline);
        FLAG(c, m->replicas[i].draining);
    }
}

static void code_head(struct codec *c, struct pool_machine *m)
{
    code_policy(c, m);
    TEXT(c, m->prefix);
    FLAG(c, m->draining);
    AMOUNT(c, m->clock);
    AMOUNT(c, m->time);
    AMOUNT(c, m->wake_at);
    AMOUNT(c, m->last_stamp);
    AMOUNT(c, m->last_worker);
    FLAG(c, m->in_demand);
    RANGED(c, m->demand_seen_at, INT64_MIN / 2, LARGE);
    RANGED(c, m->inventory, 0, INVENTORY_FAILED);
    ID(c, m->inventory_asked);
    AMOUNT(c, m->inventory_due);
    ID(c, m->inventory_replica);
    AMOUNT(c, m->settled_at);
    code_tables(c, m);
}

static void code_notes(struct codec *c, struct shared_notes *notes)
{
    AMOUNT(c, notes->version);
    FLAG(c, notes->solitary);
    TEXT(c, notes->server);
    AMOUNT(c, notes->restored_version);
    AMOUNT(c, notes->doubted_at);
    RANGED(c, notes->witness_count, 0, POOL_REPLICAS_MAX);
    for (size_t i = 0; i < notes->witness_count; i++)
        ID(c, notes->witnesses[i]);
    TEXT(c, notes->image);
    TEXT(c, notes->create_error);
    TEXT(c, notes->list_error);
}

/* Each item takes a byte or more, so a count cannot ask for more memory than the bytes justify. */
static size_t count(struct codec *c, size_t value)
{
    return RANGED(c, value, 0, c->writing ? 0 : c->end - c->at);
}

static int make_room(struct shared_state *state, size_t refusals, struct error *err)
{
    struct pool_machine *m = &state->machine;
    buf_truncate(&state->refusals, 0);
    if (machine_make_room(m, m->worker_count, m->ticket_count, m->member_count, err) < 0)
        return -1;
    for (size_t i = 0; i < m->worker_count; i++)
        m->workers[i] = (struct pool_worker){.deadline = INT64_MAX, .member = POOL_NO_MEMBER};
    for (size_t i = 0; i < m->ticket_count; i++)
        m->tickets[i] = (struct pool_ticket){0};
    for (size_t i = 0; i < m->member_count; i++)
        m->members[i] = (struct pool_member){0};
    for (size_t i = 0; i < refusals; i++)
        buf_append(&state->refusals, &(struct refusal){0}, sizeof(struct refusal));
    return buf_check(&state->refusals, err);
}

static int code_state(struct codec *c, struct shared_state *state, struct error *err)
{
    struct pool_machine *m = &state->machine;
    code_notes(c, &state->notes);
    code_head(c, m);
    m->worker_count = count(c, m->worker_count);
    m->ticket_count = count(c, m->ticket_count);
    m->member_count = count(c, m->member_count);
    size_t refusals = count(c, BUF_COUNT(&state->refusals, struct refusal));
    if (!c->writing && make_room(state, refusals, err) < 0)
        return -1;

    for (size_t i = 0; i < m->worker_count; i++)
        code_worker(c, m, &m->workers[i]);
    for (size_t i = 0; i < m->ticket_count; i++)
        code_ticket(c, m, &m->tickets[i]);
    for (size_t i = 0; i < m->member_count; i++)
        TEXT(c, m->members[i].name);
    for (size_t i = 0; i < refusals; i++) {
        struct refusal *refusal = &BUF_ITEMS(&state->refusals, struct refusal)[i];
        ID(c, refusal->replica);
        ID(c, refusal->lease);
        RANGED(c, refusal->obstacle, 0, OBSTACLE_COUNT - 1);
    }
    return 0;
}

int shared_state_encode(struct shared_state *state, struct buf *out, struct error *err)
{
    /* No field takes twice as much in bytes as it does in memory. */
    const struct pool_machine *m = &state->machine;
    size_t room = 2 * (sizeof *state + m->worker_count * sizeof *m->workers +
                       m->ticket_count * sizeof *m->tickets + m->member_count * sizeof *m->members +
                       state->refusals.length);
    buf_truncate(out, 0);
    unsigned char *start = (unsigned char *)buf_reserve(out, room);
    if (!start || state->refusals.failed) {
        buf_free(out);
        buf_free(&state->refusals);
        return error_no_memory(err);
    }
    struct codec c = {.writing = true, .at = start};
    number(&c, MAGIC);
    number(&c, FORMAT);
    code_state(&c, state, err);
    buf_grow(out, (size_t)(c.at - start));
    return 0;
}

static void recount_members(struct pool_machine *m)
{
    for (size_t i = 0; i < m->worker_count; i++) {
        if (m->workers[i].member != POOL_NO_MEMBER)
            m->members[m->workers[i].member].leases++;
    }
    for (size_t i = 0; i < m->ticket_count; i++) {
        if (m->tickets[i].member != POOL_NO_MEMBER)
            m->members[m->tickets[i].member].tickets++;
    }
}

int shared_state_decode(struct shared_state *state, const void *data, size_t length,
                        struct error *err)
{
    struct codec c = {.at = (unsigned char *)data, .end = (const unsigned char *)data + length};
    uint64_t format = number(&c, 0) == MAGIC ? number(&c, 0) : 0;
    if (format > FORMAT)
        return error_set(err, ERROR_UNAVAILABLE,
                         "it has format %" PRIu64 ", from a newer Berth, and this one reads format "
                         "%d; upgrade this replica, or stop the newer ones and delete the key",
                         format, FORMAT);
    if (format == FORMAT && code_state(&c, state, err) < 0)
        return -1;
    if (format != FORMAT || c.failed || c.at != c.end)
        return error_set(err, ERROR_DAMAGED, "it is damaged");
    recount_members(&state->machine);
    return 0;
}

void shared_state_free(struct shared_state *state)
{
    machine_free(&state->machine);
    buf_free(&state->refusals);
}
