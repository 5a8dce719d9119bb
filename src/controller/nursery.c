/* Starting and ending the zygotes of templates. */
#include "controller/nursery.h"

#include <string.h>

#include "base/clock.h"
#include "base/util.h"

#define UNUSED_FOR_MS 600000

struct cradle {
    struct cradle *next;
    struct recipe *recipe; /* its own copy, which the zygote borrows from */
    struct zygote *zygote;
    int borrowers;
    int64_t used_at_ms;
};

struct nursery {
    struct jail_host *host;
    pthread_mutex_t mutex;
    struct cradle *cradles;
};

struct nursery *nursery_new(struct jail_host *host)
{
    struct nursery *nursery = malloc(sizeof *nursery);
    if (nursery)
        *nursery = (struct nursery){host, PTHREAD_MUTEX_INITIALIZER, NULL};
    return nursery;
}

static void cradle_free(struct cradle **pointer)
{
    cleanup_free struct cradle *cradle = TAKE(*pointer);
    if (!cradle)
        return;
    zygote_close(cradle->zygote);
    recipe_free(&cradle->recipe);
}

static bool is_same(const struct template_info *one, const struct template_info *other)
{
    return strcmp(one->name, other->name) == 0 && strcmp(one->revision, other->revision) == 0;
}

static int add_cradle(struct nursery *nursery, const struct recipe *wanted, struct error *err)
{
    __attribute__((cleanup(cradle_free))) struct cradle *cradle = calloc(1, sizeof *cradle);
    if (!cradle)
        return error_no_memory(err);
    if (recipe_copy(wanted, &cradle->recipe, err) < 0)
        return -1;
    const struct recipe *recipe = cradle->recipe;
    struct zygote_spec spec = {recipe->setup.programs[PROGRAM_PYTHON], recipe->setup.preload,
                               recipe->variables, recipe->layers};
    if (zygote_open(nursery->host, &spec, &cradle->zygote, err) < 0)
        return -1;
    cradle->next = nursery->cradles;
    nursery->cradles = TAKE(cradle);
    return 0;
}

int nursery_borrow(struct nursery *nursery, const struct recipe *recipe, struct zygote **out,
                   struct error *err)
{
    nursery_tidy(nursery); /* so that a template's revisions do not pile up */
    SCOPED_LOCK(&nursery->mutex);
    struct cradle *cradle = nursery->cradles;
    while (cradle && !is_same(&cradle->recipe->info, &recipe->info))
        cradle = cradle->next;
    if (!cradle) {
        if (add_cradle(nursery, recipe, err) < 0)
            return -1;
        cradle = nursery->cradles;
    }
    cradle->borrowers++;
    *out = cradle->zygote;
    return 0;
}

void nursery_return(struct nursery *nursery, const struct zygote *zygote)
{
    SCOPED_LOCK(&nursery->mutex);
    for (struct cradle *cradle = nursery->cradles; cradle; cradle = cradle->next) {
        if (cradle->zygote == zygote) {
            cradle->borrowers--;
            cradle->used_at_ms = clock_now_ms();
        }
    }
}

static bool is_wanted(const struct nursery *nursery, const struct cradle *cradle)
{
    const struct template_info *had = &cradle->recipe->info;
    cleanup_template struct template_info now = {0};
    struct error ignored;
    return cradle->borrowers > 0 ||
           (clock_now_ms() - cradle->used_at_ms < UNUSED_FOR_MS &&
            template_read(jail_host_templates(nursery->host), had->name, &now, &ignored) == 0 &&
            is_same(had, &now));
}

static struct cradle *take_unwanted(struct nursery *nursery)
{
    SCOPED_LOCK(&nursery->mutex);
    struct cradle **link = &nursery->cradles;
    while (*link && is_wanted(nursery, *link))
        link = &(*link)->next;
    struct cradle *cradle = *link;
    if (cradle)
        *link = cradle->next;
    return cradle;
}

void nursery_tidy(struct nursery *nursery)
{
    for (struct cradle *cradle; (cradle = take_unwanted(nursery));)
        cradle_free(&cradle);
}
