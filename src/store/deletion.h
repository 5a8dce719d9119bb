/* Deleting a record that has more behind it, such as a sandbox or a parked worker. */
#pragma once

#include "base/util.h"
#include "store/db.h"

/* DB_TRANSACTION for a body that may run twice, and returns how many rows it deleted. If the answer
 * to its commit is lost it does run again: the record may be gone, and then no later call could
 * find what is behind it. A second run that finds nothing leaves what the first has read. */
#define DB_DELETION(records, mode, err, body, ...)                           \
    ({                                                                       \
        struct db *first = db_begin(records, mode, err);                     \
        int found = first ? body(first, __VA_ARGS__) : -1;                   \
        int outcome = first ? db_end(first, found) : -1;                     \
        if (outcome < 0 && found >= 0 && records_in_doubt(err)) {            \
            struct error doubt = *(err);                                     \
            outcome = DB_TRANSACTION(records, mode, err, body, __VA_ARGS__); \
            if (outcome < 0)                                                 \
                *(err) = doubt;                                              \
        }                                                                    \
        outcome < 0 ? -1 : MAX(outcome, found);                              \
    })
