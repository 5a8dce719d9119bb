/* A replica's traits: what it announces of itself, so that one that starts can tell whether the two
 * are safe side by side. */
#include <fcntl.h>
#include <openssl/ssl.h>
#include <string.h>
#include <sys/stat.h>

#include "auth/key.h"
#include "base/clock.h"
#include "base/hex.h"
#include "base/util.h"
#include "http/listen.h"
#include "http/url.h"
#include "replica/state.h"

#define PROBE_MS 1000

const char *address_of(const char *url)
{
    const char *authority = url_authority(url);
    return authority ? authority : url;
}

static int choose_url(const struct replica_config *config, struct buf *url, struct error *err)
{
    const char *given = config->settings->replica_url;
    const char *scheme = config->certificate ? "https://" : "http://";
    if (!config->url || !*given) {
        buf_puts(url, config->url ? config->url : "");
        return buf_check(url, err);
    }
    const char *address = address_of(given);
    const char *colon = strrchr(address, ':');
    size_t length = strcspn(address, "/@?# ");
    if (strncmp(given, scheme, strlen(scheme)) != 0 || !colon || colon == address || !colon[1] ||
        colon + 1 + strspn(colon + 1, "0123456789") != address + length ||
        colon + 1 == address + length || (address[length] && strcmp(address + length, "/") != 0) ||
        strlen(given) >= REPLICA_URL_SIZE)
        return error_set(
            err, ERROR_INVALID,
            "SANDBOX_REPLICA_URL must be %sHOST:PORT, where the other replicas reach this very one",
            scheme);
    buf_printf(url, "%s%.*s", scheme, (int)length, address);
    return buf_check(url, err);
}

/* Two processes with the same one mean the same thing by a loopback address. */
static json_t *name_network(void)
{
    char boot[64] = "";
    struct stat space = {0};
    cleanup_close int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, boot, sizeof boot - 1) < 0 || stat("/proc/self/ns/net", &space) < 0)
        gethostname(boot, sizeof boot - 1);
    return json_sprintf("%.*s %ju", (int)strcspn(boot, "\n"), boot, (uintmax_t)space.st_ino);
}

static json_t *digest_of(const char *secret)
{
    struct key_digest digest = key_digest(secret);
    char hex[2 * sizeof digest.bytes + 1];
    hex_encode(hex, sizeof hex, digest.bytes);
    return json_string(hex);
}

/* Or "" if it can have company. */
static const char *why_alone(const struct replica_config *config)
{
    const struct settings *settings = config->settings;
    bool has_pool = strcmp(settings->provider, "e2b") != 0;
    if (!config->url)
        return "is a command's own service (set SANDBOX_URL for the command)";
    if (strcmp(settings->workspace_backend, "file") == 0)
        return "keeps its blobs to itself (set SANDBOX_WORKSPACE_BACKEND to object_store or redis)";
    if (has_pool && strcmp(settings->lease_backend, "redis") != 0)
        return "keeps its pool to itself (set SANDBOX_LEASE_BACKEND=redis)";
    if (has_pool && !*settings->controller_url)
        return "keeps its workers to itself (set SANDBOX_CONTROLLER_URL)";
    return "";
}

int traits_make(const struct replica_config *config, struct buf *url, json_t **out,
                struct error *err)
{
    const struct settings *settings = config->settings;
    char fingerprint[FINGERPRINT_SIZE];
    certificate_fingerprint(
        config->certificate ? SSL_CTX_get0_certificate(config->certificate) : NULL, fingerprint);
    if (choose_url(config, url, err) < 0)
        return -1;
    *out = json_pack("{s:s, s:s, s:o, s:s, s:{s:o, s:o, s:o, s:o}}", "alone", why_alone(config),
                     "fingerprint", fingerprint, "network", name_network(), "listens",
                     config->url ? config->url : "", "same", "SANDBOX_API_KEY",
                     digest_of(config->admin_key), "SANDBOX_DEPLOYMENT_ID",
                     digest_of(settings->deployment_id), "SANDBOX_WORKSPACE_BACKEND",
                     digest_of(settings->workspace_backend), "SANDBOX_CONTROLLER_TOKEN",
                     digest_of(settings->controller_token));
    return *out ? 0 : error_no_memory(err);
}

static bool agree(const json_t *ours, const json_t *theirs, const char *name)
{
    return json_equal(json_object_get(ours, name), json_object_get(theirs, name));
}

int traits_check(const json_t *ours, const char *our_url, const json_t *theirs,
                 const char *their_url, struct error *err)
{
    if (*json_get_text(ours, "alone"))
        return error_set(err, ERROR_INVALID, "this one %s", json_get_text(ours, "alone"));
    if (*json_get_text(theirs, "alone"))
        return error_set(err, ERROR_INVALID, "that one %s", json_get_text(theirs, "alone"));
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(ours, "same"), name, value) {
        const json_t *other = json_object_get(json_object_get(theirs, "same"), name);
        if (other && !json_equal(value, other))
            return error_set(err, ERROR_INVALID, "%s must be set to the same on both", name);
    }
    if (strcmp(our_url, their_url) == 0 ||
        (!agree(ours, theirs, "network") &&
         (url_is_loopback(our_url) || url_is_loopback(their_url))))
        return error_set(err, ERROR_INVALID,
                         "with this one at %s, they cannot reach each other; give each its own "
                         "SANDBOX_REPLICA_URL",
                         our_url);
    return 0;
}

bool traits_show_ended(const json_t *ours, const json_t *theirs, const char *their_url)
{
    if (!*their_url || !agree(ours, theirs, "network"))
        return false;
    if (agree(ours, theirs, "listens"))
        return true; /* Its port is ours now. */
    struct error why;
    cleanup_close int socket =
        http_connect_to(address_of(their_url), clock_now_ms() + PROBE_MS, &why);
    return socket < 0 && why.kind == ERROR_GONE;
}
