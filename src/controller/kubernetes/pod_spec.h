/* The pod that a worker is. What never varies is in pod.json, and guest/pod/pod.h has the reasons
 * for the rest. */
#pragma once

#include "base/json.h"
#include "base/settings.h"

/* Its value is SANDBOX_DEPLOYMENT_ID. */
#define POD_DEPLOYMENT_LABEL "berth/deployment"

/* Makes what all of a deployment's pods have in common. The caller owns *out. */
int pod_spec_prepare(const struct settings *settings, json_t **out, struct error *err);

/* Makes one worker's pod from that. The caller owns *out. */
int pod_spec_fill(const json_t *common, const char *name, const char *image, const char *verifier,
                  json_t **out, struct error *err);
