/* Going through the entries of a sandbox's last commit, with no worker. For one thread. */
#pragma once

#include "sandbox/chunk_store.h"
#include "wire/manifest.h"

/* Zero-initialise it. It points into itself, so it is not to be copied. */
struct reader {
    struct sandbox_record record;
    struct records_hold hold;
    struct chunk_store store;
    struct buf root;
    struct buf pages;
    struct buf page;
    size_t next_page;
    struct cursor rest; /* of `page` */
};

/* Returns 1, or 0 if nothing has been committed yet. */
int reader_open(struct reader *reader, struct sandboxes *provider, const char *id,
                struct error *err);
void reader_free(struct reader *reader);
#define cleanup_reader __attribute__((cleanup(reader_free)))

/* Returns 1 with the next entry, which is good until the call after, or 0 at the end. */
int reader_next(struct reader *reader, struct manifest_entry *entry, struct error *err);

/* The same for the first entry whose path is not before `path`. */
int reader_seek(struct reader *reader, const char *path, struct manifest_entry *entry,
                struct error *err);

/* Returns 0 with the entry of `path`, or ERROR_NOT_FOUND. */
int reader_find(struct reader *reader, const char *path, struct manifest_entry *entry,
                struct error *err);

/* Passes a file's bytes to `sink`, with zeros for its holes. */
int reader_send(struct reader *reader, struct manifest_entry *entry, const struct file_sink *sink,
                struct error *err);
