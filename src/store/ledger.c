/* The records of ledgers. */
#include "store/ledger.h"

#include "store/db.h"

int64_t ledger_capacity(enum ledger_kind kind)
{
    static const int64_t capacities[] = {[LEDGER_RECEIPT] = 40,
                                         [LEDGER_EPISODE] = 30,
                                         [LEDGER_SKILL] = 100,
                                         [LEDGER_TRACE] = 20,
                                         [LEDGER_EGRESS] = 1};
    return capacities[kind];
}

int db_add_notes(struct db *db, const char *session_id, const json_t *notes, struct error *err)
{
    db_lock(db, "session", session_id);
    for (size_t i = 0; i < json_array_size(notes); i++) {
        const json_t *note = json_array_get(notes, i);
        enum ledger_kind kind = (enum ledger_kind)json_get_integer(note, "kind");
        cleanup_buf struct buf entry = {0};
        json_append(&entry, json_object_get(note, "entry"));
        if (buf_check(&entry, err) < 0)
            return -1;
        db_queue(
            db, "ledger_put",
            VALUES(TEXT(session_id), INT(kind), TEXT(json_get_text(note, "key")), TEXT(entry.data)),
            NULL, NULL);
        db_queue(db, "ledger_trim", VALUES(TEXT(session_id), INT(kind), INT(ledger_capacity(kind))),
                 NULL, NULL);
    }
    return 0;
}

int records_ledger_add(struct records *records, const char *session_id, const json_t *notes,
                       struct error *err)
{
    return DB_TRANSACTION(records, DB_WRITE, err, db_add_notes, session_id, notes, err);
}

static void append_note(const struct db_column *row, void *notes)
{
    json_array_append_new(
        notes, json_pack("{s:s, s:o}", "key", row[0].data, "entry", db_column_json(row, 1)));
}

int records_ledger_list(struct records *records, const char *session_id, enum ledger_kind kind,
                        json_t *notes, struct error *err)
{
    return db_once(records, DB_READ, "ledger_list", VALUES(TEXT(session_id), INT(kind)),
                   append_note, notes, err);
}
