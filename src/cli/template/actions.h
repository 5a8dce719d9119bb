/* The actions of `berth template`, and what they share. `dir` is the state folder's templates/. */
#pragma once

#include "cli/command.h"
#include "cli/connection.h"
#include "template/store.h"

typedef int template_action(const struct invocation *call, struct error *err);

template_action action_import, action_create, action_save, action_list, action_show;

/* Opens templates/. Root may become the state folder's owner here, so open the user's files first.
 */
int actions_open_templates(const struct invocation *call, struct error *err);

/* Prints the template that the second operand names. */
int listing_show(const struct invocation *call, int dir, struct error *err);

/* Refuses a name, or a --preload, that publishing would refuse only after all the work. */
int making_check(const struct invocation *call, struct error *err);

/* Says what a template that is not trusted costs, and the remedy. */
void making_tell_of_zygote(const struct invocation *call, const char *name);

/* Holds `name` as the base of another template, if it has room for one more layer. */
int making_hold_base(int dir, const char *name, struct template_info *base,
                     struct template_hold *hold, struct error *err);

/* Publishes what `session` has installed, as a layer over `base`. */
int making_from_session(const struct invocation *call, int dir, struct connection *connection,
                        const char *session, const struct template_info *base, const char *source,
                        struct error *err);
