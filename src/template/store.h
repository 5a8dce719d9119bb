/* Changing the templates of a state folder. `dir` is its templates/.
 *
 * A layer is filled as a draft, which is held like any layer but which no description names. So
 * however its maker ends, the next template_collect removes it. Several commands may work at once.
 */
#pragma once

#include "template/template.h"

struct template_draft {
    int dir; /* templates/; borrowed */
    int fd;  /* the empty folder, and the hold on it */
    char id[TEMPLATE_DIGEST_SIZE];
};

#define TEMPLATE_DRAFT_NONE ((struct template_draft){.dir = -1, .fd = -1})

int template_draft_open(int dir, struct template_draft *draft, struct error *err);
/* Lets go of it and collects, which removes it unless a published description names it. */
void template_draft_close(struct template_draft *draft);
#define cleanup_template_draft __attribute__((cleanup(template_draft_close)))

/* Refuses a malformed name, and those that are always there. */
int template_check_new_name(const char *name, struct error *err);

/* Adds format, revision and time to `description`, and makes it what `name` means, durably and in
 * one step. The caller holds the layers that it names. */
int template_publish(int dir, const char *name, json_t *description, struct error *err);

int template_remove(int dir, const char *name, struct error *err);
int template_set_default(int dir, const char *name, struct error *err);

/* Removes the layers that nobody names or holds, and logs what it cannot remove. Returns the number
 * of those that stay only because they are held. */
int template_collect(int dir);
