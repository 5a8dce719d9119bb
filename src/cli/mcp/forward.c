/* One message as a Streamable HTTP request. */
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/percent.h"
#include "base/util.h"
#include "cli/mcp/job.h"
#include "http/sse.h"

#define REPLY_MAX_BYTES (256 * MIB)
#define HEADER_MAX_BYTES (16 * KIB)
/* For a cancelled call to stop and commit. */
#define CANCEL_PATIENCE_MS 10000
#define SSE_TYPE "text/event-stream"

enum header {
    HEADER_REVISION,
    HEADER_METHOD,
    HEADER_NAME,
    HEADER_COUNT
};

struct post {
    struct job *job;
    struct buf headers[HEADER_COUNT];
    size_t sent;
    volatile sig_atomic_t socket;
    int64_t give_up_ms; /* 0 until it is cancelled */
    bool is_stream;
    struct sse_reader events;
    struct buf body;
};

static void post_free(struct post *post)
{
    for (size_t i = 0; i < HEADER_COUNT; i++)
        buf_free(&post->headers[i]);
    sse_reader_free(&post->events);
    buf_free(&post->body);
}

/* A value that is empty or too long is left out, and the service says what it misses. */
static void set_header(struct buf *header, const char *name, const struct buf *value)
{
    if (!value->length || value->length > HEADER_MAX_BYTES)
        return;
    buf_printf(header, "%s: ", name);
    mcp_header_encode(header, span_of(value));
}

static void mirror(struct buf *header, const char *name, struct span string)
{
    cleanup_buf struct buf value = {0};
    json_scan_unescape(&value, string);
    set_header(header, name, &value);
}

static void derive_headers(const struct job *job, struct buf headers[HEADER_COUNT])
{
    const struct message *message = &job->message;
    struct span revision = message_revision(message);
    if (revision.length) {
        mirror(&headers[HEADER_REVISION], "MCP-Protocol-Version", revision);
        mirror(&headers[HEADER_METHOD], "Mcp-Method", message->method);
        if (message_is(message, "resources/read"))
            mirror(&headers[HEADER_NAME], "Mcp-Name", json_scan_member(message->params, "uri"));
        else if (message_is(message, "tools/call") || message_is(message, "prompts/get"))
            mirror(&headers[HEADER_NAME], "Mcp-Name", json_scan_member(message->params, "name"));
    } else if (!message_is(message, "initialize")) {
        set_header(&headers[HEADER_REVISION], "MCP-Protocol-Version", job->revision);
    }
}

/* Handing the body over piece by piece tells us whether any of it has left. */
static ssize_t read_body(void *context, char *data, size_t size, struct error *err)
{
    (void)err;
    struct post *post = context;
    struct span text = post->job->message.text;
    size = MIN(size, text.length - post->sent);
    memcpy(data, text.data + post->sent, size);
    post->sent += size;
    return (ssize_t)size;
}

static int on_head(void *context, int status, const char *head, struct error *err)
{
    (void)status, (void)err;
    struct post *post = context;
    cleanup_buf struct buf type = {0};
    http_head_text(head, "Content-Type", &type);
    post->is_stream = strncasecmp(buf_text(&type), SSE_TYPE, strlen(SSE_TYPE)) == 0;
    return 0;
}

static void receive(struct job *job, struct span text)
{
    struct message message;
    struct error ignored;
    if (message_parse(json_scan(text), &message, &ignored) < 0)
        return;
    if (message.method.length) {
        if (!job->cancelled && !job->reply.length)
            lines_write(job->output, message.text);
    } else if (!job->reply.length) {
        /* With our id: a refusal that came before the body was read has none. */
        rpc_respond_text(&job->reply, job->message.id, message.error.length ? "error" : "result",
                         message.error.length ? message.error : message.result);
    }
    struct span revision = json_scan_member(message.result, "protocolVersion");
    if (revision.length && message_is(&job->message, "initialize")) {
        buf_truncate(job->revision, 0);
        json_scan_unescape(job->revision, revision);
    }
}

static int on_event(void *job, const char *type, const struct buf *data, struct error *err)
{
    (void)err;
    if (strcmp(type, "message") == 0)
        receive(job, span_of(data));
    return 0;
}

static int on_data(void *context, const char *data, size_t length, struct error *err)
{
    struct post *post = context;
    if (post->is_stream)
        return sse_feed(&post->events, data, length, on_event, post->job, err);
    if (post->body.length + length > REPLY_MAX_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "the service's reply is larger than %zu MiB",
                         REPLY_MAX_BYTES / MIB);
    buf_append(&post->body, data, length);
    return buf_check(&post->body, err);
}

/* Closing only the sending side interrupts the call, and still tells us when it has committed. */
static int on_wait(void *context, struct error *err)
{
    struct post *post = context;
    const struct message *message = &post->job->message;
    if (!post->job->cancelled)
        return 0;
    if (!post->give_up_ms && post->sent == message->text.length &&
        message_is(message, "tools/call") && shutdown(post->socket, SHUT_WR) == 0)
        post->give_up_ms = clock_now_ms() + CANCEL_PATIENCE_MS;
    return clock_now_ms() < post->give_up_ms ? 0 : error_set(err, ERROR_CANCELLED, "cancelled");
}

static int explain_status(const struct post *post, int status, struct error *err)
{
    cleanup_buf struct buf why = {0};
    json_scan_unescape(
        &why, json_scan_member(json_scan_member(span_of(&post->body), "error"), "message"));
    if (why.length)
        return error_set(err, ERROR_INTERNAL, "%s", why.data);
    return error_set(err, ERROR_LOST, "no MCP response came (HTTP status %d)", status);
}

int job_forward(struct job *job, struct error *err)
{
    __attribute__((cleanup(post_free))) struct post post = {
        .job = job, .socket = -1, .events = {.limit = REPLY_MAX_BYTES}};
    derive_headers(job, post.headers);
    const char *headers[3 + HEADER_COUNT + 1] = {
        "Content-Type: application/json", "Accept: application/json, text/event-stream", "Expect:"};
    for (size_t i = 0, count = 3; i < HEADER_COUNT; i++)
        if (post.headers[i].length)
            headers[count++] = post.headers[i].data;
    cleanup_buf struct buf path = {0};
    buf_puts(&path, "/mcp/");
    percent_encode(&path, job->session, "");
    if (buf_check(&path, err) < 0)
        return -1;

    const struct http_upload upload = {(int64_t)job->message.text.length, read_body, &post};
    const struct http_request request = {.method = "POST",
                                         .url = path.data,
                                         .once = true,
                                         .headers = headers,
                                         .upload = &upload,
                                         .cancel_fd = -1,
                                         .on_head = on_head,
                                         .on_data = on_data,
                                         .on_wait = on_wait,
                                         .context = &post,
                                         .socket = &post.socket};
    cleanup_borrowed struct connection connection = connection_borrow(job->connection);
    int status = connection_perform(&connection, request, err);
    if (status >= 0)
        receive(job, span_of(&post.body));
    if (job->reply.length || (status == 202 && !job->message.id.length))
        return buf_check(&job->reply, err);
    if (status >= 0)
        explain_status(&post, status, err);
    if (err->kind != ERROR_LOST)
        return -1;

    job->unsent = status < 0 && !post.sent;
    return error_wrap(err,
                      job->unsent ? "cannot reach %s"
                                  : "lost %s, so the request may or may not have run; it was not "
                                    "sent again",
                      connection_name(&connection));
}
