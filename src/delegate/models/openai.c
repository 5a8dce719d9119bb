/* OpenAI's chat completions, as vLLM, Ollama and llama.cpp also speak them. They cache a repeated
 * prefix unasked.
 *
 * A message or a call may have `reasoning`: members of the server's object, as JSON text, to be
 * sent back as they came. */
#include <inttypes.h>
#include <string.h>

#include "base/utf8.h"
#include "base/util.h"
#include "delegate/models/provider.h"

#define THINK_OPEN "<think>"
#define THINK_CLOSE "</think>"

/* No standard names these, yet some servers refuse a call that comes back without them. */
static const char *const reasoning_fields[] = {"reasoning_content", "reasoning",
                                               "reasoning_details", "extra_content"};

static void close_with_reasoning(const struct dialect *dialect, const json_t *object,
                                 struct buf *out)
{
    if (!dialect->without_reasoning)
        buf_puts(out, json_get_text(object, "reasoning"));
    buf_puts(out, "}");
}

static void write_assistant(const struct dialect *dialect, const json_t *message, struct buf *out)
{
    buf_puts(out, "{\"role\":\"assistant\",\"content\":");
    if (is_blank(span_of_field(message, "text")))
        buf_puts(out, "null");
    else
        put_text(out, "", span_of_field(message, "text"));

    const json_t *calls = json_object_get(message, "calls");
    for (size_t i = 0; i < json_array_size(calls); i++) {
        const json_t *call = json_array_get(calls, i);
        buf_puts(out, i ? "," : ",\"tool_calls\":[");
        put_text(out, "{\"id\":", span_of_field(call, "id"));
        put_call_name(out, ",\"type\":\"function\",\"function\":{\"name\":", call);
        put_text(out, ",\"arguments\":", call_arguments(call));
        buf_puts(out, "}");
        close_with_reasoning(dialect, call, out);
    }
    if (json_array_size(calls))
        buf_puts(out, "]");
    close_with_reasoning(dialect, message, out);
}

static void write_result(const json_t *message, const char *note, struct buf *out)
{
    /* This API has no field that marks a failure. */
    cleanup_buf struct buf content = {0};
    if (json_is_true(json_object_get(message, "is_error")))
        buf_puts(&content, "Error: ");
    struct span text = message_text(message);
    buf_append(&content, text.data, text.length);
    if (note) {
        buf_puts(&content, "\n\n");
        utf8_repair(&content, note, strlen(note));
    }
    out->failed |= content.failed;
    put_text(out, "{\"role\":\"tool\",\"tool_call_id\":", span_of_field(message, "id"));
    put_text(out, ",\"content\":", span_of(&content));
    buf_puts(out, "}");
}

/* Writes the user's messages from `at` on as one, since many chat templates insist that roles
 * alternate. The note joins them if they are the last. Returns the index behind them. */
static size_t write_user(const struct model_request *request, size_t at, struct buf *out)
{
    cleanup_json json_t *parts = json_array();
    const json_t *message;
    for (; (message = json_array_get(request->messages, at)); at++) {
        struct span text = message_text(message);
        if (has_role(message, "user"))
            json_array_append_new(
                parts, json_pack("{s:s, s:s%}", "type", "text", "text", text.data, text.length));
        else if (!is_silent(message))
            break;
    }
    if (!message && request->note)
        json_array_append_new(
            parts, json_pack("{s:s, s:o}", "type", "text", "text", json_ctext(request->note)));

    buf_puts(out, "{\"role\":\"user\",\"content\":");
    json_append(out, json_array_size(parts) > 1
                         ? parts
                         : json_object_get(json_array_get(parts, 0), "text"));
    buf_puts(out, "}");
    return at;
}

static void write_messages(const struct dialect *dialect, const struct model_request *request,
                           struct buf *out)
{
    const char *comma = "";
    if (request->system) {
        put_c_text(out, "{\"role\":\"system\",\"content\":", request->system);
        buf_puts(out, "}");
        comma = ",";
    }
    size_t count = json_array_size(request->messages);
    bool noted = false;
    for (size_t at = 0; at < count;) {
        const json_t *message = json_array_get(request->messages, at++);
        if (is_silent(message))
            continue;
        buf_puts(out, comma);
        comma = ",";
        if (has_role(message, "assistant")) {
            write_assistant(dialect, message, out);
        } else if (has_role(message, "user")) {
            at = write_user(request, at - 1, out);
            noted = at == count;
        } else {
            noted = at == count && dialect->note_in_result;
            write_result(message, noted ? request->note : NULL, out);
        }
    }
    if (request->note && !noted) {
        buf_puts(out, comma);
        write_user(request, count, out);
    }
}

static void write_request(const struct dialect *dialect, const struct model_request *request,
                          struct buf *out)
{
    put_c_text(out, "{\"model\":", dialect->model);
    buf_printf(out, ",\"%s\":%" PRId64,
               dialect->completion_tokens ? "max_completion_tokens" : "max_tokens",
               dialect->max_output_tokens);
    size_t tools = json_array_size(request->tools);
    for (size_t i = 0; i < tools; i++) {
        buf_puts(out, i ? "," : ",\"tools\":[");
        put_tool(dialect, out,
                 "{\"type\":\"function\",\"function\":", json_array_get(request->tools, i),
                 "parameters", true);
        buf_puts(out, i + 1 < tools ? "}" : "}]");
    }
    buf_puts(out, ",\"messages\":[");
    write_messages(dialect, request, out);
    buf_puts(out, tools && request->no_calls ? "],\"tool_choice\":\"none\"}" : "]}");
}

static void keep_reasoning(struct span from, json_t *to)
{
    cleanup_buf struct buf members = {0};
    for (size_t i = 0; i < ARRAY_SIZE(reasoning_fields); i++) {
        struct span value = json_scan_member(from, reasoning_fields[i]);
        if (value.length && json_scan_type(value) != SCAN_NULL) {
            buf_printf(&members, ",\"%s\":", reasoning_fields[i]);
            buf_append(&members, value.data, value.length);
        }
    }
    if (members.length && !members.failed)
        json_object_set_new(to, "reasoning", json_text(members.data, members.length));
}

/* A server with no parser for a model's reasoning leaves it at the start of the answer. */
static void drop_thoughts(struct buf *text)
{
    const char *start = buf_text(text) + strspn(buf_text(text), " \n");
    const char *end = strstr(start, THINK_CLOSE);
    if (!end || !starts_with(start, THINK_OPEN))
        return;
    end += strlen(THINK_CLOSE);
    buf_consume(text, (size_t)(end - text->data) + strspn(end, " \n"));
}

static void read_content(struct span content, struct draft *draft)
{
    draft_add_text(draft, content);
    struct span part;
    for (struct json_walk parts = json_walk_of(content); json_walk_next(&parts, NULL, &part);)
        if (json_scan_equals(json_scan_member(part, "type"), "text"))
            draft_add_text(draft, json_scan_member(part, "text"));
    drop_thoughts(&draft->text);
}

static bool read_reply(struct span body, struct draft *draft)
{
    struct json_walk choices = json_walk_of(json_scan_member(body, "choices"));
    struct span choice, call;
    if (!json_walk_next(&choices, NULL, &choice))
        return false;
    struct span message = json_scan_member(choice, "message");
    struct span finish = json_scan_member(choice, "finish_reason");
    if (json_scan_type(message) != SCAN_OBJECT || json_scan_equals(finish, "error"))
        return false;

    read_content(json_scan_member(message, "content"), draft);
    keep_reasoning(message, draft->message);
    struct json_walk calls = json_walk_of(json_scan_member(message, "tool_calls"));
    while (json_walk_next(&calls, NULL, &call)) {
        struct span function = json_scan_member(call, "function");
        keep_reasoning(call, draft_add_call(draft, json_scan_member(call, "id"),
                                            json_scan_member(function, "name"),
                                            json_scan_member(function, "arguments")));
    }

    size_t before_refusal = draft->text.length;
    draft_add_text(draft, json_scan_member(message, "refusal"));
    if (draft->text.length > before_refusal || json_scan_equals(finish, "content_filter"))
        draft->stop = MODEL_REFUSED;
    else if (json_scan_equals(finish, "length"))
        draft->stop = MODEL_CUT;

    struct span usage = json_scan_member(body, "usage");
    struct span details = json_scan_member(usage, "prompt_tokens_details");
    draft->usage = (struct model_usage){
        .input = scan_count(usage, "prompt_tokens"),
        .output = scan_count(usage, "completion_tokens"),
        .cache_read = scan_count(details, "cached_tokens"),
        .cache_written = scan_count(details, "cache_write_tokens"),
    };
    return true;
}

const struct model_provider openai_provider = {
    .name = "openai",
    .default_url = "https://api.openai.com/v1",
    .endpoint = "/chat/completions",
    .base_has_version = true,
    .key_header = "Authorization: Bearer ",
    .write = write_request,
    .read = read_reply,
};
