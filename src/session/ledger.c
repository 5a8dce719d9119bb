/* The turn's log and memo, and the ledger behind them. */
#include "session/ledger.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/util.h"
#include "session/live.h"

/* A note is {kind, key, step?, entry}. */

static bool is_of(const json_t *note, enum ledger_kind kind)
{
    return json_get_integer(note, "kind") == kind;
}

void visit_note(struct visit *visit, enum ledger_kind kind, const char *key, const char *step,
                json_t *entry)
{
    json_t *note = json_pack("{s:i, s:o, s:o*, s:o}", "kind", (int)kind, "key", json_ctext(key),
                             "step", step ? json_ctext(step) : NULL, "entry", entry);
    SCOPED_LOCK(&visit->sessions->mutex);
    struct turn *turn = &visit->live->turn;
    if (!turn->log)
        turn->log = json_array();
    int64_t kept = 1;
    for (size_t i = json_array_size(turn->log); i-- > 0;) {
        const json_t *old = json_array_get(turn->log, i);
        if (is_of(old, kind) &&
            (json_equal(json_object_get(old, "key"), json_object_get(note, "key")) ||
             ++kept > ledger_capacity(kind)))
            json_array_remove(turn->log, i);
    }
    json_array_append_new(turn->log, note);
}

void ledger_settle(struct visit *visit, json_t *log, bool files_held)
{
    for (size_t i = json_array_size(log); !files_held && i-- > 0;)
        if (is_of(json_array_get(log, i), LEDGER_RECEIPT))
            json_array_remove(log, i);
    struct error err;
    if (json_array_size(log) &&
        records_ledger_add(visit->sessions->records, visit->live->id, log, &err) < 0)
        log_warn("a session's ledger was not written: %s", err.message);
}

int session_note(struct sessions *sessions, const char *owner, const char *name,
                 enum ledger_kind kind, const char *key, const json_t *entry, struct error *err)
{
    struct session_record record;
    cleanup_json json_t *notes =
        json_pack("[{s:i, s:o, s:O}]", "kind", (int)kind, "key", json_ctext(key), "entry", entry);
    if (session_check_name(name, err) < 0 ||
        records_session_use(sessions->records, owner, name, clock_wall_ms(), &record, err) < 0)
        return -1;
    return records_ledger_add(sessions->records, record.id, notes, err);
}

static bool is_inside(const struct ledger_reader *reader, const struct turn *turn)
{
    return reader->visit ||
           (reader->turn && *reader->turn &&
            (strcmp(reader->turn, turn->id) == 0 || strcmp(reader->turn, turn->step) == 0));
}

static void read_log(struct sessions *sessions, const char *id, const struct ledger_reader *reader,
                     enum ledger_kind kind, json_t *notes)
{
    SCOPED_LOCK(&sessions->mutex);
    const struct live *live = live_find(sessions, id);
    const json_t *log = live && is_inside(reader, &live->turn) ? live->turn.log : NULL;
    for (size_t i = json_array_size(log); i-- > 0;) {
        json_t *note = json_array_get(log, i);
        const char *step = json_string_value(json_object_get(note, "step"));
        if (is_of(note, kind) && (!step || strcmp(step, reader->step) == 0))
            json_array_append(notes, note);
    }
}

int session_ledger(struct sessions *sessions, const struct ledger_reader *reader,
                   enum ledger_kind kind, json_t *entries, struct error *err)
{
    struct session_record record;
    if (records_session_get(sessions->records, reader->owner, reader->session, &record, err) < 0)
        return err->kind == ERROR_NOT_FOUND ? 0 : -1;
    cleanup_json json_t *notes = json_array();
    read_log(sessions, record.id, reader, kind, notes);
    if (records_ledger_list(sessions->records, record.id, kind, notes, err) < 0)
        return -1;

    cleanup_json json_t *seen = json_object();
    for (size_t i = 0; i < json_array_size(notes); i++) {
        const json_t *note = json_array_get(notes, i);
        if ((int64_t)json_object_size(seen) < ledger_capacity(kind) &&
            !json_object_get(seen, json_get_text(note, "key"))) {
            json_object_set_new(seen, json_get_text(note, "key"), json_true());
            json_array_append(entries, json_object_get(note, "entry"));
        }
    }
    return 0;
}

/* With the mutex held. */
static json_t *memo_of(struct visit *visit)
{
    struct turn *turn = &visit->live->turn;
    if (!turn->memo)
        turn->memo = json_object();
    return turn->memo;
}

void visit_memo_set(struct visit *visit, const char *name, json_t *value)
{
    SCOPED_LOCK(&visit->sessions->mutex);
    json_object_set_new(memo_of(visit), name, value);
}

json_t *visit_memo_get(struct visit *visit, const char *name)
{
    SCOPED_LOCK(&visit->sessions->mutex);
    return json_incref(json_object_get(memo_of(visit), name));
}

bool visit_spend(struct visit *visit, const char *name, int64_t amount, int64_t limit)
{
    SCOPED_LOCK(&visit->sessions->mutex);
    int64_t spent = json_get_integer(memo_of(visit), name);
    return amount <= limit - spent &&
           json_object_set_new(memo_of(visit), name, json_integer(spent + amount)) == 0;
}
