/* Anthropic's Messages API.
 *
 * Thinking must come back unchanged and in its place. So a message that has any keeps `blocks`:
 * each block as JSON text, with null for each call. */
#include <inttypes.h>

#include "delegate/models/provider.h"

#define BREAKPOINT ",\"cache_control\":{\"type\":\"ephemeral\"}"
#define TEXT_BLOCK "{\"type\":\"text\",\"text\":"

/* Roles alternate, so neighbouring blocks of one role make one message. */
struct turns {
    struct buf *out;
    enum {
        NOBODY,
        USER,
        ASSISTANT
    } speaker;
};

static void begin_block(struct turns *turns, bool assistant)
{
    if (turns->speaker == (assistant ? ASSISTANT : USER)) {
        buf_puts(turns->out, ",");
        return;
    }
    buf_printf(turns->out, "%s{\"role\":\"%s\",\"content\":[",
               turns->speaker == NOBODY ? "" : "]},", assistant ? "assistant" : "user");
    turns->speaker = assistant ? ASSISTANT : USER;
}

static void write_call(struct turns *turns, const json_t *call)
{
    struct span input = call_arguments(call);
    begin_block(turns, true);
    put_text(turns->out, "{\"type\":\"tool_use\",\"id\":", span_of_field(call, "id"));
    put_call_name(turns->out, ",\"name\":", call);
    buf_puts(turns->out, ",\"input\":");
    buf_append(turns->out, input.data, input.length);
    buf_puts(turns->out, "}");
}

static void write_assistant(const struct dialect *dialect, const json_t *message,
                            struct turns *turns)
{
    const json_t *calls = json_object_get(message, "calls");
    const json_t *blocks = dialect->without_reasoning ? NULL : json_object_get(message, "blocks");
    size_t called = 0;
    for (size_t i = 0; i < json_array_size(blocks); i++) {
        const char *block = json_string_value(json_array_get(blocks, i));
        if (block) {
            begin_block(turns, true);
            buf_puts(turns->out, block);
        } else if (called < json_array_size(calls)) {
            write_call(turns, json_array_get(calls, called++));
        }
    }
    if (!blocks && !is_blank(span_of_field(message, "text"))) {
        begin_block(turns, true);
        put_text(turns->out, TEXT_BLOCK, span_of_field(message, "text"));
        buf_puts(turns->out, "}");
    }
    while (called < json_array_size(calls))
        write_call(turns, json_array_get(calls, called++));
}

static void write_user(const json_t *message, bool breakpoint, struct turns *turns)
{
    begin_block(turns, false);
    if (has_role(message, "tool")) {
        put_text(turns->out,
                 "{\"type\":\"tool_result\",\"tool_use_id\":", span_of_field(message, "id"));
        if (json_is_true(json_object_get(message, "is_error")))
            buf_puts(turns->out, ",\"is_error\":true");
        put_text(turns->out, ",\"content\":", message_text(message));
    } else {
        put_text(turns->out, TEXT_BLOCK, message_text(message));
    }
    buf_puts(turns->out, breakpoint ? BREAKPOINT "}" : "}");
}

/* Four breakpoints are allowed, and the system prompt has one. The others are on the first message,
 * which outlives shedding; on the last, for the next call to read; and where the previous call had
 * its last, since the server looks only 20 blocks back for that, and parallel calls can add more.
 */
static void write_messages(const struct dialect *dialect, const struct model_request *request,
                           struct buf *out)
{
    size_t count = json_array_size(request->messages), last_reply = 0;
    for (size_t i = 0; i < count; i++)
        if (has_role(json_array_get(request->messages, i), "assistant"))
            last_reply = i;

    struct turns turns = {out, NOBODY};
    for (size_t i = 0; i < count; i++) {
        const json_t *message = json_array_get(request->messages, i);
        if (!has_role(message, "assistant"))
            write_user(message, i == 0 || i + 1 == last_reply || i + 1 == count, &turns);
        else if (!is_silent(message))
            write_assistant(dialect, message, &turns);
    }
    if (request->note) {
        begin_block(&turns, false);
        put_c_text(out, TEXT_BLOCK, request->note);
        buf_puts(out, "}");
    }
    if (turns.speaker != NOBODY)
        buf_puts(out, "]}");
}

static void write_request(const struct dialect *dialect, const struct model_request *request,
                          struct buf *out)
{
    put_c_text(out, "{\"model\":", dialect->model);
    buf_printf(out, ",\"max_tokens\":%" PRId64, dialect->max_output_tokens);
    size_t tools = json_array_size(request->tools);
    for (size_t i = 0; i < tools; i++)
        put_tool(dialect, out, i ? "," : ",\"tools\":[", json_array_get(request->tools, i),
                 "input_schema", false);
    if (tools)
        buf_puts(out, "]");
    if (request->system) {
        put_c_text(out, ",\"system\":[" TEXT_BLOCK, request->system);
        buf_puts(out, BREAKPOINT "}]");
    }
    buf_puts(out, ",\"messages\":[");
    write_messages(dialect, request, out);
    buf_puts(out, tools && request->no_calls ? "],\"tool_choice\":{\"type\":\"none\"}}" : "]}");
}

static void read_content(struct span content, struct draft *draft)
{
    cleanup_json json_t *blocks = json_array();
    bool thought = false;
    struct span block;
    for (struct json_walk walk = json_walk_of(content); json_walk_next(&walk, NULL, &block);) {
        struct span type = json_scan_member(block, "type");
        if (json_scan_equals(type, "tool_use")) {
            draft_add_call(draft, json_scan_member(block, "id"), json_scan_member(block, "name"),
                           json_scan_member(block, "input"));
            json_array_append_new(blocks, json_null());
        } else if (json_scan_equals(type, "thinking") ||
                   json_scan_equals(type, "redacted_thinking")) {
            thought = true;
            json_array_append_new(blocks, json_text(block.data, block.length));
        } else if (json_scan_equals(type, "text")) {
            /* The API gives blank blocks, but does not take them. */
            size_t start = draft->text.length;
            draft_add_text(draft, json_scan_member(block, "text"));
            if (is_blank((struct span){buf_text(&draft->text) + start, draft->text.length - start}))
                buf_truncate(&draft->text, start);
            else
                json_array_append_new(blocks, json_text(block.data, block.length));
        }
    }
    if (thought)
        json_object_set(draft->message, "blocks", blocks);
}

static bool read_reply(struct span body, struct draft *draft)
{
    struct span content = json_scan_member(body, "content");
    if (json_scan_type(content) != SCAN_ARRAY && json_scan_type(content) != SCAN_NULL)
        return false;
    read_content(content, draft);

    struct span stop = json_scan_member(body, "stop_reason");
    if (json_scan_equals(stop, "refusal"))
        draft->stop = MODEL_REFUSED;
    else if (json_scan_equals(stop, "max_tokens") ||
             json_scan_equals(stop, "model_context_window_exceeded"))
        draft->stop = MODEL_CUT;

    /* Its input_tokens are only those that the cache had no part in. */
    struct span usage = json_scan_member(body, "usage");
    int64_t read = scan_count(usage, "cache_read_input_tokens");
    int64_t written = scan_count(usage, "cache_creation_input_tokens");
    draft->usage = (struct model_usage){
        .input = scan_count(usage, "input_tokens") + read + written,
        .output = scan_count(usage, "output_tokens"),
        .cache_read = read,
        .cache_written = written,
    };
    return true;
}

const struct model_provider anthropic_provider = {
    .name = "anthropic",
    .default_url = "https://api.anthropic.com",
    .endpoint = "/messages",
    .key_header = "x-api-key: ",
    .version_header = "anthropic-version: 2023-06-01",
    .write = write_request,
    .read = read_reply,
};
