/* Turning a template's description into a guest's setup. */
#include "controller/recipe.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "wire/messages.h"

_Static_assert(TEMPLATE_MAX_LAYERS <= JAIL_MAX_LAYERS, "a jail takes any template");
_Static_assert(TEMPLATE_NAME_SIZE <= sizeof((struct guest_setup){0}.template), "a name fits");

static bool has_name_of(const char *variable, const char *other)
{
    return strncmp(variable, other, strcspn(other, "=") + 1) == 0;
}

static const char *find(const char *const *variables, const char *like)
{
    while (*variables && !has_name_of(*variables, like))
        variables++;
    return *variables;
}

/* An image's values for these describe the account and the network that it was built with. */
static bool is_ours_to_set(const char *variable)
{
    static const char *const account[] = {"HOME=", "USER=", "LOGNAME=", NULL};
    static const char proxy[] = "_proxy=";
    size_t length = strcspn(variable, "=") + 1;
    return find(account, variable) ||
           (length >= strlen(proxy) &&
            strncasecmp(variable + length - strlen(proxy), proxy, strlen(proxy)) == 0);
}

static int merge_variables(struct recipe *recipe, const char *const *ours, struct error *err)
{
    const char *const *theirs = recipe->info.env;
    cleanup_buf struct buf all = {0};
    for (; *ours; ours++)
        if (is_ours_to_set(*ours) || !find(theirs, *ours))
            buf_append(&all, *ours, strlen(*ours) + 1);
    for (; *theirs; theirs++) {
        /* It stays first, since that is where pip puts the commands that a sandbox installs. */
        if (has_name_of(*theirs, "PATH="))
            buf_printf(&all, "PATH=" SANDBOX_HOME "/.local/bin:%s%c", *theirs + strlen("PATH="), 0);
        else if (!is_ours_to_set(*theirs))
            buf_append(&all, *theirs, strlen(*theirs) + 1);
    }
    if (buf_check(&all, err) < 0)
        return -1;
    if (all.length >= sizeof recipe->setup.variables)
        return error_set(err, ERROR_TOO_LARGE, "its ENV is too large");
    memcpy(recipe->setup.variables, buf_text(&all), all.length + 1);
    setup_list_variables(&recipe->setup, recipe->variables);
    return 0;
}

/* A NULL `value` leaves the field as it is. */
static int amend(char *field, size_t size, const char *value, struct error *err)
{
    if (value && (size_t)snprintf(field, size, "%s", value) >= size)
        return error_set(err, ERROR_TOO_LARGE, "%.100s... is longer than %zu bytes", value,
                         size - 1);
    return 0;
}

static int amend_setup(struct recipe *recipe, struct error *err)
{
    const struct template_info *info = &recipe->info;
    struct guest_setup *setup = &recipe->setup;
    memcpy(setup->template, info->name, sizeof info->name);
    if (info->over_host) {
        memcpy(setup->programs[PROGRAM_PYTHON], PYTHON_PATH, sizeof PYTHON_PATH);
        memcpy(setup->programs[PROGRAM_BASH], BASH_PATH, sizeof BASH_PATH);
    }
    if (amend(setup->workload.workdir, sizeof setup->workload.workdir, info->workdir, err) < 0 ||
        amend(setup->preload, sizeof setup->preload, info->preload, err) < 0 ||
        amend(setup->programs[PROGRAM_PYTHON], SETUP_PATH_SIZE, info->python, err) < 0 ||
        amend(setup->programs[PROGRAM_NODE], SETUP_PATH_SIZE, info->node, err) < 0 ||
        amend(setup->programs[PROGRAM_BASH], SETUP_PATH_SIZE, info->bash, err) < 0)
        return -1;
    /* With neither a zygote nor a preload list, the operator has asked for nothing to run ahead. */
    if (setup->python != PYTHON_ON_DEMAND || *setup->preload)
        setup->python = PYTHON_AHEAD;
    return 0;
}

int recipe_open(int templates, const char *name, const struct guest_setup *setup,
                const char *const *variables, struct recipe **out, struct error *err)
{
#ifdef GUEST_NEEDS_LIBRARIES
    /* It would load the template's, and run their code with its own capabilities. */
    return error_set(err, ERROR_UNAVAILABLE,
                     "templates need a static guest; install the static libraries of libc, jansson "
                     "and OpenSSL, and build Berth again");
#endif
    cleanup_recipe struct recipe *recipe = calloc(1, sizeof *recipe);
    if (!recipe)
        return error_no_memory(err);
    if (template_hold(templates, name, &recipe->info, &recipe->hold, err) < 0)
        return -1;
    recipe->layers = (struct jail_layers){recipe->hold.count, recipe->hold.layers,
                                          recipe->info.over_host, recipe->info.workdir};
    recipe->setup = *setup;
    if (amend_setup(recipe, err) < 0 || merge_variables(recipe, variables, err) < 0)
        return error_wrap(err, "the template %s", recipe->info.name);
    *out = TAKE(recipe);
    return 0;
}

int recipe_copy(const struct recipe *recipe, struct recipe **out, struct error *err)
{
    cleanup_recipe struct recipe *copy = calloc(1, sizeof *copy);
    if (!copy)
        return error_no_memory(err);
    copy->info = recipe->info;
    json_incref(copy->info.description);
    for (struct template_hold *hold = &copy->hold; hold->count < recipe->hold.count; hold->count++)
        if ((hold->layers[hold->count] =
                 fcntl(recipe->hold.layers[hold->count], F_DUPFD_CLOEXEC, 0)) < 0)
            return error_errno(err, "hold a layer");
    copy->layers = recipe->layers;
    copy->layers.folders = copy->hold.layers;
    copy->setup = recipe->setup;
    setup_list_variables(&copy->setup, copy->variables);
    *out = TAKE(copy);
    return 0;
}

void recipe_free(struct recipe **pointer)
{
    cleanup_free struct recipe *recipe = TAKE(*pointer);
    if (!recipe)
        return;
    template_release(&recipe->hold);
    template_free(&recipe->info);
}
