/* A copy of the SQLite records, of one instant, for a process other than the service. No blob that
 * it names is deleted until it is closed. The service goes on working meanwhile. */
#pragma once

#include "store/blobs.h"

struct backup_blob {
    char path[48]; /* from the data folder */
    bool needed;   /* by a snapshot; the others may never have been written */
};

struct store_backup {
    int lock;
    int records;      /* the copy, a file with no name; or -1 if the records are not here */
    struct buf blobs; /* struct backup_blob */
    bool blobs_are_elsewhere;
};

#define STORE_BACKUP_NONE ((struct store_backup){.lock = -1, .records = -1})

/* `data` is the service's data folder, and the caller must be its owner. One at a time. */
int store_backup_open(int data, struct store_backup *backup, struct error *err);
void store_backup_close(struct store_backup *backup);
#define cleanup_store_backup __attribute__((cleanup(store_backup_close)))

/* Whether one is open on the folder of these blobs. Ask after the records have let go of a blob and
 * before deleting it: a backup that begins later cannot name it. */
bool store_backup_is_open(const struct blobs *blobs);
