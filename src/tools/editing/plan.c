/* The checks of a section against its tag. */
#include "tools/editing/plan.h"

#include <inttypes.h>

#include "base/util.h"
#include "tools/editing/recover.h"

#define REVEALED_MAX_LINES 40
#define READ_AGAIN                                                                              \
    "Read it again with read_workspace, or check your line numbers against the rows below and " \
    "use their header.\n"

struct plan {
    struct patch *patch;
    size_t section;
    struct state *state;
    struct change *change;
    uint16_t tag;
};

static int refuse_tag(const struct plan *plan, const char *why)
{
    struct change *change = plan->change;
    change->refused = true;
    buf_printf(&change->said, "%.300s: the tag #%04X %s. " READ_AGAIN, change->path, plan->tag,
               why);
    PATCH_FOR_EACH (operation, plan->patch, plan->section) {
        size_t end = MAX(change->live.count, 1);
        struct line_range lines =
            operation->place == PLACE_END ? (struct line_range){end, end} : operation->lines;
        change_show_around(change, (struct line_range){MIN(lines.first, end), lines.last});
    }
    if (!change->near.length)
        change_show_around(change, (struct line_range){1, 1});
    return 0;
}

/* If the live file has that tag, the refusal settles it: from now on the tag means the live text,
 * of which only the refusal's own rows have been seen. */
static int refuse_ambiguous(const struct plan *plan)
{
    struct change *change = plan->change;
    struct error err;
    if (change->live.tag == plan->tag &&
        state_note_version(plan->state, change->path, &change->live, &change->known, &err) == 0) {
        struct item *item = state_find(plan->state, ITEM_VERSION, change->path, plan->tag);
        item->ambiguous = false;
        buf_truncate(&item->shown, 0);
        plan->state->changed = true;
    }
    return refuse_tag(plan, "could mean two versions of this file");
}

/* Returns how many targeted lines are not in `shown`, and gives a range that holds them all. */
static size_t count_unseen(const struct plan *plan, const struct buf *shown,
                           struct line_range *unseen)
{
    size_t count = 0;
    *unseen = (struct line_range){SIZE_MAX, 0};
    PATCH_FOR_EACH (operation, plan->patch, plan->section) {
        if (!operation_has_target(operation))
            continue;
        for (size_t line = operation->lines.first; line <= operation->lines.last; line++) {
            if (lines_have(shown, line))
                continue;
            count++;
            *unseen = (struct line_range){MIN(unseen->first, line), MAX(unseen->last, line)};
        }
    }
    return count;
}

static void refuse_unseen(const struct plan *plan, size_t count, struct line_range unseen)
{
    struct change *change = plan->change;
    change->refused = true;
    buf_printf(&change->said, "%.300s: the patch targets lines that you have not been shown. ",
               change->path);
    if (count > REVEALED_MAX_LINES) {
        buf_printf(&change->said, "Read them with range \"%zu-%zu\", then send it again.\n",
                   unseen.first, unseen.last);
        return;
    }
    bool too_long = false;
    PATCH_FOR_EACH (operation, plan->patch, plan->section) {
        if (!operation_has_target(operation))
            continue;
        for (size_t line = operation->lines.first; line <= operation->lines.last; line++) {
            if (lines_have(&change->known, line))
                continue;
            buf_append(&change->near, &(struct line_range){line, line}, sizeof(struct line_range));
            too_long |= text_line(&change->live, line).length > ROW_MAX_BYTES;
        }
    }
    buf_puts(&change->said, too_long ? "Read each cut line alone first, or use old and new.\n"
                                     : "If those below are what you meant, send it again.\n");
}

static int check_numbers(const struct plan *plan, const struct text *text, struct error *err)
{
    return splice_check(plan->patch, plan->section, text, err) < 0
               ? error_wrap(err, "%.300s", plan->change->path)
               : 0;
}

static int plan_stale(const struct plan *plan, struct item *item, struct error *err)
{
    struct change *change = plan->change;
    cleanup_text struct text stored = {0};
    cleanup_buf struct buf shown = {0};
    cleanup_buf struct buf map = {0};
    struct line_range unseen;
    int64_t offset = 0;
    lines_unite(&shown, &item->shown);
    if (state_unpack(plan->state, item, &stored.bytes, err) < 0 || text_index(&stored, err) < 0 ||
        check_numbers(plan, &stored, err) < 0 || recover_map(&stored, &change->live, &map, err) < 0)
        return -1;
    int recovered = change->remove || count_unseen(plan, &shown, &unseen)
                        ? 0
                        : recover_section(plan->patch, plan->section, &stored, &change->live, &map,
                                          &offset, err);
    if (recovered <= 0)
        return recovered < 0 ? -1 : refuse_tag(plan, "is stale: the file has changed since");

    for (size_t line = 1; line <= stored.count; line++)
        if (lines_have(&shown, line) && BUF_ITEMS(&map, uint32_t)[line])
            lines_add(&change->known, BUF_ITEMS(&map, uint32_t)[line]);
    buf_printf(&change->said, "Warning: %.300s had changed elsewhere since #%04X", change->path,
               plan->tag);
    if (offset)
        buf_printf(&change->said, ", which moved your lines by %+" PRId64, offset);
    buf_puts(&change->said, ". Those changes are kept.\n");
    return 0;
}

int plan_section(struct patch *patch, size_t section, struct state *state, struct change *change,
                 struct error *err)
{
    struct plan plan = {patch, section, state, change, patch->sections[section].tag};
    struct item *item = state_find(state, ITEM_VERSION, change->path, plan.tag);
    if (!item)
        return refuse_tag(&plan, "is not known: it was not issued for this file in this session, "
                                 "or is no longer kept");
    bool current = item_holds(item, &change->live.bytes);
    if (item->ambiguous || (!current && change->live.tag == plan.tag))
        return refuse_ambiguous(&plan);
    if (!current)
        return plan_stale(&plan, item, err);

    if (check_numbers(&plan, &change->live, err) < 0)
        return -1;
    struct line_range unseen;
    size_t count = count_unseen(&plan, &item->shown, &unseen);
    lines_unite(&change->known, &item->shown);
    if (count)
        refuse_unseen(&plan, count, unseen);
    return 0;
}
