/* The relay's loop.
 *
 *     stdin --> queue --> a thread for each message --> the service
 *     stdout <-- its response, once the thread has ended; notifications, as they come
 *
 * Only the main thread touches the queue. It looks for a service only while no other thread runs,
 * which lets it fork an embedded one. */
#include "cli/mcp/relay.h"

#include <string.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "base/utf8.h"
#include "base/util.h"
#include "cli/interrupt.h"
#include "cli/mcp/link.h"
#include "cli/mcp/project.h"

#define RUNNING_MAX 32
/* With this many messages unanswered, or a longest line's worth of bytes, input has to wait. */
#define QUEUE_MAX 1024
#define BATCH_MAX 100
#define RETRY_MS 100
#define RETURN_PATIENCE_MS 5000
/* Tool calls that come together leave this far apart, so that the session sees them in order. */
#define HEAD_START_MS 10
/* How long a relay that has no service waits for a request, to say why in the answer. */
#define REFUSAL_PATIENCE_MS 3000

/* The responses to one line. */
struct batch {
    bool is_array;
    size_t users;
    struct buf replies;
};

struct entry {
    struct job job;
    struct entry *next;
    struct relay *relay;
    struct batch *batch;
    struct buf text;
    bool is_call, is_copy;
    int64_t give_up_ms; /* 0 until the service is first found missing */

    bool running;
    pthread_t thread;
    _Atomic bool finished;
    int result;
    struct error err;
};

struct relay {
    const struct relay_config *config;
    struct link link;
    struct buf revision;
    struct line_reader input;
    struct line_writer output;
    int finished; /* an eventfd */

    struct entry *queue; /* in order of arrival */
    size_t count, bytes, running;
    int64_t next_call_ms, retry_ms;
    bool stopping;

    const struct error *refusal; /* why there is no service to begin with */
};

static void batch_add(struct batch *batch, const struct buf *reply)
{
    if (batch->is_array)
        buf_puts(&batch->replies, batch->replies.length ? "," : "[");
    buf_append(&batch->replies, reply->data, reply->length);
    batch->replies.failed |= reply->failed;
}

static void batch_fail(struct batch *batch, struct span id, enum rpc_code code, const char *text)
{
    cleanup_buf struct buf reply = {0};
    rpc_fail(&reply, id, code, text, NULL);
    batch_add(batch, &reply);
}

static void batch_leave(struct relay *relay, struct batch *batch)
{
    if (--batch->users)
        return;
    if (batch->is_array && batch->replies.length)
        buf_puts(&batch->replies, "]");
    if (batch->replies.failed)
        log_error("a response was dropped: out of memory");
    else if (batch->replies.length)
        lines_write(&relay->output, span_of(&batch->replies));
    buf_free(&batch->replies);
    free(batch);
}

/* Answers an entry that is not running, and takes it out of the queue. */
static void retire(struct relay *relay, struct entry **place)
{
    struct entry *entry = *place;
    struct job *job = &entry->job;
    if (job->message.id.length && !job->cancelled && entry->result < 0) {
        log_error("%s", entry->err.message);
        batch_fail(entry->batch, job->message.id, RPC_INTERNAL_ERROR, entry->err.message);
    } else if (job->message.id.length && !job->cancelled) {
        batch_add(entry->batch, &job->reply);
    }
    batch_leave(relay, entry->batch);
    *place = entry->next;
    relay->count--;
    relay->bytes -= entry->text.length;
    buf_free(&job->reply);
    buf_free(&entry->text);
    free(entry);
}

static int enqueue(struct relay *relay, struct batch *batch, struct span text, struct error *err)
{
    cleanup_free struct entry *entry = calloc(1, sizeof *entry);
    if (!entry)
        return error_no_memory(err);
    *entry = (struct entry){.job = {.session = relay->config->session,
                                    .connection = &relay->link.connection,
                                    .revision = &relay->revision,
                                    .output = &relay->output},
                            .relay = relay,
                            .batch = batch};
    struct message *message = &entry->job.message;
    buf_append(&entry->text, text.data, text.length);
    if (buf_check(&entry->text, err) < 0 ||
        message_parse(span_of(&entry->text), message, err) < 0) {
        buf_free(&entry->text);
        return -1;
    }
    entry->is_call = message_is(message, "tools/call");
    entry->is_copy = relay->config->project && project_claims(message);

    batch->users++;
    relay->count++;
    relay->bytes += text.length;
    struct entry **last = &relay->queue;
    while (*last)
        last = &(*last)->next;
    *last = TAKE(entry);
    return 0;
}

static void accept_message(struct relay *relay, struct batch *batch, struct span text)
{
    struct message message;
    struct error err;
    if (message_parse(text, &message, &err) < 0) {
        batch_fail(batch, message.id, RPC_INVALID_REQUEST, err.message);
    } else if (!message.id.length && message_is(&message, "notifications/cancelled")) {
        struct span id = json_scan_member(message.params, "requestId");
        for (struct entry *entry = relay->queue; entry; entry = entry->next)
            if (message_ids_equal(id, entry->job.message.id))
                entry->job.cancelled = true;
    } else if (!message.method.length) {
        return; /* A response, but the service asks nothing of clients. */
    } else if (relay->refusal) {
        if (message.id.length)
            batch_fail(batch, message.id, RPC_INTERNAL_ERROR, relay->refusal->message);
        relay->stopping |= message_is(&message, "initialize");
    } else if (enqueue(relay, batch, text, &err) < 0 && message.id.length) {
        batch_fail(batch, message.id, RPC_INTERNAL_ERROR, err.message);
    }
}

/* Revision 2025-03-26 has these. */
static void accept_array(struct relay *relay, struct batch *batch, struct span array)
{
    struct span item;
    size_t count = 0;
    for (struct json_walk walk = json_walk_of(array); json_walk_next(&walk, NULL, &item);)
        count++;
    batch->is_array = count > 0 && count <= BATCH_MAX;
    if (!batch->is_array) {
        struct error err;
        error_format(&err, ERROR_INVALID, "a batch must hold 1 to %d messages", BATCH_MAX);
        batch_fail(batch, (struct span){0}, RPC_INVALID_REQUEST, err.message);
        return;
    }
    for (struct json_walk walk = json_walk_of(array); json_walk_next(&walk, NULL, &item);)
        accept_message(relay, batch, item);
}

static void accept_line(struct relay *relay, struct batch *batch, enum line_kind kind,
                        struct span line)
{
    size_t bom = utf8_bom_length(line.data, line.length);
    line = (struct span){line.data + bom, line.length - bom};
    size_t valid = utf8_valid_prefix(line.data, line.length);
    struct span value = json_scan(line);
    if (kind == LINE_TOO_LONG) {
        struct error err;
        struct message start;
        message_parse((struct span){line.data, valid}, &start, &err);
        error_format(&err, ERROR_TOO_LARGE,
                     "the message is longer than SANDBOX_REQUEST_MAX_BYTES (%zu bytes)",
                     relay->input.max_bytes);
        batch_fail(batch, start.id, RPC_INVALID_REQUEST, err.message);
    } else if (valid < line.length) {
        batch_fail(batch, (struct span){0}, RPC_PARSE_ERROR, "the line is not UTF-8");
    } else if (json_scan_type(value) == SCAN_ARRAY) {
        accept_array(relay, batch, value);
    } else if (value.length) {
        accept_message(relay, batch, value);
    } else if (strspn(line.data, " \t\r") < line.length) {
        batch_fail(batch, (struct span){0}, RPC_PARSE_ERROR,
                   "the line is not JSON; send one whole message a line");
    }
}

/* Returns 1 if it has run out of lines, and 0 if of room for them. */
static int accept_lines(struct relay *relay, struct error *err)
{
    while (!relay->stopping && relay->count < QUEUE_MAX && relay->bytes <= relay->input.max_bytes) {
        struct span line;
        enum line_kind kind = lines_next(&relay->input, &line);
        if (kind == LINE_NONE)
            return 1;
        struct batch *batch = malloc(sizeof *batch);
        if (!batch)
            return error_no_memory(err);
        *batch = (struct batch){.users = 1};
        accept_line(relay, batch, kind, line);
        batch_leave(relay, batch);
    }
    return 0;
}

static void *serve(void *argument)
{
    struct entry *entry = argument;
    struct project *project = entry->relay->config->project;
    entry->result = project ? project_serve(project, &entry->job, &entry->err)
                            : job_forward(&entry->job, &entry->err);
    entry->finished = true;
    eventfd_write(entry->relay->finished, 1);
    return NULL;
}

/* For an entry that has not reached the service. Returns whether it may try again. */
static bool wait_for_service(struct relay *relay, struct entry *entry)
{
    int64_t now = clock_now_ms();
    if (!entry->give_up_ms)
        entry->give_up_ms = now + RETURN_PATIENCE_MS;
    relay->retry_ms = now + RETRY_MS;
    return now < entry->give_up_ms;
}

static void collect(struct relay *relay)
{
    for (struct entry **place = &relay->queue, *entry; (entry = *place);) {
        /* A subscription never ends by itself. */
        if (relay->stopping ||
            (relay->input.at_end && message_is(&entry->job.message, "subscriptions/listen")))
            entry->job.cancelled = true;
        bool is_done = !entry->running && entry->job.cancelled;
        if (entry->running && entry->finished) {
            pthread_join(entry->thread, NULL);
            entry->running = false;
            entry->finished = false;
            relay->running--;
            if (entry->is_call)
                relay->next_call_ms = 0;
            /* A service that is dying still takes connections for a moment. */
            if (entry->result < 0 && entry->err.kind == ERROR_LOST && !entry->job.cancelled)
                relay->retry_ms = clock_now_ms() + RETRY_MS;
            is_done = entry->job.cancelled || !entry->job.unsent || !wait_for_service(relay, entry);
        }
        if (is_done)
            retire(relay, place);
        else
            place = &entry->next;
    }
}

static void reconnect(struct relay *relay)
{
    struct error err;
    if (link_connect(&relay->link, &err) == 0)
        return;
    for (struct entry **place = &relay->queue, *entry; (entry = *place);) {
        entry->result = -1;
        entry->err = err;
        if (err.kind == ERROR_LOST && wait_for_service(relay, entry))
            place = &entry->next;
        else
            retire(relay, place);
    }
}

static int start(struct relay *relay, struct entry *entry)
{
    entry->job.unsent = false;
    entry->result = 0;
    if (thread_start(&entry->thread, serve, entry, &entry->err) < 0)
        return entry->result = -1;
    entry->running = true;
    relay->running++;
    if (entry->is_call)
        relay->next_call_ms = clock_now_ms() + HEAD_START_MS;
    return 0;
}

/* Starts what may start. Returns when to look again, if nothing happens before. */
static int64_t dispatch(struct relay *relay)
{
    if (relay->count == relay->running)
        return NO_DEADLINE;
    if (clock_now_ms() < relay->retry_ms)
        return relay->retry_ms;
    if (!link_is_up(&relay->link)) {
        if (relay->running)
            return NO_DEADLINE;
        reconnect(relay);
        return clock_now_ms();
    }

    /* A copy holds a turn, in which the session refuses others: it goes alone among tool calls. */
    bool after_call = false, calls_wait = false;
    int64_t deadline = NO_DEADLINE;
    for (struct entry **place = &relay->queue, *entry; (entry = *place); place = &entry->next) {
        bool is_initialize = message_is(&entry->job.message, "initialize");
        bool waits = relay->running >= RUNNING_MAX || (is_initialize && relay->running) ||
                     (entry->is_call && calls_wait) || (entry->is_copy && after_call);
        if (!entry->running && !waits && entry->is_call && clock_now_ms() < relay->next_call_ms) {
            deadline = relay->next_call_ms;
            waits = calls_wait = true;
        }
        if (!entry->running && !waits && start(relay, entry) < 0) {
            retire(relay, place);
            return clock_now_ms();
        }
        if (is_initialize)
            break;
        after_call |= entry->is_call;
        calls_wait |= entry->is_copy;
    }
    return deadline;
}

/* Waits for something to do. Returns 0 once there will be nothing more. */
static int step(struct relay *relay, struct error *err)
{
    collect(relay);
    int hungry = accept_lines(relay, err);
    if (hungry < 0)
        return -1;
    collect(relay);
    if (!relay->queue && (relay->stopping || (hungry && relay->input.at_end)))
        return 0;
    if (!relay->queue && !hungry)
        return 1;

    int64_t deadline = relay->refusal ? clock_now_ms() + REFUSAL_PATIENCE_MS : dispatch(relay);
    struct pollfd fds[] = {{hungry && !relay->input.at_end ? STDIN_FILENO : -1, POLLIN, 0},
                           {relay->stopping ? -1 : STDOUT_FILENO, 0, 0},
                           {relay->stopping ? -1 : interrupt_fd(), POLLIN, 0},
                           {relay->finished, POLLIN, 0}};
    int ready = clock_poll(fds, ARRAY_SIZE(fds), deadline);
    if (ready < 0)
        return error_errno(err, "poll");
    eventfd_read(relay->finished, &(eventfd_t){0});
    if (fds[1].revents || fds[2].revents || relay->output.broken || (relay->refusal && !ready))
        relay->stopping = true;
    return fds[0].revents && lines_fill(&relay->input, err) < 0 ? -1 : 1;
}

int relay_run(const struct relay_config *config, struct error *err)
{
    cleanup_close int finished = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (finished < 0)
        return error_errno(err, "make an eventfd");
    if (interrupt_catch(err) < 0)
        return -1;
    struct relay relay = {
        .config = config,
        .link = {.settings = config->settings,
                 .connection = {.member = config->member, .template = config->template}},
        .input = {.max_bytes = (size_t)config->settings->request_max_bytes},
        .output = {.mutex = PTHREAD_MUTEX_INITIALIZER},
        .finished = finished};
    /* Editors bury standard error, but show the error that answers their first request. */
    struct error refusal;
    if (link_connect(&relay.link, &refusal) < 0) {
        log_error("%s", refusal.message);
        relay.refusal = &refusal;
        relay.stopping = isatty(STDIN_FILENO);
    }

    int status = relay.refusal ? EXIT_FAILURE : EXIT_SUCCESS;
    for (int result; (result = step(&relay, err)) != 0;) {
        if (result < 0) {
            status = -1;
            relay.stopping = true;
        }
    }
    connection_close(&relay.link.connection);
    buf_free(&relay.input.text);
    buf_free(&relay.revision);
    return status;
}
