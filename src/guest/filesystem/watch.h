/* Watching a folder with inotify, into a bounded queue. One thread at a time may use a watch. */
#pragma once

#include "base/json.h"

struct watch;

/* `request` is {path, recursive, entries}. */
int watch_open(const json_t *request, struct watch **out, struct error *err);
/* Clears the pointer, which may already be NULL. */
void watch_close(struct watch **watch);
#define cleanup_watch __attribute__((cleanup(watch_close)))

/* For poll: readable when there is something to collect. */
int watch_fd(const struct watch *watch);

/* Queues what has happened so far, without waiting. Returns false once the watch has failed. */
bool watch_collect(struct watch *watch);

/* Collects, and hands over the queue: a block of JSON for each change. A watch that has missed a
 * change fails for good, after it has handed over those that came before. */
int watch_take(struct watch *watch, struct buf *changes, struct error *err);
