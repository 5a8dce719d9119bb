/* Keeping the machine's templates the same as the controller's. Nothing announces a change, so each
 * call asks, and so does each inventory. */
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "controller/catalog.h"
#include "pool/driver.h"

/* No worker has it, so those of a template that has been removed are retired. */
#define REVISION_REMOVED UINT64_MAX

static int ask_controller(struct pool *pool, const char *name, struct template_choice *out,
                          struct error *err)
{
    cleanup_json json_t *found = NULL;
    if (controller_describe_templates(pool->controller, name, &found, err) < 0)
        return -1;
    *out = (struct template_choice){
        .revision = catalog_revision(json_get_text(found, "revision"),
                                     json_is_true(json_object_get(found, "over_host"))),
        .is_default = json_is_true(json_object_get(found, "default"))};
    snprintf(out->name, sizeof out->name, "%s", json_get_text(found, "name"));
    return 0;
}

uint64_t templates_revision(size_t index, uint64_t revision)
{
    return index == POOL_HOST_TEMPLATE ? 0 : revision;
}

/* Returns whether the machine has that template. */
static bool recall(struct pool *pool, const char *name, struct template_choice *out)
{
    const struct pool_machine *m = &pool->machine;
    SCOPED_LOCK(&pool->mutex);
    size_t index = machine_find_template(m, strcmp(name, TEMPLATE_DEFAULT) == 0 ? NULL : name);
    if (index == m->template_count)
        return false;
    *out = (struct template_choice){.revision =
                                        templates_revision(index, m->templates[index].revision),
                                    .is_default = index == m->default_template};
    memcpy(out->name, m->templates[index].name, sizeof out->name);
    return true;
}

static int tell(struct pool *pool, const struct template_choice *choice, struct error *err)
{
    struct pool_event event = {.type = EVENT_TEMPLATE,
                               .template = choice->name,
                               .revision = choice->revision,
                               .as_default = choice->is_default};
    SCOPED_LOCK(&pool->mutex);
    if (machine_find_template(&pool->machine, choice->name) == POOL_HOST_TEMPLATE &&
        !choice->is_default)
        return 0;
    return driver_check(pool, err) < 0 || driver_step(pool, &event, err) < 0 ? -1 : 0;
}

static bool is_news(struct pool *pool, const struct template_choice *choice)
{
    struct template_choice known;
    return !recall(pool, choice->name, &known) || known.revision != choice->revision ||
           (choice->is_default && !known.is_default);
}

int templates_choose(struct pool *pool, const char *name, bool insist, struct template_choice *out,
                     struct error *err)
{
    if (ask_controller(pool, name, out, err) == 0)
        return insist || is_news(pool, out) ? tell(pool, out, err) : 0;

    bool known = recall(pool, name, out) && out->revision != REVISION_REMOVED;
    /* Workers that are built can serve while a shared controller is out of reach. */
    if (err->kind == ERROR_UNAVAILABLE || err->kind == ERROR_LOST || err->kind == ERROR_TIMEOUT) {
        err->kind = ERROR_UNAVAILABLE;
        return known ? 0 : -1;
    }
    if (known && err->kind == ERROR_NOT_FOUND && strcmp(name, out->name) == 0) {
        struct error ignored;
        out->revision = REVISION_REMOVED;
        tell(pool, out, &ignored);
    }
    return -1;
}

/* Returns false past the last. */
static bool name_at(struct pool *pool, size_t index, char name[POOL_TEMPLATE_SIZE])
{
    SCOPED_LOCK(&pool->mutex);
    if (index >= pool->machine.template_count)
        return false;
    memcpy(name, pool->machine.templates[index].name, POOL_TEMPLATE_SIZE);
    return true;
}

void templates_refresh(struct pool *pool)
{
    struct error ignored; /* Whoever asks for that template is told. */
    struct template_choice choice;
    char name[POOL_TEMPLATE_SIZE];
    templates_choose(pool, TEMPLATE_DEFAULT, false, &choice, &ignored);
    for (size_t i = POOL_HOST_TEMPLATE + 1; name_at(pool, i, name); i++)
        templates_choose(pool, name, false, &choice, &ignored);
}

int pool_describe_templates(struct pool *pool, const char *name, json_t **out, struct error *err)
{
    return controller_describe_templates(pool->controller, name, out, err);
}
