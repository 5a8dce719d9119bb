/* The way out of a sandbox: an HTTP and CONNECT proxy, reached over the guest's channel.
 *
 *     pip -> the guest, on the sandbox's loopback -> a stream (wire/egress.h) -> here -> the host
 *
 * An outlet serves one worker while it is leased, with a thread that waits for connections and one
 * for each. It trusts nothing that arrives. policy.h has the rules, and the form of `terms`.
 *
 * Any thread may call, but only one at a time for one outlet. */
#pragma once

#include "base/json.h"
#include "base/settings.h"
#include "wire/channel.h"

struct egress;
struct outlet;

/* Borrows the settings, and refuses a malformed list. Close it after its outlets; NULL is accepted.
 */
int egress_open(const struct settings *settings, struct egress **out, struct error *err);
void egress_close(struct egress *egress);

/* Whether the settings allow anything at all. */
bool egress_is_on(const struct settings *settings);

/* For the terms in a request, before a worker is taken. */
int egress_check_terms(const struct settings *settings, const json_t *terms, struct error *err);
/* Terms that allow the entries of that array and nothing else. */
json_t *egress_terms_only(json_t *allow);

/* Appends in Prometheus's text format. */
void egress_metrics(struct egress *egress, struct buf *out);

/* Lets the sandbox on that channel out, under `terms`. With egress off it does nothing, and *out
 * stays NULL. `sandbox_id` is for the log, and is borrowed like the channel. */
int outlet_open(struct egress *egress, struct wire_channel *channel, const char *sandbox_id,
                const json_t *terms, struct outlet **out, struct error *err);

/* Replaces the terms, and ends the connections that they refuse. Terms that cannot be read allow
 * nothing. */
void outlet_amend(struct outlet *outlet, const json_t *terms);

/* Ends every connection, and returns once the channel is no longer in use. The pointer may already
 * be NULL. */
void outlet_close(struct outlet **outlet);
#define cleanup_outlet __attribute__((cleanup(outlet_close)))
