-- A few MiB at a time, since the records are locked meanwhile. The checkpoint cuts the file.
PRAGMA incremental_vacuum(1024);
PRAGMA wal_checkpoint(PASSIVE);
