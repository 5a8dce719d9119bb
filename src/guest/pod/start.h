/* A pod's guest, from its start to the reset that starts the next. */
#pragma once

#include "guest/door.h"
#include "guest/guest.h"

/* Reads the arguments, wipes the pod, fills guest->setup and all of `guest` that differs from a
 * jail's, and binds the door. No other thread may have been started. */
int pod_enter(struct guest *guest, struct door *door, char **argv, struct error *err);

/* Once Python is warm. */
int pod_listen(const struct door *door, struct error *err);

/* Says why the guest ends, where Kubernetes looks for that. */
void pod_report(const struct error *failure);

/* Before each operation: refuses it unless the pod was proved clean. */
int pod_admit(struct pod *pod, int type, struct error *err);

guest_operation guest_reset;
guest_operation guest_evidence;
