/* The many ways in which servers lay out one result. */
#include "tools/results/answer.h"

#include <string.h>

#include "base/hash.h"
#include "base/util.h"

/* A text block, or an embedded resource's text. */
struct part {
    const struct buf *in;
    size_t offset, length;
    bool is_remark;
};

static struct span text_of(const struct part *part)
{
    return (struct span){buf_text(part->in) + part->offset, part->length};
}

static void add_part(struct answer *answer, struct buf *in, struct span string)
{
    buf_puts(in, in->length ? "\n" : "");
    struct part part = {.in = in, .offset = in->length};
    json_scan_unescape(in, string);
    part.length = in->length - part.offset;
    if (part.length)
        buf_append(&answer->parts, &part, sizeof part);
}

struct fields {
    struct span type, text, data, blob, mime_type, uri, resource;
};

/* In one pass, since any of them may lie beyond megabytes. */
static struct fields fields_of(struct span object)
{
    struct fields fields = {0};
    const struct {
        const char *name;
        struct span *to;
    } known[] = {
        {"type", &fields.type},         {"text", &fields.text},          {"data", &fields.data},
        {"blob", &fields.blob},         {"mimeType", &fields.mime_type}, {"uri", &fields.uri},
        {"resource", &fields.resource},
    };
    struct span key, value;
    for (struct json_walk walk = json_walk_of(object); json_walk_next(&walk, &key, &value);)
        for (size_t i = 0; i < ARRAY_SIZE(known); i++)
            if (json_scan_equals(key, known[i].name))
                *known[i].to = value;
    return fields;
}

static void read_block(struct answer *answer, struct span whole)
{
    struct fields outer = fields_of(whole);
    if (json_scan_equals(outer.type, "text") && json_scan_type(outer.text) == SCAN_STRING) {
        add_part(answer, &answer->text, outer.text);
        return;
    }
    bool embedded = json_scan_equals(outer.type, "resource");
    struct fields fields = embedded ? fields_of(outer.resource) : outer;
    struct block block = {whole, embedded ? fields.blob : fields.data, fields.mime_type, fields.uri,
                          json_scan_equals(outer.type, "image")};
    if (json_scan_type(block.base64) == SCAN_STRING) {
        answer->has_media = true;
    } else if (embedded && json_scan_type(fields.text) == SCAN_STRING) {
        block.base64 = (struct span){0};
        answer->source = block;
        answer->bytes += whole.length - fields.text.length;
        add_part(answer, &answer->resources, fields.text);
    } else {
        block.base64 = (struct span){0};
        buf_puts(&answer->links, answer->links.length ? "," : "[");
        buf_append(&answer->links, whole.data, whole.length);
    }
    buf_append(&answer->blocks, &block, sizeof block);
}

static bool is_container(struct span text)
{
    return json_walk_of(text).closer && json_scan(text).length;
}

/* Sets aside a "Found 500 rows:" that would keep the data after it from parsing. Returns how many
 * parts are left. */
static size_t mark_remarks(struct part *parts, size_t count, const struct buf *text)
{
    size_t bytes = 0, remarks = 0;
    for (size_t i = 0; i < count; i++) {
        parts[i].is_remark = parts[i].in == text && parts[i].length <= REMARK_MAX_BYTES &&
                             !is_container(text_of(&parts[i]));
        bytes += parts[i].is_remark ? parts[i].length + 1 : 0;
        remarks += parts[i].is_remark;
    }
    if (remarks < count && bytes <= REMARK_MAX_BYTES)
        return count - remarks;
    for (size_t i = 0; i < count; i++)
        parts[i].is_remark = false;
    return count;
}

/* Several JSON values are a list, which is how FastMCP sends one. */
static void join_parts(struct answer *answer)
{
    struct part *parts = BUF_ITEMS(&answer->parts, struct part);
    size_t count = BUF_COUNT(&answer->parts, struct part);
    size_t left = mark_remarks(parts, count, &answer->text);
    bool list = left > 1;
    for (size_t i = 0; i < count && list; i++)
        list = parts[i].is_remark || json_scan(text_of(&parts[i])).length;

    for (size_t i = 0; i < count; i++) {
        struct buf *to = parts[i].is_remark ? &answer->remark : &answer->joined;
        if (left == 1 && !parts[i].is_remark) {
            answer->data[DATA_TEXT] = text_of(&parts[i]);
            continue;
        }
        bool item = list && !parts[i].is_remark;
        buf_puts(to, to->length ? (item ? ",\n" : "\n") : (item ? "[" : ""));
        buf_append(to, text_of(&parts[i]).data, parts[i].length);
    }
    if (left > 1) {
        buf_puts(&answer->joined, list ? "]" : "");
        answer->data[DATA_TEXT] = span_of(&answer->joined);
        answer->source = (struct block){0};
    }
}

static uint64_t hash_word(struct span word)
{
    uint64_t hash = hash_bytes(HASH_START, word.data, word.length);
    return hash * (hash >> 29 | 1); /* so that differences do not cancel in a sum */
}

/* A sum over the names and scalars of valid JSON. It ignores what serialisers differ in: white
 * space, escapes and the order of members. */
static uint64_t fingerprint(struct span json)
{
    cleanup_buf struct buf text = {0};
    uint64_t sum = 0;
    for (const char *at = json.data, *end = span_end(json); at < end;) {
        if (*at <= ' ' || *at == ',' || *at == ':' || *at == '[' || *at == ']' || *at == '{' ||
            *at == '}') {
            at++;
            continue;
        }
        struct span word = json_scan_first((struct span){at, (size_t)(end - at)});
        at += MAX(word.length, 1);
        if (json_scan_type(word) == SCAN_STRING) {
            buf_truncate(&text, 0);
            json_scan_unescape(&text, word);
            word = span_of(&text);
        }
        sum += word.length ? hash_word(word) : 0;
    }
    return sum;
}

static uint64_t fingerprint_parts(const struct answer *answer)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < BUF_COUNT(&answer->parts, struct part); i++) {
        struct span text = text_of(&BUF_ITEMS(&answer->parts, struct part)[i]);
        sum += json_scan(text).length ? fingerprint(text) : hash_word(text);
    }
    return sum;
}

/* structuredContent must be an object, so SDKs wrap any other value in one. */
static struct span wrapped_in(struct span object, struct span *key)
{
    struct span value, other;
    struct json_walk walk = json_walk_of(object);
    bool wrapper = json_walk_next(&walk, key, &value) && !json_walk_next(&walk, NULL, &other) &&
                   (json_scan_equals(*key, "result") || json_scan_equals(*key, "content"));
    return wrapper ? value : (struct span){0};
}

/* The data of structuredContent either takes the place of the text that repeats it, or is more. */
static void read_structured(struct answer *answer)
{
    struct span key, whole = answer->structured, *text = &answer->data[DATA_TEXT];
    if (!whole.length || span_equal(whole, *text))
        return;
    struct span inner = wrapped_in(whole, &key);
    if (json_scan_type(inner) == SCAN_STRING) {
        json_scan_unescape(&answer->unwrapped, inner);
        struct span plain = span_of(&answer->unwrapped);
        if (!span_equal(plain, *text) && !span_equal(plain, span_of(&answer->text))) {
            answer->data[DATA_STRUCTURED] = plain;
            answer->bytes += plain.length;
        }
        return;
    }
    uint64_t sum = fingerprint(inner.length ? inner : whole), of_text = fingerprint_parts(answer);
    if (answer->has_media && inner.length && sum == fingerprint(answer->content)) {
        answer->echoes_media = true;
    } else if (sum == of_text || (inner.length && sum + fingerprint(key) == of_text)) {
        *text = inner.length && sum == of_text ? inner : whole;
        buf_truncate(&answer->remark, 0);
        answer->bytes = MAX(answer->bytes, text->length);
    } else {
        answer->data[DATA_STRUCTURED] = whole;
        answer->bytes += whole.length;
    }
}

int answer_read(struct span json, struct answer *answer, struct error *err)
{
    struct span key, value;
    struct json_walk walk = json_walk_of(json);
    while (json_walk_next(&walk, &key, &value)) {
        if (json_scan_equals(key, "content") && json_scan_type(value) == SCAN_ARRAY)
            answer->content = value;
        else if (json_scan_equals(key, "structuredContent") && json_scan_type(value) != SCAN_NULL)
            answer->structured = value;
        else if (json_scan_equals(key, "isError"))
            answer->is_error = value.data[0] == 't';
    }
    if (!walk.done || walk.closer != '}')
        return error_set(err, ERROR_INVALID, "the server's result is not a JSON object");

    for (walk = json_walk_of(answer->content); json_walk_next(&walk, NULL, &value);)
        read_block(answer, value);
    buf_puts(&answer->links, answer->links.length ? "]" : "");
    answer->data[DATA_LINKS] = span_of(&answer->links);
    answer->bytes += answer->text.length + answer->resources.length + answer->links.length;
    join_parts(answer);
    read_structured(answer);
    bool failed = answer->text.failed || answer->blocks.failed || answer->remark.failed ||
                  answer->parts.failed || answer->resources.failed || answer->joined.failed ||
                  answer->unwrapped.failed || answer->links.failed;
    return failed ? error_no_memory(err) : 0;
}

void answer_free(struct answer *answer)
{
    struct buf *all[] = {&answer->text,      &answer->blocks, &answer->remark,    &answer->parts,
                         &answer->resources, &answer->joined, &answer->unwrapped, &answer->links};
    for (size_t i = 0; i < ARRAY_SIZE(all); i++)
        buf_free(all[i]);
}
