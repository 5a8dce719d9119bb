/* The records of keys. */
#include "store/db.h"

static int insert(struct db *db, const json_t *key, const void *digest, size_t size,
                  struct error *err)
{
    int64_t count = 0;
    cleanup_buf struct buf tools = {0};
    db_lock(db, "keys", "");
    json_append(&tools, json_object_get(key, "tools"));
    if (buf_check(&tools, err) < 0 || db_run(db, "key_count", NULL, db_read_integer, &count) < 0)
        return -1;
    if (count >= RECORDS_MAX_KEYS)
        return error_set(err, ERROR_TOO_LARGE, "there are %d keys already; revoke some",
                         RECORDS_MAX_KEYS);

    const char *name = json_get_text(key, "name");
    int added = db_run(db, "key_insert",
                       VALUES(TEXT(name), BLOB(digest, size), TEXT(json_get_text(key, "account")),
                              INT(json_is_true(json_object_get(key, "admin"))),
                              INT(json_is_true(json_object_get(key, "run"))), TEXT(tools.data),
                              INT(json_get_integer(key, "created_at"))),
                       NULL, NULL);
    return added ? added : error_set(err, ERROR_CONFLICT, "a key named %s exists", name);
}

int records_key_insert(struct records *records, const json_t *key, const void *digest, size_t size,
                       struct error *err)
{
    return DB_TRANSACTION(records, DB_SYNCED, err, insert, key, digest, size, err);
}

static void read_key(const struct db_column *row, void *keys)
{
    json_t *tools = db_column_json(row, 4);
    json_array_append_new(keys, json_pack("{s:s, s:s, s:b, s:b, s:o, s:I}", "name", row[0].data,
                                          "account", row[1].data, "admin", row[2].integer != 0,
                                          "run", row[3].integer != 0, "tools", tools, "created_at",
                                          row[5].integer));
}

int records_key_find(struct records *records, const void *digest, size_t size, json_t *keys,
                     struct error *err)
{
    if (!digest)
        return db_once(records, DB_READ, "key_list", NULL, read_key, keys, err);
    return db_once(records, DB_READ, "key_find", VALUES(BLOB(digest, size)), read_key, keys, err);
}

int records_key_delete(struct records *records, const char *name, struct error *err)
{
    int deleted = db_once(records, DB_SYNCED, "key_delete", VALUES(TEXT(name)), NULL, NULL, err);
    return deleted ? deleted
                   : error_set(err, ERROR_NOT_FOUND, "there is no key named %.128s", name);
}
