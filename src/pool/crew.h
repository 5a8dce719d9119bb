/* Threads for blocking tasks. No task waits for another: the crew grows as far as it must, and
 * shrinks again when it is quiet. Any thread may call. */
#pragma once

#include <sys/queue.h>

#include "base/error.h"

struct crew;

struct crew_task {
    void (*run)(struct crew_task *task); /* may free the task */
    STAILQ_ENTRY(crew_task) queue;
};

int crew_open(struct crew **out, struct error *err);

/* Neither fails nor starts a thread, so it is cheap under a lock. */
void crew_submit(struct crew *crew, struct crew_task *task);

/* Runs what has been submitted and joins the threads. Accepts NULL. */
void crew_close(struct crew *crew);
