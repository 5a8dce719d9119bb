/* Reading what a client asks of a sandbox. What we cannot honour is refused. */
#include <inttypes.h>
#include <string.h>

#include "base/list.h"
#include "base/util.h"
#include "base/variables.h"
#include "egress/egress.h"
#include "server/e2b/control/control.h"
#include "template/template.h"

#define BUILT_IN_TEMPLATES "base,code-interpreter-v1"
#define METADATA_MAX_BYTES (64 * KIB)
#define VARIABLE_MAX_BYTES (128 * KIB) /* what execve takes, as NAME=VALUE and a NUL */
#define RULES_MAX_BYTES (64 * KIB)
#define HOST_MAX_BYTES 255

int template_resolve(const struct e2b *e2b, const char *name, const char **template,
                     struct error *err)
{
    cleanup_json json_t *found = NULL;
    *template = NULL;
    if (template_check_name(name, err) == 0) {
        if (pool_describe_templates(e2b->api->pool, name, &found, err) == 0) {
            *template = strcmp(name, TEMPLATE_DEFAULT) == 0 ? NULL : name;
            return 1;
        }
        if (err->kind != ERROR_NOT_FOUND)
            return -1;
    }
    return list_has(BUILT_IN_TEMPLATES, name) ||
           list_has(e2b->settings->e2b_template_aliases, name);
}

int template_refuse(const struct settings *settings, const char *name, struct error *err)
{
    const char *aliases = settings->e2b_template_aliases;
    return error_set(
        err, ERROR_NOT_FOUND,
        "there is no template or snapshot \"%.200s\"; the default template is called %s%s%.500s, "
        "SANDBOX_E2B_TEMPLATE_ALIASES adds names, and `berth template ls` lists the others",
        name, BUILT_IN_TEMPLATES, *aliases ? "," : "", aliases);
}

void snapshot_qualify(const char *name, struct buf *out)
{
    buf_printf(out, "%s%s", name, strchr(name, ':') ? "" : ":default");
}

int order_read_timeout(const struct settings *settings, const json_t *body, int64_t *seconds,
                       struct error *err)
{
    int64_t most = settings->e2b_timeout_max_seconds;
    *seconds = MIN(*seconds, most);
    if (json_field_integer(body, "timeout", 0, most, seconds, err) < 0)
        return error_set(err, ERROR_INVALID,
                         "\"timeout\" must be a whole number of seconds from 0 to %" PRId64
                         " (SANDBOX_E2B_TIMEOUT_MAX_SECONDS)",
                         most);
    return 0;
}

static bool says_something(const json_t *value)
{
    if (json_is_array(value))
        return json_array_size(value) > 0;
    return json_is_object(value) ? json_object_size(value) > 0 : value && !json_is_null(value);
}

static int refuse_if_set(const json_t *object, const char *name, const char *why, struct error *err)
{
    return says_something(json_object_get(object, name))
               ? error_set(err, ERROR_INVALID, "\"%s\" cannot be honoured: %s", name, why)
               : 0;
}

/* A switch that is off asks for nothing, unless it withholds a permission. */
static bool asks_something(const char *name, const json_t *value)
{
    return json_is_false(value) ? starts_with(name, "allow") : says_something(value);
}

/* A newer SDK's option may be a restriction, which must not pass for granted. */
static int refuse_unknown(json_t *object, const char *known, struct error *err)
{
    const char *name;
    json_t *value;
    json_object_foreach (object, name, value)
        if (!list_has(known, name) && asks_something(name, value))
            return error_set(err, ERROR_INVALID, "Berth does not know the option \"%.100s\" here",
                             name);
    return 0;
}

int order_read_body(struct http_call *call, const char *known, json_t **body, struct error *err)
{
    return http_body_json(call, body, err) < 0 ? -1 : refuse_unknown(*body, known, err);
}

static int check_size(const json_t *value, const char *name, size_t limit, struct error *err)
{
    if (value && json_dumpb(value, NULL, 0, JSON_COMPACT) > limit)
        return error_set(err, ERROR_INVALID, "\"%s\" is larger than %zu bytes", name, limit);
    return 0;
}

static int read_map(const json_t *body, const char *name, size_t limit, json_t **out,
                    struct error *err)
{
    json_t *map = NULL;
    if (json_field(body, name, JSON_OBJECT, &map, err) < 0 || check_size(map, name, limit, err) < 0)
        return -1;
    *out = map ? json_incref(map) : json_object();
    return 0;
}

static int read_maps(const json_t *body, json_t *terms, struct error *err)
{
    cleanup_json json_t *metadata = NULL;
    cleanup_json json_t *env = NULL;
    if (read_map(body, "metadata", METADATA_MAX_BYTES, &metadata, err) < 0 ||
        read_map(body, "envVars", RENTAL_ENV_MAX_BYTES, &env, err) < 0 ||
        variables_check(env, "envVars", err) < 0)
        return -1;
    const char *name;
    json_t *value;
    json_object_foreach (metadata, name, value)
        if (!json_c_string(value))
            return error_set(err, ERROR_INVALID,
                             "metadata[\"%.100s\"] must be a string with no NUL", name);
    json_object_foreach (env, name, value)
        if (strlen(name) + json_string_length(value) + 2 > VARIABLE_MAX_BYTES)
            return error_set(err, ERROR_INVALID,
                             "\"%.100s\" in envVars would keep every command from starting: Linux "
                             "takes 128 KiB in one variable; put it in a file",
                             name);
    json_t *maps = json_pack("{s:O, s:O}", "metadata", metadata, "env", env);
    return json_object_update_new(terms, maps) < 0 ? error_no_memory(err) : 0;
}

static int read_lifecycle(const struct settings *settings, const json_t *body, json_t *terms,
                          struct error *err)
{
    bool pause = false;
    bool memory = true;
    bool resume = false;
    json_t *auto_resume = NULL;
    if (json_field_bool(body, "autoPause", &pause, err) < 0 ||
        json_field_bool(body, "autoPauseMemory", &memory, err) < 0 ||
        json_field(body, "autoResume", JSON_OBJECT, &auto_resume, err) < 0 ||
        refuse_unknown(auto_resume, "enabled", err) < 0 ||
        json_field_bool(auto_resume, "enabled", &resume, err) < 0)
        return -1;
    if (!pause && (resume || !memory))
        return error_set(err, ERROR_INVALID, "autoResume and autoPauseMemory need autoPause");
    if (resume && !memory)
        return error_set(err, ERROR_INVALID, "autoResume cannot go with autoPauseMemory false");
    if (pause && !settings->workspace_persist)
        return error_set(err, ERROR_INVALID,
                         "autoPause cannot be honoured: this service stores nothing "
                         "(SANDBOX_WORKSPACE_PERSIST)");
    json_t *lifecycle = json_pack("{s:b, s:b, s:b}", "auto_pause", pause, "pause_memory", memory,
                                  "auto_resume", resume);
    return json_object_update_new(terms, lifecycle) < 0 ? error_no_memory(err) : 0;
}

static int read_hosts(const json_t *network, const char *name, json_t **out, struct error *err)
{
    if (json_field(network, name, JSON_ARRAY, out, err) < 0)
        return -1;
    return check_size(*out, name, RULES_MAX_BYTES, err);
}

int order_read_egress(const struct settings *settings, const json_t *body, json_t *network,
                      json_t *terms, struct error *err)
{
    bool internet = true;
    json_t *allowed = NULL;
    json_t *denied = NULL;
    if (refuse_if_set(network, "rules", "Berth's proxy does not rewrite requests", err) < 0 ||
        refuse_if_set(network, "egressProxy", "Berth does not go through another proxy", err) < 0 ||
        json_field_bool(body, "allow_internet_access", &internet, err) < 0 ||
        read_hosts(network, "allowOut", &allowed, err) < 0 ||
        read_hosts(network, "denyOut", &denied, err) < 0)
        return -1;
    json_t *given = json_pack("{s:b, s:{s:O*, s:O*}}", "internet", internet, "network", "allowOut",
                              allowed, "denyOut", denied);
    cleanup_json json_t *egress =
        json_object_update_new(terms, given) < 0 ? NULL : rental_egress(terms);
    if (!egress)
        return error_no_memory(err);
    if (egress_check_terms(settings, egress, err) < 0)
        return -1;
    /* It would look like a restriction, and be none. */
    if (json_array_size(allowed) && !json_array_size(json_object_get(egress, "deny")))
        return error_set(err, ERROR_INVALID,
                         "\"allowOut\" only makes exceptions to \"denyOut\"; to allow nothing "
                         "else, put 0.0.0.0/0 (ALL_TRAFFIC) there");
    return 0;
}

static int read_ports(const struct settings *settings, json_t *network, json_t *terms,
                      struct error *err)
{
    bool public = settings->e2b_public_ports;
    const char *mask = NULL;
    if (refuse_unknown(network,
                       "allowOut,denyOut,rules,egressProxy,allowPublicTraffic,maskRequestHost,"
                       "httpsPorts",
                       err) < 0 ||
        refuse_if_set(network, "httpsPorts", "a sandbox's servers are reached by plain HTTP", err) <
            0 ||
        json_field_bool(network, "allowPublicTraffic", &public, err) < 0 ||
        json_field_string(network, "maskRequestHost", &mask, err) < 0)
        return -1;
    for (size_t i = 0; mask && mask[i]; i++)
        if (i == HOST_MAX_BYTES || mask[i] <= ' ' || mask[i] > '~')
            return error_set(err, ERROR_INVALID, "\"maskRequestHost\" must be a host name");
    json_t *ports =
        json_pack("{s:b, s:s*}", "public", public, "mask_host", mask && *mask ? mask : NULL);
    return json_object_update_new(terms, ports) < 0 ? error_no_memory(err) : 0;
}

int order_read(const struct settings *settings, json_t *body, json_t *terms, int64_t *seconds,
               struct error *err)
{
    /* "mcp" asks nothing of us: the SDK goes on to run a command, and reports if that is missing.
     * "secure": false only permits what it does not need, since the SDK sends any token it is
     * given. */
    const char *template = "base";
    json_t *network = NULL;
    json_t *iam = NULL;
    if (refuse_unknown(body,
                       "templateID,timeout,metadata,envVars,secure,allow_internet_access,autoPause,"
                       "autoPauseMemory,autoResume,network,mcp,iam,volumeMounts",
                       err) < 0 ||
        refuse_if_set(body, "volumeMounts", "Berth does not serve volumes", err) < 0 ||
        json_field(body, "iam", JSON_OBJECT, &iam, err) < 0 ||
        refuse_if_set(iam, "tokens", "Berth does not serve iam", err) < 0 ||
        refuse_unknown(iam, "tokens", err) < 0 ||
        json_field_string(body, "templateID", &template, err) < 0 ||
        json_field(body, "network", JSON_OBJECT, &network, err) < 0 ||
        order_read_timeout(settings, body, seconds, err) < 0 || read_maps(body, terms, err) < 0 ||
        read_lifecycle(settings, body, terms, err) < 0 ||
        order_read_egress(settings, body, network, terms, err) < 0 ||
        read_ports(settings, network, terms, err) < 0)
        return -1;
    return json_object_set_new(terms, "template", json_string(template)) < 0 ? error_no_memory(err)
                                                                             : 0;
}
