/* The records of documents. */
#include "store/db.h"

int records_document_get(struct records *records, const char *name, struct buf *value,
                         struct error *err)
{
    int found =
        db_once(records, DB_READ, "document_get", VALUES(TEXT(name)), db_read_bytes, value, err);
    return found < 0 || buf_check(value, err) < 0 ? -1 : found;
}

int records_document_put(struct records *records, const char *name, const char *value,
                         struct error *err)
{
    return db_once(records, DB_SYNCED, "document_put", VALUES(TEXT(name), TEXT(value)), NULL, NULL,
                   err);
}

int records_document_swap(struct records *records, const char *name, const char *expected,
                          const char *value, struct error *err)
{
    if (!expected)
        return db_once(records, DB_SYNCED, "document_insert", VALUES(TEXT(name), TEXT(value)), NULL,
                       NULL, err);
    return db_once(records, DB_SYNCED, "document_swap",
                   VALUES(TEXT(name), TEXT(value), TEXT(expected)), NULL, NULL, err);
}
