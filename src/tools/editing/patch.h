/* The grammar of a patch. Pure.
 *
 *     patch    ["*** Begin Patch"] section+ ["*** End Patch"]
 *     section  "[path#TAG]" (put | paste | cut | "REM" | "MV dest")+
 *     put      "PUT" (range | gap) ":" ("+" text)+
 *     paste    "PUT" range @name | "PUT" gap [@name]
 *     cut      "CUT" range [@name]
 *     range    N ".=" M | N
 *     gap      "<" N | ">" N | ">$" */
#pragma once

#include "tools/editing/text.h"

#define PATCH_MAX_FILES 64
#define PATCH_MAX_OPERATIONS 1000
#define PATCH_MAX_SPAN 100000
#define REGISTER_NAME_MAX 64

/* In the order that they take where they meet at one gap between lines. */
enum place {
    PLACE_TOP,
    PLACE_AFTER,
    PLACE_BEFORE,
    PLACE_END,
    PLACE_RANGE,
};

enum verb {
    VERB_PUT,
    VERB_PASTE,
    VERB_CUT,
};

struct operation {
    size_t section;
    size_t row; /* of the patch, for messages */
    enum verb verb;
    enum place place;
    struct line_range lines;          /* that it targets; none at the top and the end */
    char name[REGISTER_NAME_MAX + 1]; /* "" is the unnamed register */
    struct buf body;                  /* the lines to put there, each ending in LF */
};

static inline bool operation_has_target(const struct operation *operation)
{
    return operation->place != PLACE_TOP && operation->place != PLACE_END;
}

struct section {
    struct buf path; /* clean, as is the destination */
    uint16_t tag;
    bool remove;
    struct buf destination; /* or empty */
    size_t operation_count;
};

/* Zero-initialise it. Sections with one header count as one. */
struct patch {
    struct section sections[PATCH_MAX_FILES];
    size_t section_count;
    struct buf operations; /* in the order written */
};

int patch_parse(struct span source, struct patch *patch, struct error *err);
void patch_free(struct patch *patch);
#define cleanup_patch __attribute__((cleanup(patch_free)))

/* The section's operation that follows `previous`, which is NULL for its first; or NULL. */
#define PATCH_ANY_SECTION SIZE_MAX
struct operation *patch_next(const struct patch *patch, size_t section,
                             const struct operation *previous);
/* NOLINTBEGIN(bugprone-macro-parentheses): it is a declaration. */
#define PATCH_FOR_EACH(each, patch, section) \
    for (struct operation *each = NULL; ((each) = patch_next(patch, section, each));)
/* NOLINTEND(bugprone-macro-parentheses) */
