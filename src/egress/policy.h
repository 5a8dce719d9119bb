/* Whether a sandbox may reach a target. No I/O.
 *
 * The operator's list and the sandbox's own terms must both allow it. The target is judged before
 * any lookup, which would itself carry a name out, and then each address that it turns out to have.
 * A refusal is ERROR_FORBIDDEN, and names the option that would allow it. */
#pragma once

#include "base/json.h"
#include "base/settings.h"
#include "egress/rules.h"

/* The operator's list. It is empty if egress is off. */
int policy_read_operator(const struct settings *settings, struct buf *rules, struct error *err);

/* A sandbox's own terms: all but `deny`, over which `allow` prevails. As JSON they are {allow?,
 * deny?, option}, two arrays of entries and the name by which the API's caller knows `allow`. NULL
 * adds nothing to the operator's. */
struct terms {
    struct buf allow, deny;
    char option[16];
};

/* Call terms_free whatever the result. */
int terms_read(const json_t *given, struct terms *out, struct error *err);
void terms_free(struct terms *terms);

/* Refuses terms that are malformed, or that allow something of which the operator allows nothing.
 */
int policy_check_terms(const struct buf *operators, const json_t *given, struct error *err);

struct policy {
    const struct buf *operators;
    const struct terms *terms;
};

int policy_judge_target(struct policy policy, const struct target *target, struct error *err);
/* `is_own` says that the address is one of this host's. */
int policy_judge_address(struct policy policy, const struct target *target,
                         const struct address *address, bool is_own, struct error *err);
