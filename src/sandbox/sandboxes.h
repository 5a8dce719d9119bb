/* The provider that the settings name: starting and stopping it, and what the API asks of it beside
 * backend.h. Sessions have no use for any of this. */
#pragma once

#include "sandbox/backend.h"
#include "store/blobs.h"
#include "store/records.h"

struct pool;

struct sandboxes_config {
    const struct settings *settings;
    struct pool *pool;       /* NULL unless the provider is the native one */
    struct records *records; /* these two are NULL in a service that keeps nothing */
    struct blobs *blobs;
};

/* Returns 1 if sandboxes are this host's jails, which need a controller and a pool, and 0 if they
 * are elsewhere. Refuses a provider that it does not know. */
int sandboxes_are_native(const struct settings *settings, struct error *err);

/* Borrows all. Close it when every sandbox is suspended or closed. */
int sandboxes_open(const struct sandboxes_config *config, struct sandboxes **out,
                   struct error *err);
/* Accepts NULL. */
void sandboxes_close(struct sandboxes *all);

/* Refuses `what`, such as "a fork", unless the provider is the native one. */
int sandboxes_need_native(const struct sandboxes *all, const char *what, struct error *err);

/* Refuses a request that the provider cannot honour, before a sandbox is opened for it. */
int sandboxes_check_run(const struct sandboxes *all, const struct run_request *request,
                        struct error *err);

/* A fresh sandbox for one call. The caller owns *reply. */
int sandbox_run_once(struct sandboxes *all, const struct run_request *request,
                     const struct caller *caller, json_t **reply, struct error *err);

void sandboxes_egress_metrics(struct sandboxes *all, struct buf *out);

int sandbox_remove_file(struct sandbox *sandbox, const char *path, struct error *err);
