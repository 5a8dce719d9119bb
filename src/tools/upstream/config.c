/* Reading the file of MCP servers. No error quotes a value, since any may be a credential.
 * Values are not checked for UTF-8, which a variable's need not be. */
#include "tools/upstream/config.h"

#include <pwd.h>
#include <string.h>

#include "base/io.h"
#include "base/log.h"
#include "base/util.h"
#include "base/variables.h"
#include "tools/upstream/catalog.h"
#include "tools/upstream/peer.h"
#include "tools/upstream/secrets.h"

#define CONFIG_MAX_BYTES (16 * MIB)
#define FALLBACK_PATH "/usr/local/bin:/usr/bin:/bin"
/* Some hosts put the credential in the path. */
#define SECRET_PATH_MIN_BYTES 24

/* People write ports and switches without quotes. */
static int read_value(struct server_config *config, const json_t *value, struct buf *out,
                      struct error *err)
{
    if (json_c_string(value))
        return config_expand(out, json_c_string(value), config->secrets, err);
    if (!json_is_number(value) && !json_is_boolean(value))
        return error_set(err, ERROR_INVALID, "it must be a string");
    json_append(out, value);
    return buf_check(out, err);
}

static int read_text(struct server_config *config, const json_t *entry, const char *name,
                     struct buf *out, struct error *err)
{
    const json_t *value = json_object_get(entry, name);
    if (value && !json_is_null(value) && read_value(config, value, out, err) < 0)
        return error_wrap(err, "\"%s\"", name);
    return 0;
}

static int read_list(struct server_config *config, const json_t *entry, const char *name,
                     json_t *out, struct error *err)
{
    json_t *list = NULL;
    if (json_field(entry, name, JSON_ARRAY, &list, err) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(list); i++) {
        cleanup_buf struct buf text = {0};
        if (read_value(config, json_array_get(list, i), &text, err) < 0)
            return error_wrap(err, "item %zu of \"%s\"", i + 1, name);
        if (json_array_append_new(out, json_string_nocheck(buf_text(&text))) < 0)
            return error_no_memory(err);
    }
    return 0;
}

/* A null takes the name out. */
static int read_map(struct server_config *config, const json_t *entry, const char *name,
                    json_t *out, struct error *err)
{
    json_t *map = NULL;
    if (json_field(entry, name, JSON_OBJECT, &map, err) < 0)
        return -1;
    const char *key;
    json_t *value;
    json_object_foreach (map, key, value) {
        cleanup_buf struct buf text = {0};
        if (json_is_null(value)) {
            json_object_del(out, key);
            continue;
        }
        if (!variable_is_name(key))
            return error_set(err, ERROR_INVALID, "a name in \"%s\" is empty or has a '='", name);
        if (read_value(config, value, &text, err) < 0)
            return error_wrap(err, "%s in \"%s\"", key, name);
        secrets_add(config->secrets, key, buf_text(&text));
        if (json_object_set_new(out, key, json_string_nocheck(buf_text(&text))) < 0)
            return error_no_memory(err);
    }
    return 0;
}

static void inherit_environment(json_t *environment)
{
    static const char *const harmless[] = {
        "HOME",  "LANG",          "LANGUAGE",     "LC_ALL", "LC_CTYPE", "LOGNAME", "PATH",
        "SHELL", "SSL_CERT_FILE", "SSL_CERT_DIR", "TERM",   "TMPDIR",   "TZ",      "USER"};
    json_object_set_new(environment, "PATH", json_string(FALLBACK_PATH));
    for (size_t i = 0; i < ARRAY_SIZE(harmless); i++) {
        const char *value = getenv(harmless[i]);
        if (value)
            json_object_set_new(environment, harmless[i], json_string_nocheck(value));
    }
}

static int read_user(struct server_config *config, const json_t *entry, struct error *err)
{
    cleanup_buf struct buf name = {0};
    if (read_text(config, entry, "user", &name, err) < 0)
        return -1;
    if (!name.length)
        return 0;
    const struct passwd *account = getpwnam(name.data);
    if (!account)
        return error_set(err, ERROR_INVALID, "there is no user %s", name.data);
    if (account->pw_uid == geteuid())
        return 0;
    if (geteuid() != 0)
        return error_set(err, ERROR_INVALID, "only root can run it as the user %s", name.data);
    config->uid = account->pw_uid;
    config->gid = account->pw_gid;
    buf_puts(&config->user, account->pw_name);
    json_object_set_new(config->environment, "HOME", json_string_nocheck(account->pw_dir));
    json_object_set_new(config->environment, "USER", json_string_nocheck(account->pw_name));
    json_object_set_new(config->environment, "LOGNAME", json_string_nocheck(account->pw_name));
    json_object_del(config->environment, "TMPDIR");
    return buf_check(&config->user, err);
}

/* As in --token VALUE, --token=VALUE and postgres://me:VALUE@host. */
static void find_secrets_in_arguments(struct server_config *config)
{
    const char *before = "";
    for (size_t i = 1; i < json_array_size(config->argv); i++) {
        const char *argument = json_string_value(json_array_get(config->argv, i));
        const char *separator = strpbrk(argument, "=:");
        cleanup_free char *name = strndup(argument, strcspn(argument, "=:"));
        if (*before == '-' && *argument != '-' && secrets_name_is_telling(before))
            secrets_add(config->secrets, before, argument);
        if (separator && name && secrets_name_is_telling(name))
            secrets_add(config->secrets, name, separator + 1);
        secrets_add_url(config->secrets, argument);
        before = separator ? "" : argument;
    }
}

static int read_stdio(struct server_config *config, const json_t *entry, struct error *err)
{
    cleanup_buf struct buf command = {0};
    if (json_object_get(entry, "envFile"))
        return error_set(err, ERROR_INVALID,
                         "\"envFile\" is not supported; name the variables in \"env\"");
    if (read_text(config, entry, "command", &command, err) < 0)
        return -1;
    if (!command.length)
        return error_set(err, ERROR_INVALID, "it needs a \"command\" or a \"url\"");
    json_array_append_new(config->argv, json_string_nocheck(command.data));
    inherit_environment(config->environment);
    if (read_list(config, entry, "args", config->argv, err) < 0 ||
        read_text(config, entry, "cwd", &config->cwd, err) < 0 ||
        read_user(config, entry, err) < 0 ||
        read_map(config, entry, "env", config->environment, err) < 0)
        return -1;
    find_secrets_in_arguments(config);
    return 0;
}

static int read_http(struct server_config *config, const json_t *entry, struct error *err)
{
    const char *url = buf_text(&config->url);
    if (strncasecmp(url, "http://", 7) != 0 && strncasecmp(url, "https://", 8) != 0)
        return error_set(err, ERROR_INVALID, "\"url\" must begin with http:// or https://");
    secrets_add_url(config->secrets, url);
    const char *path = strchrnul(strstr(url, "//") + 2, '/');
    if (strlen(path) >= SECRET_PATH_MIN_BYTES)
        secrets_add(config->secrets, "", path + 1);

    cleanup_json json_t *headers = json_object();
    if (read_map(config, entry, "headers", headers, err) < 0)
        return -1;
    const char *name;
    json_t *value;
    json_object_foreach (headers, name, value) {
        cleanup_buf struct buf line = {0};
        if (!header_name_is_valid(name))
            return error_set(err, ERROR_INVALID, "a name in \"headers\" is not valid in HTTP");
        if (strpbrk(json_string_value(value), "\r\n"))
            return error_set(err, ERROR_INVALID, "the header %s has a line break", name);
        buf_printf(&line, "%s: %s", name, json_string_value(value));
        if (line.failed ||
            json_array_append_new(config->headers, json_string_nocheck(line.data)) < 0)
            return error_no_memory(err);
    }
    return 0;
}

static bool names_http(const char *type)
{
    return strcasecmp(type, "http") == 0 || strcasecmp(type, "streamable-http") == 0 ||
           strcasecmp(type, "streamable_http") == 0 || strcasecmp(type, "streamableHttp") == 0;
}

static int read_server(struct server_config *config, const json_t *entry, struct error *err)
{
    static const char *const url_names[] = {"url", "serverUrl", "httpUrl"};
    const char *type = json_get_text(entry, "transport");
    if (!config->read_only || !config->disabled_tools || !config->secrets || !config->headers ||
        !config->argv || !config->environment || config->prefix.failed)
        return error_no_memory(err);
    if (json_field_string(entry, "type", &type, err) < 0 ||
        read_list(config, entry, "readOnlyTools", config->read_only, err) < 0 ||
        read_list(config, entry, "disabledTools", config->disabled_tools, err) < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_SIZE(url_names) && !config->url.length; i++)
        if (read_text(config, entry, url_names[i], &config->url, err) < 0)
            return -1;

    if (strcasecmp(type, "sse") == 0)
        return error_set(err, ERROR_INVALID,
                         "the old HTTP+SSE transport (\"sse\") is not supported; most servers also "
                         "have Streamable HTTP (\"http\"), often at /mcp");
    if (*type && strcasecmp(type, "stdio") != 0 && !names_http(type))
        return error_set(err, ERROR_INVALID,
                         "the type \"%.40s\" is not supported; \"stdio\" and \"http\" are", type);
    if (config->url.length && *json_get_text(entry, "command"))
        return error_set(err, ERROR_INVALID, "it has both a \"command\" and a \"url\"");
    if (config->url.length && strcasecmp(type, "stdio") == 0)
        return error_set(err, ERROR_INVALID, "the type \"stdio\" takes a \"command\", not a URL");
    return config->url.length || names_http(type) ? read_http(config, entry, err)
                                                  : read_stdio(config, entry, err);
}

/* A client's own file, given to us as it is, also names the Berth that the client runs. Starting
 * that would offer our tools to ourselves without end, and keep an embedded service alive. */
static bool is_this_service(const json_t *entry)
{
    const char *subcommand = json_c_string(json_array_get(json_object_get(entry, "args"), 0));
    const json_t *environment = json_object_get(entry, "env");
    return strcmp(basename(json_get_text(entry, "command")), "berth") == 0 && subcommand &&
           strcmp(subcommand, "mcp") == 0 && !json_object_get(environment, "SANDBOX_URL");
}

static int add_server(struct buf *configs, const char *name, const json_t *entry, struct error *err)
{
    bool disabled = false, enabled = true;
    if (!json_is_object(entry))
        return error_set(err, ERROR_INVALID, "it must be an object");
    if (json_field_bool(entry, "disabled", &disabled, err) < 0 ||
        json_field_bool(entry, "enabled", &enabled, err) < 0)
        return -1;
    if (disabled || !enabled)
        return 0;
    if (is_this_service(entry)) {
        log_info("the MCP server \"%.100s\" is Berth itself, so it is left out", name);
        return 0;
    }
    size_t count = BUF_COUNT(configs, struct server_config);
    if (count == CONFIG_MAX_SERVERS)
        return error_set(err, ERROR_INVALID, "there may be at most %d", CONFIG_MAX_SERVERS);
    if (!buf_reserve(configs, sizeof(struct server_config)))
        return error_no_memory(err);
    buf_grow(configs, sizeof(struct server_config));

    struct server_config *all = BUF_ITEMS(configs, struct server_config);
    all[count] = (struct server_config){.read_only = json_array(),
                                        .disabled_tools = json_array(),
                                        .secrets = json_object(),
                                        .headers = json_array(),
                                        .argv = json_array(),
                                        .environment = json_object()};
    catalog_prefix(&all[count].prefix, name);
    for (size_t i = 0; i < count; i++)
        if (strcmp(buf_text(&all[i].prefix), buf_text(&all[count].prefix)) == 0)
            return error_set(err, ERROR_INVALID,
                             "another server's tools are already named %s__TOOL; rename one",
                             buf_text(&all[i].prefix));
    return read_server(&all[count], entry, err);
}

int config_load(const char *path, struct buf *configs, struct error *err)
{
    cleanup_buf struct buf text = {0};
    cleanup_json json_t *file = NULL;
    if (io_read_file(AT_FDCWD, path, CONFIG_MAX_BYTES, &text, err) < 0)
        return -1;
    config_blank_comments(&text);
    if (json_parse_object(text.data, text.length, &file, err) < 0) {
        char *quote = strstr(err->message, " near '");
        if (quote)
            *quote = '\0';
        return -1;
    }

    json_t *servers = NULL;
    if (json_field(file, "mcpServers", JSON_OBJECT, &servers, err) < 0 ||
        (!servers && json_field(file, "servers", JSON_OBJECT, &servers, err) < 0))
        return -1;
    if (!servers)
        return error_set(err, ERROR_INVALID, "the file has no \"mcpServers\"");
    const char *name;
    json_t *entry;
    json_object_foreach (servers, name, entry)
        if (add_server(configs, name, entry, err) < 0)
            return error_wrap(err, "the server \"%.100s\"", name);
    return 0;
}

void config_free(struct buf *configs)
{
    for (size_t i = 0; i < BUF_COUNT(configs, struct server_config); i++) {
        struct server_config *config = &BUF_ITEMS(configs, struct server_config)[i];
        buf_free(&config->prefix);
        buf_free(&config->url);
        buf_free(&config->cwd);
        buf_free(&config->user);
        json_decref(config->read_only);
        json_decref(config->disabled_tools);
        json_decref(config->secrets);
        json_decref(config->headers);
        json_decref(config->argv);
        json_decref(config->environment);
    }
    buf_free(configs);
}
