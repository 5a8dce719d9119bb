/* Naming and judging upstream tools. */
#include "tools/upstream/catalog.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "base/hash.h"
#include "base/utf8.h"
#include "base/util.h"

#define NAME_MAX_BYTES 64 /* what model APIs take */
#define PREFIX_MAX_BYTES 32
#define DIGEST_DIGITS 6

static bool is_plain(char c)
{
    return isascii(c) && (isalnum(c) || c == '-');
}

/* It depends on the name alone, so no change to a list can give one tool's name to another. */
static void append_digest(struct buf *out, size_t limit, const char *name)
{
    buf_truncate(out, limit - DIGEST_DIGITS - 1);
    bool joined = !out->length || out->data[out->length - 1] == '_';
    uint64_t hash = hash_bytes(HASH_START, name, strlen(name));
    buf_printf(out, "%s%0*x", joined ? "" : "_", DIGEST_DIGITS,
               (unsigned)(hash ^ hash >> 32) & 0xffffffU);
}

void catalog_prefix(struct buf *out, const char *server)
{
    for (const char *c = server; *c; c++) {
        if (!is_plain(*c))
            continue;
        if (out->length && !is_plain(c[-1]))
            buf_puts(out, "_");
        buf_append(out, c, 1);
    }
    if (!out->length || out->length > PREFIX_MAX_BYTES)
        append_digest(out, PREFIX_MAX_BYTES, server);
}

static void offered_name(struct buf *out, const struct server_config *config, const char *tool)
{
    bool changed = false;
    buf_printf(out, "%s" CATALOG_SEPARATOR, config->prefix.data);
    for (const char *c = tool; *c; c++) {
        changed |= !is_plain(*c) && *c != '_';
        buf_append(out, is_plain(*c) ? c : "_", !utf8_is_continuation(*c));
    }
    if (changed || out->length > NAME_MAX_BYTES)
        append_digest(out, NAME_MAX_BYTES, tool);
}

bool patterns_match(const json_t *patterns, const char *name)
{
    for (size_t i = 0; i < json_array_size(patterns); i++) {
        const char *pattern = json_c_string(json_array_get(patterns, i));
        if (pattern && fnmatch(pattern, name, 0) == 0)
            return true;
    }
    return false;
}

static json_t *parse_tool(struct span text)
{
    /* Schemas made from Go or Rust types have bounds like 2^64 - 1, which overflow jansson. */
    json_t *tool = json_loadb(text.data, text.length, JSON_ALLOW_NUL, NULL);
    return tool
               ? tool
               : json_loadb(text.data, text.length, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
}

static void drop_unless(json_t *tool, const char *name, json_type type)
{
    const json_t *value = json_object_get(tool, name);
    if (value && json_typeof(value) != type)
        json_object_del(tool, name);
}

/* Clients refuse a whole list for one malformed tool, which would cost every server's. */
static int tidy(json_t *tool, struct error *err)
{
    if (strcmp(json_get_text(json_object_get(tool, "execution"), "taskSupport"), "required") == 0)
        return error_set(err, ERROR_INVALID, "it runs only as a task");
    json_object_del(tool, "execution");
    json_object_del(tool, "outputSchema"); /* A receipt would not match it. */
    drop_unless(tool, "title", JSON_STRING);
    drop_unless(tool, "description", JSON_STRING);
    drop_unless(tool, "annotations", JSON_OBJECT);
    drop_unless(tool, "icons", JSON_ARRAY);
    drop_unless(tool, "_meta", JSON_OBJECT);
    drop_unless(tool, "inputSchema", JSON_OBJECT);
    if (!json_object_get(tool, "inputSchema"))
        json_object_set_new(tool, "inputSchema", json_object());

    json_t *schema = json_object_get(tool, "inputSchema");
    drop_unless(schema, "properties", JSON_OBJECT);
    drop_unless(schema, "required", JSON_ARRAY);
    if (!json_object_get(schema, "type"))
        json_object_set_new(schema, "type", json_string("object"));
    if (strcmp(json_get_text(schema, "type"), "object") != 0)
        return error_set(err, ERROR_INVALID, "its inputSchema is not of an object");
    return 0;
}

static int add_tool(json_t *catalog, const struct server_config *config, json_t *tool,
                    struct error *err)
{
    const char *name = json_c_string(json_object_get(tool, "name"));
    if (!name || !*name)
        return error_set(err, ERROR_INVALID, "it is not an MCP Tool");
    cleanup_buf struct buf offered = {0};
    offered_name(&offered, config, name);
    if (buf_check(&offered, err) < 0)
        return -1;
    if (patterns_match(config->disabled_tools, name) ||
        patterns_match(config->disabled_tools, offered.data))
        return 0;
    if (json_object_get(catalog, offered.data))
        return error_set(err, ERROR_INVALID, "another has its name");
    if (tidy(tool, err) < 0)
        return -1;

    bool read_only =
        json_is_true(json_object_get(json_object_get(tool, "annotations"), "readOnlyHint")) ||
        patterns_match(config->read_only, name) || patterns_match(config->read_only, offered.data);
    cleanup_json json_t *entry =
        json_pack("{s:s, s:O, s:b}", "name", name, "definition", tool, "read_only", read_only);
    if (json_object_set_new(tool, "name", json_string(offered.data)) < 0 ||
        json_object_set(catalog, offered.data, entry) < 0)
        return error_no_memory(err);
    return 0;
}

int catalog_add(json_t *catalog, const struct server_config *config, struct span tools,
                struct buf *omissions, struct error *err)
{
    if (json_scan_type(tools) != SCAN_ARRAY)
        return error_set(err, ERROR_LOST, "its answer to tools/list has no list of tools");
    struct json_walk walk = json_walk_of(tools);
    for (struct span text; json_walk_next(&walk, NULL, &text);) {
        if (json_object_size(catalog) == CATALOG_MAX_TOOLS)
            return error_set(err, ERROR_TOO_LARGE, "it has more than %d tools", CATALOG_MAX_TOOLS);
        cleanup_json json_t *tool = parse_tool(text);
        struct error why;
        if (add_tool(catalog, config, tool, &why) < 0 && omissions->length < ERROR_MESSAGE_MAX)
            buf_printf(omissions, "%s\"%.100s\" (%s)", omissions->length ? ", " : "",
                       json_get_text(tool, "name"), why.message);
    }
    return 0;
}
