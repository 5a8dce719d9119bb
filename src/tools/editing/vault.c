/* Loading and storing the editing state. */
#include "tools/editing/vault.h"

#include <string.h>

#include "base/log.h"
#include "base/settings.h"
#include "base/util.h"
#include "tools/tool.h"

/* Above the setting's maximum, so that lowering the setting trims a state and does not lose it. */
#define STORED_MAX_BYTES (1100 * MIB)

int vault_open(struct vault *vault, struct tool_scope *scope, struct error *err)
{
    struct sandbox *sandbox;
    if (scope_sandbox(scope, &sandbox, err) < 0)
        return -1;
    struct blobs *blobs = scope->box->blobs;
    struct state *state = &vault->state;
    vault->scope = scope;
    vault->max_bytes = (size_t)scope->box->settings->hashline_state_max_bytes;
    vault->lock.key = blobs_key_of_session(visit_session_id(scope_visit(scope)));
    blobs_lock(blobs, &vault->lock);

    struct error why;
    if (blobs_get(blobs, vault->lock.key.text, STORED_MAX_BYTES, &state->stored, &why) < 0 ||
        state_decode(state, &why) < 0) {
        /* Taken for empty, it would be overwritten once the store is back. */
        if (why.kind == ERROR_UNAVAILABLE)
            return error_set(err, why.kind, "load the editing state: %s", why.message);
        if (why.kind != ERROR_NOT_FOUND)
            log_warn("the editing state of the session %s is lost: %s", scope->session,
                     why.message);
        state_free(state);
    }
    return 0;
}

void vault_close(struct vault *vault)
{
    if (vault->scope)
        blobs_unlock(vault->scope->box->blobs, &vault->lock);
    state_free(&vault->state);
}

static bool session_is_gone(const struct tool_scope *scope)
{
    struct session_record record;
    struct error why;
    if (records_session_get(scope->box->records, scope->caller.owner, scope->session, &record,
                            &why) < 0)
        return why.kind == ERROR_NOT_FOUND;
    return strcmp(record.id, visit_session_id(scope_visit(scope))) != 0;
}

static int store(struct vault *vault, struct error *err)
{
    struct blobs *blobs = vault->scope->box->blobs;
    const char *key = vault->lock.key.text;
    cleanup_buf struct buf bytes = {0};
    cleanup_buf struct buf keys = {0};
    state_encode(&vault->state, &bytes);
    buf_append(&keys, key, strlen(key) + 1);
    if (buf_check(&bytes, err) < 0 || blobs_put(blobs, key, bytes.data, bytes.length, err) < 0)
        return -1;
    /* Asked after the write: a later delete puts the blob in the trash, but an earlier one's trash
     * may have been emptied already. */
    if (session_is_gone(vault->scope) && blobs_delete(blobs, key, err) < 0)
        return -1;
    /* Or a power cut could bring back a register's old text. */
    return blobs_sync(blobs, &keys, err);
}

bool vault_save(struct vault *vault)
{
    struct error why;
    state_trim(&vault->state, vault->max_bytes);
    if (vault->state.changed && store(vault, &why) < 0) {
        log_warn("save the editing state of the session %s: %s", vault->scope->session,
                 why.message);
        return false;
    }
    vault->state.changed = false;
    return true;
}
