/* Keeping and applying a session's egress terms. */
#include "session/network.h"

#include "base/log.h"
#include "egress/egress.h"
#include "sandbox/network.h"
#include "session/live.h"
#include "store/ledger.h"

/* *terms stays NULL if it has none. */
static int load(struct sessions *sessions, const char *id, json_t **terms, struct error *err)
{
    cleanup_json json_t *notes = json_array();
    if (!notes)
        return error_no_memory(err);
    if (records_ledger_list(sessions->records, id, LEDGER_EGRESS, notes, err) < 0)
        return -1;
    *terms = json_incref(json_object_get(json_array_get(notes, 0), "entry"));
    return 0;
}

static json_t *notes_of(const json_t *terms)
{
    return json_pack("[{s:i, s:s, s:O}]", "kind", LEDGER_EGRESS, "key", "", "entry", terms);
}

static int save(struct sessions *sessions, const char *id, const json_t *terms, struct error *err)
{
    cleanup_json json_t *notes = notes_of(terms);
    return notes ? records_ledger_add(sessions->records, id, notes, err) : error_no_memory(err);
}

int visit_set_egress(struct visit *visit, const json_t *terms, struct error *err)
{
    if (save(visit->sessions, visit->live->id, terms, err) < 0)
        return -1;
    return sandbox_let_out(visit_sandbox(visit), terms, err);
}

void session_let_out(struct sessions *sessions, const char *id, struct sandbox *sandbox)
{
    cleanup_json json_t *terms = NULL;
    struct error err;
    if (egress_is_on(sessions->settings) &&
        (load(sessions, id, &terms, &err) < 0 || sandbox_let_out(sandbox, terms, &err) < 0))
        log_warn("the sandbox %s has no egress in this turn: %s", backend_id(sandbox), err.message);
}

int session_egress_notes(struct sessions *sessions, const char *id, json_t **notes,
                         struct error *err)
{
    cleanup_json json_t *terms = NULL;
    if (load(sessions, id, &terms, err) < 0)
        return -1;
    return terms && !(*notes = notes_of(terms)) ? error_no_memory(err) : 0;
}
