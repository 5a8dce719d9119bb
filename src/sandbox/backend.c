/* Choosing a provider, and passing each call on to it. */
#include <string.h>

#include "base/log.h"
#include "base/util.h"
#include "egress/egress.h"
#include "sandbox/provider.h"

#define PROVIDER_DOCUMENT "provider"

static const struct provider *find_provider(const struct settings *settings, struct error *err)
{
    static const struct provider *const providers[] = {&native_provider, &e2b_provider};
    if (!*settings->provider)
        return &native_provider;
    for (size_t i = 0; i < ARRAY_SIZE(providers); i++)
        if (strcmp(settings->provider, providers[i]->name) == 0)
            return providers[i];
    error_format(err, ERROR_INVALID, "SANDBOX_PROVIDER is \"%.64s\", but must be berth or e2b",
                 settings->provider);
    return NULL;
}

int sandboxes_are_native(const struct settings *settings, struct error *err)
{
    const struct provider *provider = find_provider(settings, err);
    return provider ? provider == &native_provider : -1;
}

/* One provider would take the sandboxes of the other's sessions for gone, and replace them. */
static int claim_records(struct records *records, const struct provider *provider,
                         struct error *err)
{
    cleanup_buf struct buf saved = {0};
    cleanup_buf struct buf sessions = {0};
    if (records_document_get(records, PROVIDER_DOCUMENT, &saved, err) < 0)
        return -1;
    const char *last = saved.length ? saved.data : native_provider.name;
    if (strcmp(last, provider->name) == 0)
        return 0;
    if (records_session_list_idle(records, INT64_MAX, 1, &sessions, err) < 0)
        return -1;
    if (sessions.length)
        return error_set(
            err, ERROR_INVALID,
            "the state folder has sessions of SANDBOX_PROVIDER=%s; delete them first, or "
            "use another SANDBOX_STATE_DIR",
            last);
    return records_document_put(records, PROVIDER_DOCUMENT, provider->name, err);
}

int sandboxes_open(const struct sandboxes_config *config, struct sandboxes **out, struct error *err)
{
    const struct provider *provider = find_provider(config->settings, err);
    if (!provider || (config->records && claim_records(config->records, provider, err) < 0))
        return -1;
    if (provider == &native_provider && *config->settings->provider_url)
        log_warn("SANDBOX_PROVIDER_URL is set, but SANDBOX_PROVIDER is not e2b, so code runs here");
    if (provider != &native_provider && egress_is_on(config->settings))
        return error_set(err, ERROR_INVALID,
                         "the %s provider (SANDBOX_PROVIDER) does not offer egress; unset "
                         "SANDBOX_ALLOW and SANDBOX_ALLOW_INTERNET",
                         provider->name);
    return provider->start(config, out, err);
}

void sandboxes_close(struct sandboxes *all)
{
    if (all)
        all->provider->stop(all);
}

int sandboxes_need_native(const struct sandboxes *all, const char *what, struct error *err)
{
    return all->provider == &native_provider
               ? 0
               : error_set(err, ERROR_INVALID,
                           "the %s provider (SANDBOX_PROVIDER) does not offer %s",
                           all->provider->name, what);
}

int sandboxes_check_run(const struct sandboxes *all, const struct run_request *request,
                        struct error *err)
{
    return all->provider->check_run ? all->provider->check_run(request, err) : 0;
}

int sandboxes_check_enabled(const struct sandboxes *all, struct error *err)
{
    return all->settings->enabled ? 0
                                  : error_set(err, ERROR_UNAVAILABLE,
                                              "running code is switched off (SANDBOX_ENABLED)");
}

int sandbox_run_once(struct sandboxes *all, const struct run_request *request,
                     const struct caller *caller, json_t **reply, struct error *err)
{
    return sandboxes_check_enabled(all, err) < 0
               ? -1
               : all->provider->run_once(all, request, caller, reply, err);
}

int sandboxes_check_template(const char *has, const struct caller *caller, struct error *err)
{
    if (!caller->template || strcmp(caller->template, has) == 0)
        return 0;
    return error_set(
        err, ERROR_CONFLICT,
        "the session runs on the template %s, not %s; use another session, or delete this one", has,
        caller->template);
}

int backend_check_template(const struct sandbox *sandbox, const struct caller *caller,
                           struct error *err)
{
    return sandbox->template ? sandboxes_check_template(sandbox->template, caller, err) : 0;
}

int backend_open(struct sandboxes *all, const char *id, const struct caller *caller,
                 struct sandbox **out, struct error *err)
{
    return sandboxes_check_enabled(all, err) < 0 ? -1
                                                 : all->provider->open(all, id, caller, out, err);
}

int backend_kill(struct sandboxes *all, const char *id, struct error *err)
{
    return all->provider->kill(all, id, err);
}

int backend_describe(struct sandboxes *all, const char *id, struct sandbox_info *info,
                     struct error *err)
{
    return all->provider->describe(all, id, info, err);
}

int backend_list_paused(struct sandboxes *all, const char *deployment, struct buf *cursor,
                        struct buf *out, struct error *err)
{
    return all->provider->list_paused(all, deployment, cursor, out, err);
}

const char *backend_id(const struct sandbox *sandbox)
{
    return sandbox->id;
}

bool backend_is_lost(struct sandbox *sandbox)
{
    return sandbox->provider->is_lost(sandbox);
}

void backend_take_notices(struct sandbox *sandbox, json_t *notices)
{
    if (sandbox->provider->take_notices)
        sandbox->provider->take_notices(sandbox, notices);
}

int backend_run_python(struct sandbox *sandbox, const struct run_request *request,
                       const struct caller *caller, json_t **reply, struct error *err)
{
    return sandbox->provider->run_python(sandbox, request, caller, reply, err);
}

int backend_run_bash(struct sandbox *sandbox, const struct run_request *request,
                     const struct caller *caller, json_t **reply, struct error *err)
{
    return sandbox->provider->run_bash(sandbox, request, caller, reply, err);
}

int backend_read_file(struct sandbox *sandbox, const char *path, const struct file_sink *sink,
                      struct error *err)
{
    return sandbox->provider->read_file(sandbox, path, sink, err);
}

int backend_write_file(struct sandbox *sandbox, const char *path, const struct file_source *source,
                       struct error *err)
{
    return sandbox->provider->write_file(sandbox, path, source, err);
}

static int keep_listing(void *out, json_t *listing, struct error *err)
{
    (void)err;
    *(json_t **)out = json_incref(listing);
    return 0;
}

int backend_list_files(struct sandbox *sandbox, const char *path, json_t **listing,
                       struct error *err)
{
    return backend_read_file(sandbox, path,
                             &(struct file_sink){.list = keep_listing, .context = listing}, err);
}

int sandbox_remove_file(struct sandbox *sandbox, const char *path, struct error *err)
{
    if (strcmp(path, ".") == 0)
        return error_set(err, ERROR_INVALID,
                         "name a file or a folder; the home folder itself stays");
    return sandbox->provider->remove_file(sandbox, path, err);
}

int backend_suspend(struct sandbox **pointer, bool keep_memory, json_t *notices, struct error *err)
{
    struct sandbox *sandbox = TAKE(*pointer);
    return sandbox->provider->suspend(sandbox, keep_memory, notices, err);
}

void backend_close(struct sandbox **pointer)
{
    struct sandbox *sandbox = TAKE(*pointer);
    if (sandbox)
        sandbox->provider->close(sandbox);
}
