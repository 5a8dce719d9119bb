/* What a session and its turn remember beside the sandbox. Any thread may call.
 *
 * The ledger holds the latest few entries of each kind, as JSON objects. A turn keeps its own in a
 * log until it ends. Its receipts then enter the ledger only if the commit with their files held.
 */
#pragma once

#include "session/session.h"
#include "store/ledger.h"

/* Adds to the turn's log, in place of any entry with that key, and takes the reference. If `step`
 * is not NULL, only that step sees it until the turn ends. */
void visit_note(struct visit *visit, enum ledger_kind kind, const char *key, const char *step,
                json_t *entry);

/* Adds to the ledger at once, and creates the session if need be. */
int session_note(struct sessions *sessions, const char *owner, const char *name,
                 enum ledger_kind kind, const char *key, const json_t *entry, struct error *err);

/* The turn's log is shown to a visit inside it, or to whoever names its id or its step id. */
struct ledger_reader {
    const char *owner, *session;
    const struct visit *visit; /* or NULL */
    const char *turn;          /* or NULL */
    const char *step;
};

/* Appends to the array `entries`, newest first. They must not be changed. */
int session_ledger(struct sessions *sessions, const struct ledger_reader *reader,
                   enum ledger_kind kind, json_t *entries, struct error *err);

/* The turn's memo: values by name, which its calls share and which end with it. */

#define MEMO_TURN_TOOLS "tools" /* as session_begin_turn was given them */

/* Takes the reference. The value must not be changed afterwards. */
void visit_memo_set(struct visit *visit, const char *name, json_t *value);
/* A new reference, or NULL. */
json_t *visit_memo_get(struct visit *visit, const char *name);
/* Adds `amount` to a number unless that would pass `limit`, and says whether it did. */
bool visit_spend(struct visit *visit, const char *name, int64_t amount, int64_t limit);
