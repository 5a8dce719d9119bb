/* The records of sessions' ledgers, under the rules of records.h. A ledger goes with its session.
 */
#pragma once

#include "store/records.h"

/* Stored, so the numbers must stay. */
enum ledger_kind {
    LEDGER_RECEIPT = 1,
    LEDGER_EPISODE = 2,
    LEDGER_SKILL = 3,
    LEDGER_TRACE = 4,
    LEDGER_EGRESS = 5,
};

/* How many entries of a kind are kept. */
int64_t ledger_capacity(enum ledger_kind kind);

/* `notes` is an array of {kind, key, entry}, oldest first. Each replaces any with its kind and key,
 * and pushes out the oldest if need be. Nothing is added to a session that has gone. */
int records_ledger_add(struct records *records, const char *session_id, const json_t *notes,
                       struct error *err);

/* Appends {key, entry}, newest first. */
int records_ledger_list(struct records *records, const char *session_id, enum ledger_kind kind,
                        json_t *notes, struct error *err);
