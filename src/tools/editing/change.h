/* One file's part in an edit, and the answer that tells a model of them all. */
#pragma once

#include "tools/editing/rows.h"
#include "tools/editing/splice.h"
#include "tools/editing/vault.h"

/* Zero-initialise it. */
struct change {
    const char *path;
    const char *destination; /* or NULL */
    bool remove;
    struct text live, result;
    struct buf known; /* the lines that the model has seen: of `live`, and then of `result` */

    bool refused;
    struct buf said; /* warnings, or why it is refused; whole lines */
    struct buf near; /* struct line_range: the lines to show */
    struct rows rows;
};

void change_free(struct change *change);

/* Reads a text file. Any other is refused, with advice. */
int change_load(struct tool_scope *scope, const char *path, struct text *text, struct error *err);

/* Moves `known` over to the result, and chooses its lines to show. `written` says that the model
 * knows the new lines whole. */
void change_follow(struct change *change, const struct splice *splices, size_t count, bool written);
/* Chooses the lines, with a few on either side. */
void change_show_around(struct change *change, struct line_range lines);

/* Appends what became of each file, or unless they have `landed` of each refused one, with its tag
 * and rows; and saves the state, so that those tags hold. */
int changes_answer(struct change *changes, size_t count, bool landed, struct vault *vault,
                   size_t max_bytes, struct buf *out, struct error *err);
