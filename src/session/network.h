/* A session's own egress terms (egress/policy.h). They are kept in its ledger, and hold for every
 * use of its sandbox until they are replaced. */
#pragma once

#include "session/session.h"

/* For a visit whose sandbox is open. */
int visit_set_egress(struct visit *visit, const json_t *terms, struct error *err);

/* Gives a sandbox that has just been opened the way out of the session with that id. If that fails
 * it has none, which is logged: to close it would lose its processes. */
void session_let_out(struct sessions *sessions, const char *id, struct sandbox *sandbox);

/* The ledger notes that give another session the terms of the one with that id. The caller owns
 * *notes, which stays NULL if it has none. */
int session_egress_notes(struct sessions *sessions, const char *id, json_t **notes,
                         struct error *err);
