/* What a provider of sandboxes fills in. backend.h and sandboxes.h say what each entry must do, and
 * tests/e2e/test_providers.py holds both providers to it. */
#pragma once

#include "sandbox/sandboxes.h"

struct provider {
    const char *name; /* as in SANDBOX_PROVIDER */
    int (*start)(const struct sandboxes_config *config, struct sandboxes **out, struct error *err);
    void (*stop)(struct sandboxes *all);

    int (*open)(struct sandboxes *all, const char *id, const struct caller *caller,
                struct sandbox **out, struct error *err);
    int (*kill)(struct sandboxes *all, const char *id, struct error *err);
    int (*describe)(struct sandboxes *all, const char *id, struct sandbox_info *info,
                    struct error *err);
    int (*list_paused)(struct sandboxes *all, const char *deployment, struct buf *cursor,
                       struct buf *out, struct error *err);
    /* NULL if it can run whatever can be asked. */
    int (*check_run)(const struct run_request *request, struct error *err);
    int (*run_once)(struct sandboxes *all, const struct run_request *request,
                    const struct caller *caller, json_t **reply, struct error *err);

    bool (*is_lost)(struct sandbox *sandbox);
    /* NULL if a resume has nothing to tell. */
    void (*take_notices)(struct sandbox *sandbox, json_t *notices);
    code_runner *run_python;
    code_runner *run_bash;
    int (*read_file)(struct sandbox *sandbox, const char *path, const struct file_sink *sink,
                     struct error *err);
    int (*write_file)(struct sandbox *sandbox, const char *path, const struct file_source *source,
                      struct error *err);
    int (*remove_file)(struct sandbox *sandbox, const char *path, struct error *err);
    /* Both take the handle. */
    int (*suspend)(struct sandbox *sandbox, bool keep_memory, json_t *notices, struct error *err);
    void (*close)(struct sandbox *sandbox);
};

/* A provider's own two structures begin with these. */
struct sandboxes {
    const struct provider *provider;
    const struct settings *settings;
};

struct sandbox {
    const struct provider *provider;
    const char *id;
    const char *template; /* NULL unless the provider is the native one */
};

/* ERROR_CONFLICT if the caller asks for another template than `has`. */
int sandboxes_check_template(const char *has, const struct caller *caller, struct error *err);

int sandboxes_check_enabled(const struct sandboxes *all, struct error *err);

extern const struct provider native_provider;
extern const struct provider e2b_provider;
