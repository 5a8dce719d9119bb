/* What the providers' APIs have in common. */
#include "delegate/models/provider.h"

#include <ctype.h>
#include <string.h>

#include "base/util.h"

#define NAME_MAX_BYTES 64
/* A server's counts are added up, and must not overflow. */
#define COUNT_MAX_DIGITS 12

bool has_role(const json_t *message, const char *role)
{
    return strcmp(json_get_text(message, "role"), role) == 0;
}

bool is_blank(struct span text)
{
    for (size_t i = 0; i < text.length; i++)
        if (!isspace((unsigned char)text.data[i]))
            return false;
    return true;
}

bool is_silent(const json_t *message)
{
    return has_role(message, "assistant") && is_blank(span_of_field(message, "text")) &&
           !json_array_size(json_object_get(message, "calls"));
}

struct span message_text(const json_t *message)
{
    struct span text = span_of_field(message, "text");
    return is_blank(text) ? span_of_text("(empty)") : text;
}

struct span call_arguments(const json_t *call)
{
    struct span value = json_scan(span_of_field(call, "arguments"));
    return json_scan_type(value) == SCAN_OBJECT ? value : span_of_text("{}");
}

void put_text(struct buf *out, const char *before, struct span text)
{
    buf_puts(out, before);
    json_scan_escape(out, text);
}

void put_c_text(struct buf *out, const char *before, const char *text)
{
    cleanup_json json_t *string = json_ctext(text);
    buf_puts(out, before);
    json_append(out, string);
}

void put_call_name(struct buf *out, const char *before, const json_t *call)
{
    struct span name = span_of_field(call, "name");
    buf_printf(out, "%s\"", before);
    for (size_t i = 0; i < MIN(name.length, NAME_MAX_BYTES); i++) {
        const char *byte = &name.data[i];
        buf_append(out, isalnum((unsigned char)*byte) || *byte == '-' ? byte : "_", 1);
    }
    buf_puts(out, "\"");
}

/* OpenAI and Anthropic refuse a whole request for one tool with these at its schema's root, where
 * MCP allows them. The model can still read them in the description. */
static void tell_root_in_words(json_t *schema)
{
    static const char *const keywords[] = {"oneOf", "anyOf", "allOf", "enum", "not"};
    cleanup_json json_t *moved = json_object();
    for (size_t i = 0; i < ARRAY_SIZE(keywords); i++)
        if (json_object_set(moved, keywords[i], json_object_get(schema, keywords[i])) == 0)
            json_object_del(schema, keywords[i]);
    if (!json_object_size(moved))
        return;
    cleanup_buf struct buf words = {0};
    buf_puts(&words, json_get_text(schema, "description"));
    buf_printf(&words, "%sIt must also match this JSON Schema: ", words.length ? "\n" : "");
    json_append(&words, moved);
    json_object_set_new(schema, "description", json_text(buf_text(&words), words.length));
}

void put_tool(const struct dialect *dialect, struct buf *out, const char *before,
              const json_t *tool, const char *schema_name, bool needs_properties)
{
    buf_puts(out, before);
    put_text(out, "{\"name\":", span_of_field(tool, "name"));
    if (!is_blank(span_of_field(tool, "description")))
        put_text(out, ",\"description\":", span_of_field(tool, "description"));

    /* The schema goes whole. It only gains what MCP lets it leave out and the API does not. */
    json_t *given = json_object_get(tool, "inputSchema");
    cleanup_json json_t *schema = json_is_object(given) ? json_copy(given) : json_object();
    if (!json_object_get(schema, "type"))
        json_object_set_new(schema, "type", json_string("object"));
    if (needs_properties && !json_object_get(schema, "properties"))
        json_object_set_new(schema, "properties", json_object());
    if (dialect->plain_schema_roots)
        tell_root_in_words(schema);
    buf_printf(out, ",\"%s\":", schema_name);
    json_append(out, schema);
    buf_puts(out, "}");
}

int64_t scan_count(struct span object, const char *name)
{
    struct span value = json_scan_member(object, name);
    if (json_scan_type(value) != SCAN_INTEGER || *value.data == '-' ||
        value.length > COUNT_MAX_DIGITS)
        return 0;
    return strtoll(value.data, NULL, 10);
}

void draft_add_text(struct draft *draft, struct span string)
{
    if (json_scan_type(string) != SCAN_STRING || json_scan_equals(string, ""))
        return;
    if (draft->text.length)
        buf_puts(&draft->text, "\n\n");
    json_scan_unescape(&draft->text, string);
}

static json_t *string_of(struct span value)
{
    cleanup_buf struct buf text = {0};
    json_scan_unescape(&text, value);
    return text.failed ? NULL : json_text(buf_text(&text), text.length);
}

json_t *draft_add_call(struct draft *draft, struct span id, struct span name, struct span arguments)
{
    /* One too many is enough to tell. */
    if (json_array_size(draft->calls) > REPLY_MAX_CALLS)
        return NULL;
    enum scan_type type = json_scan_type(arguments);
    bool as_written = type != SCAN_STRING && type != SCAN_NULL && type != SCAN_NONE;
    json_t *call =
        json_pack("{s:o, s:o, s:o}", "id", string_of(id), "name", string_of(name), "arguments",
                  as_written ? json_text(arguments.data, arguments.length) : string_of(arguments));
    if (json_array_append_new(draft->calls, call) == 0)
        return call;
    draft->text.failed = true;
    return NULL;
}
