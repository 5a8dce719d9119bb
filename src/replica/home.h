/* Homes. A subject, such as a session, that is in use lives in the memory of one replica: its home.
 * The records say which. A home is claimed at first use, and released soon after nobody holds it
 * and its tenant no longer needs it. That of a dead replica is adopted by another.
 *
 * A subject's name is its tenant's prefix and a name of the tenant's choosing. */
#pragma once

#include "replica/replicas.h"

struct home;

/* The module whose subjects begin with `prefix`. Its functions get the rest of the name, and are
 * never called side by side for one subject. `note` is borrowed, and may be NULL. */
struct tenant {
    const char *prefix;
    bool (*needs)(void *context, const char *name, const json_t *note);
    /* Takes up what the last home left. No call comes before it has succeeded; it may be repeated.
     */
    int (*adopt)(void *context, const char *name, const json_t *note, struct error *err);
    /* Another replica has it now: forgets it, and touches neither its worker nor its records. */
    void (*abandon)(void *context, const char *name);
    void *context;
};

void replicas_add_tenant(struct replicas *replicas, struct tenant tenant);

/* Returns 1 if the subject is now at home here, where it stays until home_leave, and 0 if it is at
 * another replica. It may call the tenant, so hold none of that one's locks. */
int home_enter(struct replicas *replicas, const char *subject, struct home **out,
               struct error *err);
/* For a subject that this replica has just made, which it claims even while it drains. Returns 0,
 * since to find it elsewhere is a failure. */
int home_make(struct replicas *replicas, const char *subject, struct home **out, struct error *err);
/* Clears the pointer, which may already be NULL. */
void home_leave(struct home **home);
#define cleanup_home __attribute__((cleanup(home_leave)))

/* The rest call no tenant, and wait for nothing but the records. */

/* Asks the records. A takeover looks like the loss of a worker, so ask before acting on one.
 * Returns 1 if the subject is still at home here, and 0 if it is not. */
int home_confirm(struct replicas *replicas, const char *subject, struct error *err);

/* Whether there is a reason to ask, such as that this process has stood still. */
bool home_is_in_doubt(struct replicas *replicas, const char *subject);

/* Returns 1 if it has a home, but is not in this replica's memory. */
int home_is_elsewhere(struct replicas *replicas, const char *subject, struct error *err);

/* Leaves word for the replica that may have to adopt it. Takes the reference; NULL is no note. */
int home_set_note(struct replicas *replicas, const char *subject, json_t *note, struct error *err);

/* Has the others adopt it now. */
int home_hand_on(struct replicas *replicas, const char *subject, struct error *err);

/* The error for a call whose subject has gone to another replica meanwhile. */
int home_refuse_moved(struct error *err);
