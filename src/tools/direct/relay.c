/* A cell's tool calls: a queue, a few threads, and their answers in pieces. */
#include "tools/direct/relay.h"

#include <inttypes.h>
#include <string.h>
#include <sys/socket.h>

#include "base/json_scan.h"
#include "base/log.h"
#include "base/socket.h"
#include "base/thread.h"
#include "base/util.h"
#include "sandbox/sandboxes.h"
#include "wire/tool_calls.h"

struct call {
    int64_t id;
    struct buf text;
};

/* Taken from the start of a call until all of its answer has been sent. */
struct slot {
    struct relay *relay;
    bool taken;
    bool has_thread;
    pthread_t thread;
    struct call call;
    struct buf answer;
    const char *request_id; /* of the thread that waits for this one */
};

struct relay {
    struct tool_port port;
    /* Its cancel_fd is the peer of the port's socket. A call that has ended sends the number of its
     * slot one way, and a hang-up the other way cancels them all. */
    struct tool_scope scope;
    struct buf queue; /* of struct call */
    size_t started;   /* how many of those have left it */
    size_t waiting_bytes;
    struct buf refusals; /* the answers to calls that found no room there */
    struct slot slots[RELAY_MAX_RUNNING];
    struct slot *sending;
    size_t sent;
};

static int list_tools(struct tool_scope *scope, struct tool_result *result, struct error *err)
{
    cleanup_json json_t *tools = NULL;
    if (tools_list(scope, &tools, err) < 0)
        return -1;
    json_append(&result->text, tools);
    return buf_check(&result->text, err);
}

/* Several calls are parsed at once, each on a thread's small stack. */
static int weigh(const struct buf *text, struct error *err)
{
    if (json_weight(text->data, text->length) > TOOL_CALL_MAX_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "it has too many values; send fewer in each call");
    if (!json_scan(span_of(text)).length)
        return error_set(err, ERROR_INVALID, "it is not JSON, or is nested more than %d deep",
                         JSON_SCAN_MAX_DEPTH);
    return 0;
}

static int make_call(struct tool_scope *scope, const struct buf *text, struct tool_result *result,
                     struct error *err)
{
    cleanup_json json_t *call = NULL;
    const char *name = NULL;
    json_t *arguments = NULL;
    if (weigh(text, err) < 0 || json_parse_object(text->data, text->length, &call, err) < 0 ||
        json_field_string(call, "name", &name, err) < 0 ||
        json_field(call, "arguments", JSON_OBJECT, &arguments, err) < 0)
        return error_wrap(err, "the call cannot be sent");
    return name ? tools_call(scope, name, arguments, result, err) : list_tools(scope, result, err);
}

static void put_answer(struct slot *slot, bool is_error, const struct buf *json)
{
    struct buf *line = &slot->answer;
    buf_printf(line, "answer %" PRId64 " %s ", slot->call.id, is_error ? "error" : "value");
    buf_append(line, buf_text(json), json->length);
    line->failed |= json->failed;
    /* In JSON a newline is only ever white space. */
    char *end = line->failed ? NULL : line->data + line->length;
    for (char *at = line->data; end && (at = memchr(at, '\n', (size_t)(end - at)));)
        *at = ' ';
    buf_puts(line, "\n");

    unsigned char number = (unsigned char)(slot - slot->relay->slots);
    send(slot->relay->scope.caller.cancel_fd, &number, 1, MSG_NOSIGNAL);
}

static void put_failure(struct slot *slot, const struct error *failure)
{
    cleanup_buf struct buf text = {0};
    json_scan_escape(&text, span_of_text(failure->message));
    put_answer(slot, true, &text);
}

static void *serve(void *argument)
{
    struct slot *slot = argument;
    log_set_request(slot->request_id);
    struct tool_scope scope = slot->relay->scope;
    cleanup_tool_result struct tool_result result = {0};
    struct error failure;
    if (make_call(&scope, &slot->call.text, &result, &failure) < 0)
        put_failure(slot, &failure);
    else
        put_answer(slot, result.is_error, &result.text);
    return NULL;
}

static void start_calls(struct relay *relay)
{
    for (size_t i = 0; i < RELAY_MAX_RUNNING; i++) {
        struct slot *slot = &relay->slots[i];
        if (slot->taken || relay->started == BUF_COUNT(&relay->queue, struct call))
            continue;
        *slot = (struct slot){.relay = relay,
                              .taken = true,
                              .request_id = log_request(),
                              .call = BUF_ITEMS(&relay->queue, struct call)[relay->started++]};
        relay->waiting_bytes -= slot->call.text.length;
        struct error failure;
        slot->has_thread = thread_start(&slot->thread, serve, slot, &failure) == 0;
        if (!slot->has_thread)
            put_failure(slot, &failure);
    }
}

static void await_thread(struct slot *slot)
{
    if (slot->has_thread)
        pthread_join(slot->thread, NULL);
    slot->has_thread = false;
}

static void release(struct slot *slot)
{
    await_thread(slot);
    buf_free(&slot->call.text);
    buf_free(&slot->answer);
    *slot = (struct slot){0};
}

static int connect_threads(struct relay *relay, struct error *err)
{
    return socket_pair(SOCK_STREAM | SOCK_NONBLOCK, &relay->port.answered_fd,
                       &relay->scope.caller.cancel_fd, err);
}

static int take_call(void *context, const struct buf *message, struct error *err)
{
    struct relay *relay = context;
    /* Found by a scan, so that a call which jansson refuses can still be told why. Without an id,
     * it is something that code wrote to its kernel's socket, and nobody waits for an answer. */
    struct span id = json_scan_member(span_of(message), "id");
    if (json_scan_type(id) != SCAN_INTEGER)
        return 0;
    if (relay->port.answered_fd < 0 && connect_threads(relay, err) < 0)
        return -1;

    struct call call = {.id = strtoll(id.data, NULL, 10)};
    if (relay->waiting_bytes + message->length > RELAY_WAITING_MAX_BYTES) {
        buf_printf(&relay->refusals,
                   "answer %" PRId64 " error \"calls with %zu MiB of arguments are already "
                   "waiting; make fewer at once\"\n",
                   call.id, RELAY_WAITING_MAX_BYTES / MIB);
        return buf_check(&relay->refusals, err);
    }
    if (!buf_reserve(&relay->queue, sizeof call))
        return error_no_memory(err);
    buf_append(&call.text, message->data, message->length);
    if (buf_check(&call.text, err) < 0)
        return -1;
    relay->waiting_bytes += call.text.length;
    buf_append(&relay->queue, &call, sizeof call);
    start_calls(relay);
    return 0;
}

static int give_piece(void *context, struct buf *piece, struct error *err)
{
    struct relay *relay = context;
    if (!relay->sending && relay->refusals.length) {
        buf_append(piece, relay->refusals.data,
                   MIN(relay->refusals.length, TOOL_ANSWER_PIECE_BYTES));
        buf_consume(&relay->refusals, piece->length);
        return buf_check(piece, err);
    }
    if (!relay->sending) {
        unsigned char number;
        if (relay->port.answered_fd < 0 || read(relay->port.answered_fd, &number, 1) != 1)
            return 0;
        relay->sending = &relay->slots[number];
        relay->sent = 0;
        await_thread(relay->sending);
    }
    const struct buf *answer = &relay->sending->answer;
    if (buf_check(answer, err) < 0)
        return -1;
    size_t length = MIN(answer->length - relay->sent, TOOL_ANSWER_PIECE_BYTES);
    buf_append(piece, answer->data + relay->sent, length);
    relay->sent += length;
    if (relay->sent == answer->length) {
        release(TAKE(relay->sending));
        start_calls(relay);
    }
    return buf_check(piece, err);
}

bool relay_is_offered(const struct toolbox *box)
{
    struct error ignored;
    return box->settings->cell_tool_calls_max > 0 &&
           sandboxes_need_native(box->sandboxes, "tool calls from code", &ignored) == 0;
}

int relay_open(const struct tool_scope *scope, struct run_request *request, struct relay **out,
               struct error *err)
{
    if (!relay_is_offered(scope->box))
        return 0;
    struct relay *relay = calloc(1, sizeof *relay);
    if (!relay)
        return error_no_memory(err);
    relay->port = (struct tool_port){take_call, give_piece, relay, -1};
    relay->scope = *scope;
    relay->scope.reach = REACH_CELL;
    /* Only the cell's own thread may write to the client. */
    relay->scope.on_progress = NULL;
    relay->scope.caller = (struct caller){
        .owner = scope->caller.owner, .names_member = scope->caller.names_member, .cancel_fd = -1};
    *out = relay;
    return run_request_offer_tools(request, &relay->port, scope->box->settings, err);
}

void relay_close(struct relay **pointer)
{
    cleanup_free struct relay *relay = TAKE(*pointer);
    if (!relay)
        return;
    if (relay->port.answered_fd >= 0)
        shutdown(relay->port.answered_fd, SHUT_WR);
    for (size_t i = 0; i < RELAY_MAX_RUNNING; i++)
        release(&relay->slots[i]);
    for (size_t i = relay->started; i < BUF_COUNT(&relay->queue, struct call); i++)
        buf_free(&BUF_ITEMS(&relay->queue, struct call)[i].text);
    buf_free(&relay->queue);
    buf_free(&relay->refusals);
    close_fd(&relay->port.answered_fd);
    close_fd(&relay->scope.caller.cancel_fd);
}
