/* Copying the records of a running service. */
#include "store/backup.h"

#include <stdio.h>
#include <sys/file.h>

#include "base/io.h"
#include "base/util.h"
#include "store/blobs/backend.h"
#include "store/driver.h"
#include "store/sqlite/file.h"

#define COPY_FILE "backup.db"
#define BUSY_PATIENCE_MS 30000

static void close_database(sqlite3 **db)
{
    sqlite3_close(*db);
}

#define cleanup_database __attribute__((cleanup(close_database)))

static int failure(sqlite3 *db, struct error *err)
{
    return error_set(err, ERROR_INTERNAL, "copy the records: %s", sqlite3_errmsg(db));
}

/* The flock keeps other backups out. The other lock is one that the service can see without taking
 * anything itself. */
static int lock_blobs(int data, struct store_backup *backup, struct error *err)
{
    if (io_make_dirs(data, "blobs", 0700, err) < 0 ||
        (backup->lock = io_open_beneath(data, "blobs", O_RDONLY | O_DIRECTORY, 0, err)) < 0)
        return -1;
    if (flock(backup->lock, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return error_set(err, ERROR_BUSY, "another backup of this state folder is being made");
    struct flock lock = {.l_type = F_RDLCK};
    return fcntl(backup->lock, F_OFD_SETLK, &lock) < 0 ? error_errno(err, "lock the blobs") : 0;
}

bool store_backup_is_open(const struct blobs *blobs)
{
    struct flock lock = {.l_type = F_WRLCK};
    return !blobs_are_remote(blobs) && fcntl(blobs->dir, F_OFD_GETLK, &lock) == 0 &&
           lock.l_type != F_UNLCK;
}

static int note_blob(void *context, int count, char **values, char **names)
{
    (void)count;
    (void)names;
    struct store_backup *backup = context;
    if (!values[0]) {
        backup->blobs_are_elsewhere = true;
        buf_truncate(&backup->blobs, 0);
        return 0;
    }
    struct backup_blob blob = {.needed = *values[1] == '1'};
    snprintf(blob.path, sizeof blob.path, "blobs/%.2s/%.32s", values[0], values[0]);
    buf_append(&backup->blobs, &blob, sizeof blob);
    return 0;
}

static int copy_records(int data, struct store_backup *backup, struct error *err)
{
    cleanup_database sqlite3 *from = NULL;
    cleanup_database sqlite3 *to = NULL;
    if (sqlite_open_in(data, SQLITE_RECORDS_FILE, SQLITE_OPEN_READWRITE, &from) != SQLITE_OK)
        return failure(from, err);
    sqlite3_busy_timeout(from, BUSY_PATIENCE_MS);
    sqlite3_backup *copy = NULL;
    if (sqlite_open_in(data, COPY_FILE, SQLITE_OPEN_READWRITE, &to) != SQLITE_OK ||
        !(copy = sqlite3_backup_init(to, "main", from, "main")))
        return failure(to, err);
    /* In one step it is one read transaction, which keeps no writer waiting. */
    int code = sqlite3_backup_step(copy, -1);
    sqlite3_backup_finish(copy);
    if (code != SQLITE_DONE)
        return error_set(err, ERROR_INTERNAL, "copy the records: %s", sqlite3_errstr(code));
    if (sqlite3_exec(to, db_sql("sqlite/backup.sql"), note_blob, backup, NULL) != SQLITE_OK)
        return failure(to, err);
    return buf_check(&backup->blobs, err);
}

int store_backup_open(int data, struct store_backup *backup, struct error *err)
{
    if (faccessat(data, SQLITE_RECORDS_FILE, F_OK, AT_EACCESS) < 0 && errno == ENOENT)
        return 0;
    if (lock_blobs(data, backup, err) < 0)
        return -1;
    /* Empty, so SQLite discards any journal that a backup which was killed has left. */
    backup->records = io_open_beneath(data, COPY_FILE, O_RDWR | O_CREAT | O_TRUNC, 0600, err);
    int result = backup->records < 0 ? -1 : copy_records(data, backup, err);
    unlinkat(data, COPY_FILE, 0);
    return result;
}

void store_backup_close(struct store_backup *backup)
{
    close_fd(&backup->records);
    close_fd(&backup->lock);
    buf_free(&backup->blobs);
}
