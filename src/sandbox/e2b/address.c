/* The provider's settings, and where its requests go. */
#include <string.h>

#include "base/log.h"
#include "base/util.h"
#include "http/url.h"
#include "sandbox/e2b/remote.h"

#define HTTP "http://"
#define HTTPS "https://"
#define API_HOST HTTPS "api."

static bool is_visible_ascii(const char *text)
{
    while (*text > ' ' && *text < '\x7f')
        text++;
    return !*text;
}

bool remote_is_secret(const char *text)
{
    return strlen(text) < REMOTE_SECRET_SIZE && is_visible_ascii(text);
}

static int read_url(const char *name, const char *text, struct buf *out, struct error *err)
{
    bool secure = starts_with(text, HTTPS);
    const char *host = secure                    ? text + strlen(HTTPS)
                       : starts_with(text, HTTP) ? text + strlen(HTTP)
                                                 : "";
    /* The value is not quoted, since it may hold a password. */
    if (!strcspn(host, ":/") || strpbrk(host, "@?#") || !is_visible_ascii(host))
        return error_set(err, ERROR_INVALID,
                         "%s must be an http:// or https:// address with no user or query, such "
                         "as https://api.e2b.app",
                         name);
    if (!secure && !url_is_loopback(text))
        log_warn("%s is plain HTTP, so credentials and code travel unencrypted", name);

    size_t length = strlen(text);
    while (text[length - 1] == '/')
        length--;
    buf_append(out, text, length);
    return buf_check(out, err);
}

static int check_settings(const struct settings *settings, struct error *err)
{
    const char *missing = !*settings->provider_url        ? "SANDBOX_PROVIDER_URL"
                          : !*settings->provider_api_key  ? "SANDBOX_PROVIDER_API_KEY"
                          : !*settings->provider_template ? "SANDBOX_PROVIDER_TEMPLATE"
                          : !*settings->deployment_id     ? "SANDBOX_DEPLOYMENT_ID"
                                                          : NULL;
    if (missing)
        return error_set(err, ERROR_INVALID, "SANDBOX_PROVIDER=e2b needs %s", missing);
    if (!remote_is_secret(settings->provider_api_key))
        return error_set(err, ERROR_INVALID,
                         "SANDBOX_PROVIDER_API_KEY must be at most %d characters of ASCII, with no "
                         "space or line break",
                         REMOTE_SECRET_SIZE - 1);
    if (!settings->workspace_persist)
        return error_set(err, ERROR_INVALID,
                         "the e2b provider stores a sandbox when it pauses it, so "
                         "SANDBOX_WORKSPACE_PERSIST cannot be false; see SANDBOX_SESSION_PERSIST");
    if (settings->session_reap_enabled && strcmp(settings->deployment_id, "default") == 0)
        log_warn("set SANDBOX_DEPLOYMENT_ID, or the reaper will remove the sandboxes of any other "
                 "service that has the same account and has not set it");
    return 0;
}

int remote_configure(struct remote *remote, struct error *err)
{
    const struct settings *settings = remote->base.settings;
    if (check_settings(settings, err) < 0 ||
        read_url("SANDBOX_PROVIDER_URL", settings->provider_url, &remote->control_url, err) < 0)
        return -1;
    if (*settings->provider_sandbox_url)
        return read_url("SANDBOX_PROVIDER_SANDBOX_URL", settings->provider_sandbox_url,
                        &remote->sandbox_url, err);

    /* A control plane at api.DOMAIN has its sandboxes under DOMAIN. Any other serves them itself.
     */
    const char *url = remote->control_url.data;
    bool has_domain = starts_with(url, API_HOST) && !strchr(url + strlen(API_HOST), '/');
    struct buf *out = has_domain ? &remote->domain : &remote->sandbox_url;
    buf_puts(out, url + (has_domain ? strlen(API_HOST) : 0));
    return buf_check(out, err);
}

void remote_sandbox_url(const struct remote_sandbox *sandbox, int port, struct buf *out)
{
    const struct remote *remote = sandbox->remote;
    if (remote->sandbox_url.length)
        buf_puts(out, remote->sandbox_url.data);
    else
        buf_printf(out, HTTPS "%d-%s.%s", port, sandbox->id,
                   *sandbox->domain ? sandbox->domain : remote->domain.data);
}
