/* Borrowed bytes, which need not end in a NUL and may hold some. */
#pragma once

#include <jansson.h>
#include <string.h>

#include "base/buf.h"
#include "base/utf8.h"

/* `data` may be NULL if the length is 0. */
struct span {
    const char *data;
    size_t length;
};

static inline struct span span_of(const struct buf *buf)
{
    return (struct span){buf_text(buf), buf->length};
}

static inline struct span span_of_text(const char *text)
{
    return (struct span){text, strlen(text)};
}

/* These two give "" for what is not a string. */
static inline struct span span_of_string(const json_t *string)
{
    const char *data = json_string_value(string);
    return (struct span){data ? data : "", json_string_length(string)};
}

static inline struct span span_of_field(const json_t *object, const char *name)
{
    return span_of_string(json_object_get(object, name));
}

static inline const char *span_end(struct span span)
{
    return span.length ? span.data + span.length : span.data;
}

static inline bool span_equal(struct span one, struct span other)
{
    return one.length == other.length &&
           (!one.length || memcmp(one.data, other.data, one.length) == 0);
}

static inline struct span span_without_bom(struct span span)
{
    size_t mark = utf8_bom_length(span.data, span.length);
    return mark ? (struct span){span.data + mark, span.length - mark} : span;
}
