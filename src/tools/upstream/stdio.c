/* The stdio transport. One thread for each running server, the pump, does all its I/O, so a server
 * that stops reading blocks nobody. Callers queue their messages and wait to be woken. */
#include <string.h>
#include <sys/eventfd.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/thread.h"
#include "base/utf8.h"
#include "base/util.h"
#include "tools/upstream/transport.h"

#define PIECE_BYTES (256 * KIB)
#define STDERR_KEPT_BYTES (16 * KIB)
#define OUTBOX_MAX_BYTES PEER_MESSAGE_MAX_BYTES
#define PROGRESS_QUEUE_MAX_BYTES (64 * KIB)

struct waiter {
    LIST_ENTRY(waiter) others;
    struct exchange *exchange;
    int wake;
    struct buf progress; /* the params of each notification, one after another */
    bool failed;
    struct error failure;
};

struct process {
    pthread_mutex_t lock;
    LIST_HEAD(, waiter) waiters;
    struct buf outbox;
    size_t sent; /* of the outbox */
    bool running, closing;
    struct error ending; /* why it is not running */
    int wake;            /* the pump */

    /* Of the thread that connects. */
    bool has_pump;
    pthread_t pump;

    /* The pump's. */
    struct packet_fds fds;
    struct buf line, stderr_tail;
};

/* Hold the lock. */
static int enqueue(struct process *process, const struct buf *text, struct error *err)
{
    if (process->outbox.length > OUTBOX_MAX_BYTES)
        return error_set(err, ERROR_BUSY, "it has stopped reading its input");
    buf_append(&process->outbox, text->data, text->length);
    eventfd_write(process->wake, 1);
    return buf_check(&process->outbox, err);
}

static void dispatch(struct peer *peer, struct span line)
{
    struct process *process = peer->state;
    struct rpc_message message = rpc_parse(line);
    if (message.kind == RPC_LIST_CHANGED)
        peer->list_changed = true;

    SCOPED_LOCK(&process->lock);
    if (message.kind == RPC_REQUEST) {
        cleanup_buf struct buf answer = {0};
        struct error ignored;
        rpc_answer(&message, &answer);
        enqueue(process, &answer, &ignored);
    }
    struct waiter *waiter;
    LIST_FOREACH(waiter, &process->waiters, others)
    {
        if (waiter->exchange->id != message.request || waiter->exchange->answered)
            continue;
        if (message.kind != RPC_PROGRESS)
            rpc_settle(&message, waiter->exchange);
        else if (waiter->progress.length < PROGRESS_QUEUE_MAX_BYTES)
            buf_append(&waiter->progress, message.body.data, message.body.length);
        eventfd_write(waiter->wake, 1);
    }
}

/* Appends what the pipe has, and closes it at its end. Returns how many bytes that was. */
static size_t read_pipe(int *fd, struct buf *into)
{
    char *room = *fd < 0 ? NULL : buf_reserve(into, PIECE_BYTES);
    ssize_t got = room ? read(*fd, room, PIECE_BYTES) : 0;
    if (got > 0)
        buf_grow(into, (size_t)got);
    else if (got == 0 || (errno != EAGAIN && errno != EINTR))
        close_fd(fd);
    return got > 0 ? (size_t)got : 0;
}

static size_t read_stdout(struct peer *peer)
{
    struct process *process = peer->state;
    struct buf *line = &process->line;
    size_t searched = line->length, start = 0;
    size_t got = read_pipe(&process->fds.fd[SERVER_STDOUT], line);
    for (const char *end;
         got && (end = memchr(line->data + searched, '\n', line->length - searched));) {
        searched = (size_t)(end - line->data) + 1;
        start += utf8_bom_length(line->data + start, searched - start);
        dispatch(peer, (struct span){line->data + start, searched - start});
        start = searched;
    }
    buf_consume(line, start);
    if (!line->length && line->capacity > 4 * PIECE_BYTES)
        buf_free(line);
    return got;
}

static void read_stderr(struct process *process)
{
    struct buf *tail = &process->stderr_tail;
    read_pipe(&process->fds.fd[SERVER_STDERR], tail);
    buf_consume(tail, tail->length - MIN(tail->length, STDERR_KEPT_BYTES));
}

/* Returns whether more is waiting. */
static bool write_stdin(struct process *process)
{
    SCOPED_LOCK(&process->lock);
    struct buf *outbox = &process->outbox;
    if (!outbox->length)
        return false;
    ssize_t put = write(process->fds.fd[SERVER_STDIN], outbox->data + process->sent,
                        outbox->length - process->sent);
    if (put < 0 && (errno == EAGAIN || errno == EINTR))
        return true;
    process->sent = put < 0 ? outbox->length : process->sent + (size_t)put;
    /* Not after every write, which would take quadratic time. */
    if (process->sent >= outbox->length / 2) {
        buf_consume(outbox, process->sent);
        process->sent = 0;
    }
    if (!outbox->length)
        buf_free(outbox);
    return outbox->length > 0;
}

static bool is_closing(struct process *process)
{
    SCOPED_LOCK(&process->lock);
    return process->closing;
}

/* Returns 0 when the server has ended by itself. */
static int pump_until_end(struct peer *peer, struct error *err)
{
    struct process *process = peer->state;
    const int *fd = process->fds.fd;
    while (fd[SERVER_STDOUT] >= 0) {
        enum {
            WAKE = SERVER_FD_COUNT,
            STOP
        };
        struct pollfd fds[] = {
            [SERVER_STDIN] = {write_stdin(process) ? fd[SERVER_STDIN] : -1, POLLOUT, 0},
            [SERVER_STDOUT] = {fd[SERVER_STDOUT], POLLIN, 0},
            [SERVER_STDERR] = {fd[SERVER_STDERR], POLLIN, 0},
            [SERVER_PIDFD] = {fd[SERVER_PIDFD], POLLIN, 0},
            [WAKE] = {process->wake, POLLIN, 0},
            [STOP] = {peer->stop_fd, POLLIN, 0}};
        if (clock_poll(fds, ARRAY_SIZE(fds), NO_DEADLINE) < 0)
            return error_errno(err, "poll");
        if (fds[STOP].revents)
            return error_set(err, ERROR_UNAVAILABLE, "the service is stopping");
        if (fds[WAKE].revents && eventfd_read(process->wake, &(eventfd_t){0}) == 0 &&
            is_closing(process))
            return error_set(err, ERROR_TIMEOUT, "it was not answering, so it was stopped");
        if (fds[SERVER_STDERR].revents)
            read_stderr(process);
        /* A child of the server may keep the pipe open, so its end is not enough to go by. */
        if (!read_stdout(peer) && fds[SERVER_PIDFD].revents)
            break;
        if (process->line.length > PEER_MESSAGE_MAX_BYTES)
            return error_set(err, ERROR_TOO_LARGE,
                             "it sent a message of more than %zu MiB, so it was stopped",
                             PEER_MESSAGE_MAX_BYTES / MIB);
    }
    return 0;
}

static void add_last_words(const struct peer *peer, struct error *ending)
{
    struct process *process = peer->state;
    cleanup_buf struct buf words = {0};
    read_stderr(process);
    peer_quote(peer, span_of(&process->stderr_tail), QUOTE_END, &words);
    struct error bare = *ending;
    if (words.length)
        error_format(ending, bare.kind, "%s. Its stderr ends:\n%s", bare.message, words.data);
}

static void *pump(void *argument)
{
    struct peer *peer = argument;
    struct process *process = peer->state;
    struct error ending, ignored;
    bool by_itself = pump_until_end(peer, &ending) == 0;
    bool was_ready;
    {
        SCOPED_LOCK(&process->lock);
        was_ready = atomic_exchange(&peer->ready, false);
    }
    close_fd(&process->fds.fd[SERVER_STDIN]);
    /* When the service stops, the launcher ends all servers together. */
    if (by_itself || ending.kind != ERROR_UNAVAILABLE) {
        launcher_stop(peer->launcher, peer->number, by_itself ? &ending : &ignored);
        add_last_words(peer, &ending);
        if (was_ready)
            log_warn("the MCP server %s has ended: %s", peer->config->prefix.data, ending.message);
    }
    packet_fds_close(&process->fds);
    buf_free(&process->line);
    buf_free(&process->stderr_tail);

    SCOPED_LOCK(&process->lock);
    process->running = false;
    process->ending = ending;
    process->sent = 0;
    buf_free(&process->outbox);
    struct waiter *waiter;
    LIST_FOREACH(waiter, &process->waiters, others)
    {
        waiter->failed = true;
        waiter->failure = ending;
        eventfd_write(waiter->wake, 1);
    }
    return NULL;
}

static int submit(struct peer *peer, struct waiter *waiter, struct error *err)
{
    struct process *process = peer->state;
    SCOPED_LOCK(&process->lock);
    if (!process->running) {
        peer->ready = false;
        return error_set(err, ERROR_GONE, "%s", process->ending.message);
    }
    if (!peer->ready && !waiter->exchange->handshake)
        return error_set(err, ERROR_GONE, "it keeps ending");
    if (enqueue(process, &waiter->exchange->text, err) < 0)
        return -1;
    if (waiter->exchange->id)
        LIST_INSERT_HEAD(&process->waiters, waiter, others);
    return 0;
}

/* Returns 1 once the request is answered. */
static int take_news(struct peer *peer, struct waiter *waiter, struct error *err)
{
    struct process *process = peer->state;
    pthread_mutex_lock(&process->lock);
    cleanup_buf struct buf progress = waiter->progress;
    waiter->progress = (struct buf){0};
    int result = waiter->exchange->answered ? 1 : waiter->failed ? -1 : 0;
    if (result < 0)
        *err = waiter->failure;
    pthread_mutex_unlock(&process->lock);

    struct span rest = span_of(&progress);
    for (struct span params; (params = json_scan_first(rest)).length;) {
        rpc_report_progress(peer, params, waiter->exchange->request.scope);
        rest = (struct span){span_end(params), (size_t)(span_end(rest) - span_end(params))};
    }
    return result;
}

static int await_answer(struct peer *peer, struct waiter *waiter, struct error *err)
{
    const struct request *request = &waiter->exchange->request;
    for (;;) {
        struct pollfd fds[] = {
            {waiter->wake, POLLIN, 0},
            {peer->stop_fd, POLLIN, 0},
            {request->scope ? request->scope->caller.cancel_fd : -1, POLLRDHUP, 0}};
        if (clock_poll(fds, ARRAY_SIZE(fds), request->deadline_ms) < 0)
            return error_errno(err, "poll");
        eventfd_read(waiter->wake, &(eventfd_t){0});
        int news = take_news(peer, waiter, err);
        if (news)
            return MIN(news, 0);
        if (peer_check_patience(peer, request->scope, request->deadline_ms, err) < 0)
            return -1;
    }
}

static int stdio_exchange(struct peer *peer, struct exchange *exchange, struct error *err)
{
    struct process *process = peer->state;
    cleanup_close int wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    struct waiter waiter = {.exchange = exchange, .wake = wake};
    if (wake < 0)
        return error_errno(err, "make an eventfd");
    if (submit(peer, &waiter, err) < 0)
        return -1;
    if (!exchange->id)
        return 0;
    int result = await_answer(peer, &waiter, err);
    SCOPED_LOCK(&process->lock);
    LIST_REMOVE(&waiter, others);
    buf_free(&waiter.progress);
    return result;
}

static int stdio_open(struct peer *peer, struct error *err)
{
    struct process *process = peer->state;
    if (launcher_start(peer->launcher, peer->number, &process->fds, err) < 0)
        return -1;
    /* Fewer turns for a large result. The usual size will do if this is refused. */
    fcntl(process->fds.fd[SERVER_STDOUT], F_SETPIPE_SZ, (int)PIECE_BYTES);

    SCOPED_LOCK(&process->lock);
    process->closing = false;
    process->running = process->has_pump = thread_start(&process->pump, pump, peer, err) == 0;
    if (process->running)
        return 0;
    packet_fds_close(&process->fds);
    launcher_stop(peer->launcher, peer->number, &process->ending);
    return -1;
}

static void stdio_close(struct peer *peer)
{
    struct process *process = peer->state;
    if (!process->has_pump)
        return;
    pthread_mutex_lock(&process->lock);
    process->closing = true;
    pthread_mutex_unlock(&process->lock);
    eventfd_write(process->wake, 1);
    pthread_join(process->pump, NULL);
    process->has_pump = false;
}

static int stdio_init(struct peer *peer, struct error *err)
{
    cleanup_free struct process *process = malloc(sizeof *process);
    if (!process)
        return error_no_memory(err);
    *process = (struct process){.lock = PTHREAD_MUTEX_INITIALIZER,
                                .wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    if (process->wake < 0)
        return error_errno(err, "make an eventfd");
    peer->state = TAKE(process);
    return 0;
}

static void stdio_free(struct peer *peer)
{
    struct process *process = peer->state;
    close_fd(&process->wake);
    free(process);
}

const struct transport stdio_transport = {stdio_init, stdio_free, stdio_open, stdio_close,
                                          stdio_exchange};
