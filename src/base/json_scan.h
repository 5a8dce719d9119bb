/* Reading JSON where it lies, with no tree. It is for bulk data, on which jansson is some twenty
 * times slower. Each function checks what it passes over, so any bytes are safe to give it.
 *
 * The grammar is RFC 8259's, but strings may hold lone surrogates and bytes that are not UTF-8.
 *
 * A value's span is exactly its text, quotes and brackets included. One of length 0 stands for "no
 * value", and every function accepts it. */
#pragma once

#include "base/span.h"

/* Arrays and objects inside one another, within a value. More is not JSON to us. */
#define JSON_SCAN_MAX_DEPTH 512

/* The value with which the text begins, after any white space; or none. */
struct span json_scan_first(struct span text);
/* The same, but none unless only white space follows it. */
struct span json_scan(struct span text);

enum scan_type {
    SCAN_NONE,
    SCAN_OBJECT,
    SCAN_ARRAY,
    SCAN_STRING,
    SCAN_INTEGER,
    SCAN_FLOAT, /* has a fraction or an exponent */
    SCAN_BOOL,
    SCAN_NULL,
};

enum scan_type json_scan_type(struct span value);

struct json_walk {
    const char *at, *end;
    char closer;
    bool started;
    bool done; /* the closing bracket was reached, and `at` is past it */
};

/* Walks the array or object with which the text begins, which need not have been scanned. A walk of
 * anything else, or of broken JSON, stops without being done. */
struct json_walk json_walk_of(struct span text);
/* Gives the next item or member. `key` may be NULL; it is a string value, or none in an array. */
bool json_walk_next(struct json_walk *walk, struct span *key, struct span *value);

/* The value of an object's first member of that name, or none. It reads no further than that. */
struct span json_scan_member(struct span object, const char *name);

/* Whether the value is a string that, unescaped, equals `text`. */
bool json_scan_equals(struct span value, const char *text);

/* Appends what a string value holds, and nothing for any other. A lone surrogate becomes U+FFFD;
 * bytes that are not UTF-8 are kept. */
void json_scan_unescape(struct buf *out, struct span value);

/* Appends the text as a JSON string. Bytes that are not UTF-8 are kept. */
void json_scan_escape(struct buf *out, struct span text);
