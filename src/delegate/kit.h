/* A sub-agent's kit: the tools that one delegation has, and the path that its calls take. */
#pragma once

#include "delegate/repeats.h"

/* Zero-initialise it, and do not move it once it is open. */
struct kit {
    struct tool_scope scope; /* a copy, which borrows the caller's lease */

    /* Neither changes once the model is asked, so the provider's cache of them holds. */
    json_t *tools;
    struct buf system;

    struct buf remarks; /* lines for the caller, about tools that could not be had */
    struct repeats repeats;

    /* Private, to kit.c and discovery.c. */
    json_t *reachable; /* the upstream tools that the role allows a sub-agent */
    json_t *skills;
    json_t *declared; /* the patterns of the skills that it has loaded */
    int64_t inline_tokens;
};

/* `scope` must have its sandbox. `named` is the call's array of patterns, or NULL. Close it
 * whatever the result. */
int kit_open(struct kit *kit, const struct tool_scope *scope, json_t *named, struct error *err);
void kit_close(struct kit *kit);

struct kit_call {
    const char *name, *arguments; /* as the model wrote them */
    struct tool_result result;    /* all in its text */
    bool repeated;                /* it was answered by the repeat guard */
};

/* What the model got wrong is a result with is_error. Fails only if the work cannot go on. */
int kit_call(struct kit *kit, struct kit_call *call, struct error *err);

/* Appends what an earlier delegation of the turn got stuck on, if one did. */
void kit_advice(const struct kit *kit, struct buf *out);

/* discovery.c. Their scope must be a kit's. */
tool_handler kit_find_tools, kit_find_skills, kit_load_skill;
