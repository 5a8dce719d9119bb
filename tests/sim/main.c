/* Runs episodes until enough steps are done. Each has its own seed, one more than the last, and
 * depends on nothing else. */
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/util.h"
#include "pool/report.h"
#include "sim.h"

#define DEFAULT_STEPS 1000000
#define STORM_STEPS 5000
#define TRICKLE_MS 600000
#define SILENCE_MS 200000

static const char *const path_names[PATH_REFUSAL] = {
    [PATH_GRANT_AT_ONCE] = "grant at once",
    [PATH_GRANT_AFTER_WAIT] = "grant after a wait",
    [PATH_GRANT_WITHOUT_QUEUE] = "grant of a new worker without queueing",
    [PATH_GRANT_PAST_CAPPED] = "grant past a capped ticket",
    [PATH_RECLAIM] = "reclaim",
    [PATH_RECLAIM_MISSED] = "reclaim of a worker that has gone",
    [PATH_PARKED_GIVEN_UP] = "parked worker given up",
    [PATH_CANCEL] = "ticket given up",
    [PATH_LATE_RELEASE] = "late release",
    [PATH_LATE_ANSWER] = "late answer",
    [PATH_DOUBT_CLEARED] = "ambiguous create found not to have happened",
    [PATH_MISSING_FROM_INVENTORY] = "worker missing from the inventory",
    [PATH_LEASED_OVER_CEILING] = "more leases than a lowered ceiling",
    [PATH_QUEUE_OVER_LIMIT] = "more tickets than a lowered limit",
    [PATH_LONG_BACKOFF] = "longest back-off",
    [PATH_STALE_POLICY] = "stale policy",
    [PATH_CLOCK_BACK] = "clock jumps back",
    [PATH_CLOCK_FORWARD] = "clock jumps forward",
    [PATH_RESTART] = "service restarts",
    [PATH_CONVERGED] = "convergence",
    [PATH_REPLICA_DIED] = "replica given up on",
    [PATH_TAKE_OVER] = "lease taken over",
    [PATH_OVER_BUDGET] = "parked worker over the budget",
};

void sim_fail(const struct sim *sim, const char *rule)
{
    fflush(stdout);
    fprintf(stderr, "broken at step %" PRIu64 ": %s\n", sim->step, rule);
    fprintf(stderr, "replay with --seed %" PRIu64 " --steps 1 --trace\n", sim->seed);
    _exit(1);
}

/* SplitMix64. */
uint64_t sim_random(struct sim *sim, uint64_t bound)
{
    uint64_t bits = sim->random += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (bits ^ bits >> 31) % bound;
}

static void trace_event(const struct sim *sim, const struct pool_event *event)
{
    static const char *const types[] = {"tick",    "acquire",  "heartbeat", "release", "park",
                                        "created", "reset",    "deleted",   "died",    "inventory",
                                        "policy",  "template", "drain",     "unpark",  "take over",
                                        "leave",   "select",   "revoke",    "goodbye"};
    static const char *const outcomes[] = {"unknown", "failed", "done"};
    printf("%" PRIu64 " at %" PRId64 " ms: %s", sim->step, sim->now, types[event->type]);
    if (event->replica)
        printf(" replica=%" PRIu64, event->replica);
    if (event->lease)
        printf(" lease=%" PRIu64, event->lease);
    if (event->member)
        printf(" member=%s", event->member);
    if (event->template)
        printf(" template=%s", event->template);
    if (event->reclaim)
        printf(" reclaim=%" PRIu64, event->reclaim);
    if (event->worker)
        printf(" worker=%" PRIu64, event->worker);
    if ((event->worker && event->type != EVENT_DIED) || event->inventory)
        printf(" %s", outcomes[event->outcome]);
    for (size_t i = 0; event->policy && i < POLICY_FIELD_COUNT; i++)
        printf(" %s=%" PRId64, policy_fields[i].name, policy_get(event->policy, &policy_fields[i]));
    puts(event->held ? " held" : "");
}

static void trace_effect(const struct pool_effect *effect)
{
    static const char *const types[] = {"grant", "refuse", "revoke", "create",
                                        "reset", "delete", "list"};
    printf("    %s %s", types[effect->type], effect->name);
    if (effect->type <= EFFECT_REVOKE)
        printf(" lease=%" PRIu64, effect->lease);
    if (effect->type == EFFECT_REFUSE)
        printf(" %s", obstacle_names[effect->obstacle]);
    printf(" %s\n", effect->eviction ? eviction_names[effect->eviction] : "");
}

void sim_send(struct sim *sim, struct pool_event event)
{
    struct pool_machine *m = &sim->machine;
    int64_t clock = sim->now + sim->skew;
    if (!event.replica)
        event.replica = replica_any(sim);
    bool joins = event.replica && !sim->model.replicas[event.replica].present;
    bool early_tick = event.type == EVENT_TICK && clock < m->wake_at && !joins;
    sim->step++;
    if (sim->trace)
        trace_event(sim, &event);

    struct error err;
    int counted = machine_step(m, &event, clock, &err);
    REQUIRE(sim, counted >= 0, err.message);
    REQUIRE(sim, counted == model_event(sim, &event), "an event counts unless it is too late");
    REQUIRE(sim, m->effect_count <= m->effect_capacity, "effects fit the room reserved");
    for (size_t i = 0; i < m->effect_count; i++) {
        if (sim->trace)
            trace_effect(&m->effects[i]);
        check_replica_effect(sim, &m->effects[i]);
        check_effect(sim, &m->effects[i]);
        model_effect(sim, &m->effects[i]);
        world_carry_out(sim, &m->effects[i]);
    }
    check_step(sim);
    REQUIRE(sim, m->wake_at > clock && !(early_tick && m->effect_count > 0),
            "the machine asks for a tick exactly when it needs one");
}

static void run_for(struct sim *sim, int64_t duration_ms)
{
    for (int64_t end = sim->now + duration_ms; sim->now < end;)
        world_advance(sim);
}

static void run_episode(struct sim *sim)
{
    world_start(sim);
    while (sim->step < STORM_STEPS)
        world_advance(sim);

    world_calm_down(sim, TRICKLE_MS);
    run_for(sim, TRICKLE_MS);
    check_shrunk(sim);
    run_for(sim, SILENCE_MS);
    check_converged(sim);

    world_free(&sim->world);
    machine_free(&sim->machine);
}

/* Returns whether every path was reached. */
static bool report_paths(const uint64_t reached[PATH_COUNT])
{
    bool all = true;
    for (size_t i = 0; i < PATH_COUNT; i++) {
        printf("%12" PRIu64 "  ", reached[i]);
        if (i < PATH_REFUSAL)
            printf("%s\n", path_names[i]);
        else if (i < PATH_EVICTION)
            printf("refusal: %s\n", obstacle_names[i - PATH_REFUSAL]);
        else if (i == PATH_EVICTION + EVICTION_NONE)
            printf("repeated delete\n");
        else
            printf("eviction: %s\n", eviction_names[i - PATH_EVICTION]);
        all &= reached[i] > 0;
    }
    return all;
}

struct options {
    uint64_t seed;
    uint64_t steps;
    bool trace;
};

static bool parse_number(const char *text, uint64_t *out)
{
    char *end;
    errno = 0;
    *out = strtoull(text, &end, 10);
    return text[0] >= '0' && text[0] <= '9' && !*end && errno == 0;
}

static bool parse_options(int argc, char **argv, struct options *options)
{
    static const struct option known[] = {
        {"seed", required_argument, NULL, 's'},
        {"steps", required_argument, NULL, 'n'},
        {"trace", no_argument, NULL, 't'},
        {0},
    };
    for (int option; (option = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        if (option == 't')
            options->trace = true;
        else if (option == '?' ||
                 !parse_number(optarg, option == 's' ? &options->seed : &options->steps))
            return false;
    }
    return optind == argc;
}

int main(int argc, char **argv)
{
    struct options options = {.seed = 1, .steps = DEFAULT_STEPS};
    if (!parse_options(argc, argv, &options)) {
        fprintf(stderr, "usage: %s [--seed N] [--steps N] [--trace]\n", argv[0]);
        return 2;
    }

    uint64_t reached[PATH_COUNT] = {0};
    uint64_t steps = 0;
    uint64_t seed = options.seed;
    for (; steps < options.steps; seed++) {
        struct sim sim = {.seed = seed, .random = seed, .trace = options.trace};
        run_episode(&sim);
        steps += sim.step;
        for (size_t i = 0; i < PATH_COUNT; i++)
            reached[i] += sim.reached[i];
    }

    bool reached_all = report_paths(reached);
    printf("%" PRIu64 " steps in %" PRIu64 " episodes broke no rule\n", steps, seed - options.seed);
    if (!reached_all && options.steps >= DEFAULT_STEPS) {
        fprintf(stderr, "but some paths were never reached\n");
        return 1;
    }
    return 0;
}
