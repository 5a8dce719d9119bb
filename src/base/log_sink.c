/* The log's queue, and the thread that empties it. */
#include "base/log_sink.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/json.h"
#include "base/log.h"
#include "base/thread.h"
#include "base/util.h"

#define QUEUE_MAX_BYTES MIB
#define PRECIOUS_QUEUE_MAX_BYTES (8 * MIB)
#define UNQUEUED_PATIENCE_MS 100
#define FLUSH_PATIENCE_MS 2000

static struct {
    bool impatient;
    pthread_mutex_t mutex;
    pthread_cond_t filled, emptied;
    bool started, writing;
    struct buf queue;
    json_int_t dropped, dropped_precious;
} sink = {.mutex = PTHREAD_MUTEX_INITIALIZER, .filled = PTHREAD_COND_INITIALIZER};

static bool await_room(int64_t deadline_ms)
{
    return clock_poll(&(struct pollfd){STDERR_FILENO, POLLOUT, 0}, 1, deadline_ms) > 0;
}

/* In pieces of whole lines that a pipe takes at once, since our children write to it too. */
static void write_lines(const struct buf *lines)
{
    struct error ignored;
    for (size_t at = 0, length; at < lines->length; at += length) {
        length = MIN(lines->length - at, PIPE_BUF);
        const char *end = memrchr(lines->data + at, '\n', length);
        length = end ? (size_t)(end - (lines->data + at)) + 1 : length;
        await_room(NO_DEADLINE);
        io_write_all(STDERR_FILENO, lines->data + at, length, &ignored);
    }
}

static void *writer_main(void *unused)
{
    (void)unused;
    for (;;) {
        pthread_mutex_lock(&sink.mutex);
        sink.writing = false;
        pthread_cond_broadcast(&sink.emptied);
        while (!sink.queue.length)
            pthread_cond_wait(&sink.filled, &sink.mutex);
        struct buf lines = sink.queue;
        json_int_t dropped = sink.dropped;
        json_int_t precious = sink.dropped_precious;
        sink.queue = (struct buf){0};
        sink.dropped = sink.dropped_precious = 0;
        sink.writing = true;
        pthread_mutex_unlock(&sink.mutex);

        if (dropped)
            log_event(LEVEL_AUDIT, "dropped",
                      json_pack("{s:I, s:I}", "lines", dropped, "audit_lines", precious));
        write_lines(&lines);
        buf_free(&lines);
    }
    return NULL;
}

/* Returns false if there is no queue. */
static bool enqueue(const struct buf *line, bool precious)
{
    SCOPED_LOCK(&sink.mutex);
    if (!sink.started)
        return false;
    if (sink.queue.length + line->length >
        (precious ? PRECIOUS_QUEUE_MAX_BYTES : QUEUE_MAX_BYTES)) {
        sink.dropped++;
        sink.dropped_precious += precious;
        return true;
    }
    buf_append(&sink.queue, line->data, line->length);
    sink.queue.failed = false; /* Only this line is lost. */
    pthread_cond_signal(&sink.filled);
    return true;
}

void log_sink_put(struct buf *line, bool precious)
{
    struct error ignored;
    buf_puts(line, "\n");
    if (line->failed || (sink.impatient && (enqueue(line, precious) ||
                                            !await_room(clock_now_ms() + UNQUEUED_PATIENCE_MS))))
        return;
    io_write_all(STDERR_FILENO, line->data, line->length, &ignored);
}

void log_sink_never_stall(void)
{
    sink.impatient = true;
}

void log_sink_start(void)
{
    /* A file has no reader to wait for, and what is written at once survives a crash. */
    struct stat status;
    if (fstat(STDERR_FILENO, &status) == 0 && S_ISREG(status.st_mode))
        return;
    struct error err;
    clock_cond_init(&sink.emptied);
    if (thread_start(NULL, writer_main, NULL, &err) < 0) {
        log_warn("the log has no queue: %s", err.message);
        return;
    }
    atexit(log_sink_flush);
    SCOPED_LOCK(&sink.mutex);
    sink.started = true;
}

void log_sink_flush(void)
{
    int64_t deadline = clock_now_ms() + FLUSH_PATIENCE_MS;
    SCOPED_LOCK(&sink.mutex);
    while ((sink.writing || sink.queue.length) &&
           clock_cond_wait(&sink.emptied, &sink.mutex, deadline))
        continue;
}
