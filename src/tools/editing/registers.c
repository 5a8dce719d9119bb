/* The registers of one call. */
#include "tools/editing/registers.h"

#include <string.h>

#include "base/util.h"

#define PASTED_MAX_BYTES (64 * MIB)

struct cut {
    const char *name;
    struct buf lines;
};

static struct cut *cut_at(const struct registers *registers, size_t index)
{
    return index < BUF_COUNT(&registers->cuts, struct cut)
               ? &BUF_ITEMS(&registers->cuts, struct cut)[index]
               : NULL;
}

void registers_free(struct registers *registers)
{
    for (size_t i = 0; cut_at(registers, i); i++)
        buf_free(&cut_at(registers, i)->lines);
    buf_free(&registers->cuts);
}

static struct cut *find_cut(const struct registers *registers, const char *name)
{
    for (size_t i = 0; cut_at(registers, i); i++)
        if (strcmp(cut_at(registers, i)->name, name) == 0)
            return cut_at(registers, i);
    return NULL;
}

static int capture(struct registers *registers, const struct operation *operation,
                   const struct text *text, struct error *err)
{
    if (!find_cut(registers, operation->name))
        buf_append(&registers->cuts, &(struct cut){.name = operation->name}, sizeof(struct cut));
    struct cut *cut = find_cut(registers, operation->name);
    if (!cut)
        return error_no_memory(err);
    buf_truncate(&cut->lines, 0);
    for (size_t number = operation->lines.first; number <= operation->lines.last; number++) {
        struct span line = text_line(text, number);
        buf_append(&cut->lines, line.data, line.length);
        buf_puts(&cut->lines, "\n");
    }
    return buf_check(&cut->lines, err);
}

static int paste_unknown(const struct patch *patch, const struct operation *paste, struct buf *said,
                         struct error *err)
{
    for (const struct operation *later = paste;
         (later = patch_next(patch, PATCH_ANY_SECTION, later));)
        if (later->verb == VERB_CUT && strcmp(later->name, paste->name) == 0)
            return error_set(err, ERROR_INVALID,
                             "it pastes what row %zu has yet to cut; write the CUT first, wherever "
                             "its lines are",
                             later->row);
    if (!*paste->name)
        return error_set(err, ERROR_INVALID,
                         "this patch has cut nothing to paste; CUT first, name a @register, or end "
                         "the PUT with a colon and give + rows");
    /* Pasting nothing there would delete the lines. */
    if (paste->place == PLACE_RANGE)
        return error_set(err, ERROR_INVALID,
                         "the register @%s is not known; CUT into it first, or give + rows",
                         paste->name);
    buf_printf(said, "Warning: the register @%s is not known, so patch row %zu pasted nothing.\n",
               paste->name, paste->row);
    return 0;
}

static int check_fit(const struct registers *registers, size_t max_bytes, struct error *err)
{
    size_t bytes = 0;
    size_t count = 0;
    for (size_t i = 0; cut_at(registers, i); i++) {
        const struct cut *cut = cut_at(registers, i);
        count += *cut->name != '\0';
        bytes += *cut->name ? cut->lines.length + strlen(cut->name) + ITEM_OVERHEAD_BYTES : 0;
    }
    if (bytes > max_bytes || count > STATE_MAX_REGISTERS)
        return error_set(err, ERROR_TOO_LARGE,
                         "a session keeps at most %d registers and %zu bytes; cut without a name",
                         STATE_MAX_REGISTERS, max_bytes);
    return 0;
}

static int paste(const struct registers *registers, const struct patch *patch,
                 struct operation *operation, struct state *state, struct buf *said,
                 struct error *err)
{
    const struct cut *cut = find_cut(registers, operation->name);
    struct item *kept = state_find(state, ITEM_REGISTER, operation->name, 0);
    if (!cut)
        return kept ? state_unpack(state, kept, &operation->body, err)
                    : paste_unknown(patch, operation, said, err);
    buf_append(&operation->body, cut->lines.data, cut->lines.length);
    return buf_check(&operation->body, err);
}

int registers_resolve(struct registers *registers, struct patch *patch, struct change *changes,
                      struct state *state, size_t max_bytes, struct error *err)
{
    size_t unpasted = 0;
    size_t pasted_bytes = 0;
    PATCH_FOR_EACH (operation, patch, PATCH_ANY_SECTION) {
        struct change *change = &changes[operation->section];
        bool unnamed = !*operation->name;
        int result = 0;
        if (operation->verb == VERB_CUT) {
            unpasted += unnamed;
            result = capture(registers, operation, &change->live, err);
        } else if (operation->verb == VERB_PASTE && unnamed && unpasted > 1) {
            result = error_set(err, ERROR_INVALID,
                               "it could paste any of %zu cuts; give the one that you mean a @name",
                               unpasted);
        } else if (operation->verb == VERB_PASTE) {
            unpasted = unnamed ? 0 : unpasted;
            result = paste(registers, patch, operation, state, &change->said, err);
            if ((pasted_bytes += operation->body.length) > PASTED_MAX_BYTES)
                result = error_set(err, ERROR_TOO_LARGE, "a patch pastes at most %zu MiB",
                                   PASTED_MAX_BYTES / MIB);
        }
        if (result < 0)
            return error_wrap(err, "patch row %zu", operation->row);
    }
    return check_fit(registers, max_bytes, err);
}

void registers_withhold(const struct registers *registers, struct state *state, bool withheld)
{
    for (size_t i = 0; cut_at(registers, i); i++) {
        struct item *item = state_find(state, ITEM_REGISTER, cut_at(registers, i)->name, 0);
        if (item) {
            item->withheld = withheld;
            state->changed = true;
        }
    }
}

int registers_publish(const struct registers *registers, struct state *state, struct error *err)
{
    for (size_t i = 0; cut_at(registers, i); i++) {
        const struct cut *cut = cut_at(registers, i);
        if (*cut->name && state_set_register(state, cut->name, &cut->lines, err) < 0)
            return -1;
    }
    return 0;
}
