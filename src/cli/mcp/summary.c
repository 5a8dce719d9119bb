/* The text of a copy's result. */
#include "cli/mcp/summary.h"

#include <string.h>

#include "base/json_scan.h"
#include "cli/mcp/sync.h"

#define SHOWN_MAX_BYTES 200

static const struct {
    size_t names_max;
    const char *inward, *outward; /* the second is NULL if it is the same */
} lines[FATE_COUNT] = {
    [FATE_COPIED] = {20, "Copied into " SYNC_HOME_PATH, "Copied to the user's project folder"},
    [FATE_UNCHANGED] = {0, "Already the same", NULL},
    [FATE_KEPT] = {10, "Edited only in the sandbox, and kept (overwrite: true replaces them)",
                   "Edited or deleted only by the user, and kept (copy_in fetches edits)"},
    [FATE_CONFLICT] = {50,
                       "CONFLICT, not copied: the sandbox has a version of its own. To merge, "
                       "rename that one and copy again; to discard it, pass overwrite: true",
                       "CONFLICT, not copied: the user has a version that the sandbox has not "
                       "seen. Rename yours, copy_in theirs, merge into it, and copy_out again"},
    [FATE_IGNORED] = {10, "Ignored, as git would", NULL},
    [FATE_LEFT_OUT] = {10, "Left out", NULL},
    [FATE_FAILED] = {10, "FAILED", NULL},
};

void summary_free(struct summary *summary)
{
    for (size_t i = 0; i < FATE_COUNT; i++)
        buf_free(&summary->names[i]);
}

/* A name may come from the sandbox, and must not pass for a line of ours. */
static void quote(struct buf *out, const char *text)
{
    size_t length = strnlen(text, SHOWN_MAX_BYTES);
    json_scan_escape(out, (struct span){text, length});
    buf_puts(out, text[length] ? "..." : "");
}

void summary_add(struct summary *summary, enum fate fate, const char *path, const char *why)
{
    struct buf *names = &summary->names[fate];
    if (summary->counts[fate]++ >= lines[fate].names_max)
        return;
    buf_puts(names, names->length ? ", " : ": ");
    quote(names, path);
    if (why)
        buf_printf(names, " (%s)", why);
}

void summary_write(const struct summary *summary, bool outward, struct buf *out)
{
    if (!summary->counts[FATE_COPIED])
        buf_puts(out, "Nothing was copied.\n");
    for (size_t i = 0; i < FATE_COUNT; i++) {
        size_t count = summary->counts[i];
        if (!count)
            continue;
        buf_printf(out, "%s [%zu]%s",
                   outward && lines[i].outward ? lines[i].outward : lines[i].inward, count,
                   buf_text(&summary->names[i]));
        if (summary->names[i].length && count > lines[i].names_max)
            buf_printf(out, " and %zu more", count - lines[i].names_max);
        buf_puts(out, "\n");
    }
}
