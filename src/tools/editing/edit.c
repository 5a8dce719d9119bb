/* The tool edit_workspace: read the files, work out all of them, and only then write.
 *
 * The vault is open throughout, so a session's edits take turns. Other writers are caught by the
 * guest, which replaces only what was read here. */
#include "base/settings.h"
#include "base/util.h"
#include "sandbox/apply.h"
#include "tools/direct/model_text.h"
#include "tools/editing/plan.h"
#include "tools/editing/registers.h"
#include "tools/editing/replace.h"
#include "tools/memory.h"
#include "tools/tool.h"

#define EDIT_MAX_BYTES (64 * MIB) /* of all its files, before and again after */
#define NOTHING_CHANGED "Nothing was changed"

_Static_assert(2 * PATCH_MAX_FILES <= APPLY_MAX_STEPS, "a file that moves takes two steps");

struct edit {
    struct tool_scope *scope;
    struct vault vault;
    struct change changes[PATCH_MAX_FILES];
    size_t count;
    struct tool_result *result;
};

static void edit_free(struct edit *edit)
{
    vault_close(&edit->vault);
    for (size_t i = 0; i < edit->count; i++)
        change_free(&edit->changes[i]);
}

static int answer(struct edit *edit, bool landed, struct error *err)
{
    edit->result->is_error = !landed;
    buf_puts(&edit->result->text, landed ? "" : NOTHING_CHANGED ".\n");
    return changes_answer(edit->changes, edit->count, landed, &edit->vault,
                          (size_t)edit->scope->box->settings->max_output_bytes, &edit->result->text,
                          err);
}

static int land(struct edit *edit, struct error *err)
{
    struct apply_step steps[APPLY_MAX_STEPS];
    size_t count = 0;
    for (struct change *change = edit->changes; change < edit->changes + edit->count; change++) {
        const struct buf *before = &change->live.bytes;
        const struct buf *after = &change->result.bytes;
        if (change->remove || change->destination)
            steps[count++] = (struct apply_step){APPLY_REMOVE, change->path, before, NULL};
        else
            steps[count++] = (struct apply_step){APPLY_REPLACE, change->path, before, after};
        if (change->destination)
            steps[count++] = (struct apply_step){APPLY_CREATE, change->destination, NULL, after};

        buf_printf(&change->said, "%s %.300s%s%.300s.\n",
                   change->remove        ? "Removed"
                   : change->destination ? "Moved"
                                         : "Edited",
                   change->path, change->destination ? " to " : "",
                   change->destination ? change->destination : "");
    }
    struct sandbox *sandbox;
    if (scope_sandbox(edit->scope, &sandbox, err) < 0 ||
        sandbox_apply(sandbox, steps, count, err) < 0)
        return -1;
    for (struct change *change = edit->changes; change < edit->changes + edit->count; change++)
        if (change->remove || change->destination)
            memory_move_file(edit->scope, change->path, change->destination);
    return 0;
}

static int count_bytes(size_t *total, const struct text *text, struct error *err)
{
    if ((*total += text->bytes.length) > EDIT_MAX_BYTES)
        return error_set(err, ERROR_TOO_LARGE,
                         "the files of a patch have at most %zu MiB; split it",
                         EDIT_MAX_BYTES / MIB);
    return 0;
}

static int plan_all(struct edit *edit, struct patch *patch, struct error *err)
{
    size_t total = 0;
    for (size_t i = 0; i < patch->section_count; i++) {
        const struct section *section = &patch->sections[i];
        struct change *change = &edit->changes[edit->count++];
        *change = (struct change){.path = section->path.data,
                                  .destination = section->destination.data,
                                  .remove = section->remove};
        if (change_load(edit->scope, change->path, &change->live, err) < 0 ||
            count_bytes(&total, &change->live, err) < 0 ||
            plan_section(patch, i, &edit->vault.state, change, err) < 0)
            return -1;
    }
    return 0;
}

static int splice_all(struct edit *edit, const struct patch *patch, struct error *err)
{
    size_t total = 0;
    for (size_t i = 0; i < edit->count; i++) {
        struct change *change = &edit->changes[i];
        cleanup_buf struct buf splices = {0};
        if (splice_apply(patch, i, &change->live, &change->result, &splices, err) < 0 ||
            count_bytes(&total, &change->result, err) < 0)
            return error_wrap(err, "%.300s", change->path);
        if (!change->remove && !change->destination && text_equal(&change->live, &change->result))
            return error_set(
                err, ERROR_INVALID,
                "the section of %.300s leaves it as it is; read the file to see whether "
                "it has your edit already\n%.400s",
                change->path, buf_text(&change->said));
        change_follow(change, BUF_ITEMS(&splices, struct splice),
                      BUF_COUNT(&splices, struct splice), true);
    }
    return 0;
}

static int land_patch(struct edit *edit, const struct registers *registers, struct error *err)
{
    /* Saved first without the registers that are about to be set, so that if the next save fails,
     * no later paste gets their old text. It also shows that the state can be written. */
    struct state *state = &edit->vault.state;
    registers_withhold(registers, state, true);
    state->changed = true;
    if (!vault_save(&edit->vault))
        return error_set(err, ERROR_CONFLICT,
                         VAULT_UNWRITABLE "; use old and new, or read the file again later");
    if (land(edit, err) == 0)
        return registers_publish(registers, state, err);
    if (err->kind != ERROR_LOST && err->kind != ERROR_TIMEOUT) {
        registers_withhold(registers, state, false);
        vault_save(&edit->vault);
    }
    return -1;
}

static int edit_by_patch(struct edit *edit, struct span source, struct error *err)
{
    cleanup_patch struct patch patch = {0};
    cleanup_registers struct registers registers = {0};
    struct vault *vault = &edit->vault;
    if (patch_parse(source, &patch, err) < 0 || vault_open(vault, edit->scope, err) < 0 ||
        plan_all(edit, &patch, err) < 0)
        return -1;
    for (size_t i = 0; i < edit->count; i++)
        if (edit->changes[i].refused)
            return answer(edit, false, err);
    if (registers_resolve(&registers, &patch, edit->changes, &vault->state, vault->max_bytes, err) <
            0 ||
        splice_all(edit, &patch, err) < 0 || land_patch(edit, &registers, err) < 0)
        return -1;
    return answer(edit, true, err);
}

static int edit_by_string(struct edit *edit, const char *given, struct span old, struct span new,
                          struct error *err)
{
    cleanup_buf struct buf path = {0};
    cleanup_buf struct buf near = {0};
    struct change *change = &edit->changes[edit->count++];
    struct splice splice;
    if (model_path_clean(given, &path, err) < 0 || vault_open(&edit->vault, edit->scope, err) < 0 ||
        change_load(edit->scope, path.data, &change->live, err) < 0)
        return -1;
    change->path = path.data;
    if (replace_once(&change->live, old, new, &change->result, &splice, &near, err) < 0) {
        if (!near.length)
            return error_wrap(err, "%.300s", path.data);
        change->refused = true;
        buf_printf(&change->said, "%.300s: %s.\n", path.data, err->message);
        for (size_t i = 0; i < BUF_COUNT(&near, struct line_range); i++)
            change_show_around(change, BUF_ITEMS(&near, struct line_range)[i]);
        return answer(edit, false, err);
    }

    const struct item *item =
        state_find(&edit->vault.state, ITEM_VERSION, path.data, change->live.tag);
    if (item && item_holds(item, &change->live.bytes))
        lines_unite(&change->known, &item->shown);
    change_follow(change, &splice, 1, false);
    return land(edit, err) < 0 ? -1 : answer(edit, true, err);
}

static int edit_either_way(struct edit *edit, const json_t *arguments, struct error *err)
{
    json_t *patch = NULL;
    json_t *old = NULL;
    json_t *new = NULL;
    const char *path = "";
    if (json_field(arguments, "patch", JSON_STRING, &patch, err) < 0 ||
        json_field(arguments, "old", JSON_STRING, &old, err) < 0 ||
        json_field(arguments, "new", JSON_STRING, &new, err) < 0 ||
        json_field_string(arguments, "path", &path, err) < 0)
        return -1;
    /* Some models fill in every argument, with "" for those that they do not mean. */
    if (json_string_length(patch) && !*path && !json_string_length(old) && !json_string_length(new))
        return edit_by_patch(edit, span_of_string(patch), err);
    if (!json_string_length(patch) && *path && old && new)
        return edit_by_string(edit, path, span_of_string(old), span_of_string(new), err);
    return error_set(
        err, ERROR_INVALID,
        "give either \"patch\" alone, whose headers name the files, or all of \"path\", "
        "\"old\" and \"new\"");
}

int tool_edit_workspace(struct tool_scope *scope, json_t *arguments, struct tool_result *result,
                        struct error *err)
{
    __attribute__((cleanup(edit_free))) struct edit edit = {.scope = scope, .result = result};
    if (edit_either_way(&edit, arguments, err) == 0)
        return 0;
    bool certain = err->kind == ERROR_INVALID || err->kind == ERROR_NOT_FOUND ||
                   err->kind == ERROR_TOO_LARGE || err->kind == ERROR_CONFLICT;
    return certain ? error_wrap(err, NOTHING_CHANGED) : -1;
}
