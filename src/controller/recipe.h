/* A recipe: all that the jails of one revision of a template are made from. */
#pragma once

#include "guest/setup.h"
#include "jail/jail.h"
#include "template/template.h"

/* It points into itself, so only recipe_copy may copy it. */
struct recipe {
    struct template_info info;
    struct template_hold hold;
    struct jail_layers layers;
    struct guest_setup setup;
    char *variables[SETUP_MAX_VARIABLES + 1]; /* those of `setup`, ending in NULL */
};

/* Holds the template's layers until it is freed. `setup` and `variables` are those of the host's
 * own jails, which the template amends. */
int recipe_open(int templates, const char *name, const struct guest_setup *setup,
                const char *const *variables, struct recipe **out, struct error *err);

int recipe_copy(const struct recipe *recipe, struct recipe **out, struct error *err);

/* Clears the pointer, which may already be NULL. */
void recipe_free(struct recipe **recipe);
#define cleanup_recipe __attribute__((cleanup(recipe_free)))
