/* A session's editing state in the blobs. One call of a session has it open at a time. */
#pragma once

#include "store/blobs.h"
#include "tools/editing/state.h"
#include "tools/scope.h"

#define VAULT_UNWRITABLE "the service cannot store this session's tags now"

/* Zero-initialise it. */
struct vault {
    struct state state;
    size_t max_bytes;

    /* Private. */
    struct tool_scope *scope;
    struct blob_lock lock;
};

/* Takes the sandbox, and waits for the session's other calls to close it. A state that is missing,
 * unreadable or damaged opens empty, so that no tag and no register is known. */
int vault_open(struct vault *vault, struct tool_scope *scope, struct error *err);
void vault_close(struct vault *vault);
#define cleanup_vault __attribute__((cleanup(vault_close)))

/* Trims the state, and stores it durably if it has changed. No tag may be issued unless this
 * returns true and the state still has it. A failure is logged. */
bool vault_save(struct vault *vault);
