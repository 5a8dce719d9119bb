/* What a pod, as the API server shows it, means for its worker. No I/O. */
#pragma once

#include "base/json.h"
#include "controller/client.h"

const char *pod_metadata(const json_t *pod, const char *field);
bool pod_belongs_to(const json_t *pod, const char *deployment);

/* Whether it has exited or been evicted. Kubernetes keeps such a pod until somebody deletes it. */
bool pod_has_finished(const json_t *pod);

/* For a new pod. Returns 1 and its address once the guest listens, and 0 while that may yet come.
 * Otherwise it is ERROR_UNAVAILABLE, with the cause and the remedy. */
int pod_check_start(const json_t *pod, struct worker_address *address, struct error *err);
