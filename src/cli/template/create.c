/* berth template create: pip runs in a session of a service that this command starts for itself. So
 * what it may reach does not depend on what a running service allows, and nothing of it outlasts
 * the command. */
#include <curl/curl.h>
#include <string.h>

#include "base/base64.h"
#include "base/embed.h"
#include "base/io.h"
#include "base/log.h"
#include "base/utf8.h"
#include "base/util.h"
#include "base/walk.h"
#include "cli/interrupt.h"
#include "cli/remote.h"
#include "cli/source.h"
#include "cli/template/actions.h"
#include "server/service.h"

#define SESSION "build"
#define FOLDER ".berth-template" /* in the sandbox's home; install.sh names it too */
#define WHEELS "wheels"

extern const struct embedded_file install_script[];

struct build {
    const struct invocation *call;
    const char *index_url; /* or NULL */
    struct buf allow;
    struct settings settings;
    int wheels; /* their folder, or -1 */
    int dir;
    json_t *requirements; /* the text of each file, by its name in the sandbox */
    json_t *arguments;    /* pip's */
    struct connection connection;
    struct template_draft scratch; /* for the service's records */
};

static void build_free(struct build *build)
{
    connection_close(&build->connection);
    template_draft_close(&build->scratch);
    close_fd(&build->dir);
    close_fd(&build->wheels);
    json_decref(build->requirements);
    json_decref(build->arguments);
    settings_free(&build->settings);
    buf_free(&build->allow);
}

/* Each keeps its name if it can, so that one may include another. */
static int read_requirements(struct build *build, const char *path, struct error *err)
{
    cleanup_buf struct buf text = {0};
    cleanup_buf struct buf name = {0};
    if (source_read(path, &text, err) < 0)
        return -1;
    buf_consume(&text, utf8_bom_length(text.data, text.length));
    if (memchr(buf_text(&text), '\0', text.length))
        return error_set(err, ERROR_INVALID, "%s holds NUL bytes; save it as UTF-8", path);
    const char *last = strcmp(path, "-") == 0 ? "requirements.txt" : basename(path);
    if (json_object_get(build->requirements, last) || strcmp(last, WHEELS) == 0)
        buf_printf(&name, "%zu-", json_object_size(build->requirements) + 1);
    utf8_repair(&name, last, strlen(last));
    json_push_text(build->arguments, "--requirement=%s", buf_text(&name));
    if (json_object_set_new(build->requirements, buf_text(&name), json_string(buf_text(&text))) < 0)
        return error_no_memory(err);
    return 0;
}

/* The URL may hold a password, so no message quotes it. */
static int allow_index(struct build *build, struct error *err)
{
    CURLU *url = curl_url();
    char *host = NULL;
    char *port = NULL;
    bool valid = url && strncmp(build->index_url, "http", strlen("http")) == 0 &&
                 !curl_url_set(url, CURLUPART_URL, build->index_url, 0) &&
                 !curl_url_get(url, CURLUPART_HOST, &host, 0) &&
                 !curl_url_get(url, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT);
    if (valid && strcmp(host, "pypi.org") == 0)
        buf_puts(&build->allow, "pypi");
    else if (valid)
        buf_printf(&build->allow, "%s:%s", host, port);
    curl_free(host);
    curl_free(port);
    curl_url_cleanup(url);
    return valid ? 0 : error_set(err, ERROR_INVALID, "the index is not an http or https URL");
}

static int plan_sources(struct build *build, struct error *err)
{
    const struct invocation *call = build->call;
    const char *from_environment = getenv("PIP_INDEX_URL");
    const char *wheels = option_value(call, "wheels");
    if (wheels && (build->wheels = open(wheels, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_errno(err, "--wheels %s", wheels);
    build->index_url = option_value(call, "index-url");
    if (wheels)
        json_push_text(build->arguments, "--find-links=" WHEELS);
    if (wheels && !build->index_url && !option_value(call, "allow")) {
        json_push_text(build->arguments, "--no-index");
        return 0;
    }
    if (!build->index_url && from_environment && *from_environment)
        build->index_url = from_environment;
    if (!build->index_url)
        buf_puts(&build->allow, "pypi");
    else if (allow_index(build, err) < 0)
        return -1;
    size_t cursor = 0;
    for (const char *more; (more = option_next(call, "allow", &cursor));)
        buf_printf(&build->allow, ",%s", more);
    return buf_check(&build->allow, err);
}

/* From the defaults, so that it uses none of the operator's databases, stores or tools. */
static int start_service(struct build *build, struct error *err)
{
    const struct settings *given = &build->call->settings;
    struct settings *settings = &build->settings;
    if (settings_load(settings, NULL, (char *const[]){NULL}, err) < 0)
        return -1;
    settings->state_dir = given->state_dir;
    settings->id_base = given->id_base;
    settings->require_cgroup = given->require_cgroup;
    settings->worker_memory_bytes = given->worker_memory_bytes;
    settings->worker_millicpus = given->worker_millicpus;
    settings->worker_pids = given->worker_pids;
    settings->worker_disk_bytes = given->worker_disk_bytes;
    settings->workspace_max_bytes = MAX(given->workspace_max_bytes, given->worker_disk_bytes);
    settings->template_max_bytes = given->template_max_bytes;
    settings->cell_timeout_seconds = given->cell_timeout_max_seconds;
    settings->allow = buf_text(&build->allow);

    if (template_draft_open(build->dir, &build->scratch, err) < 0)
        return -1;
    if (fchown(build->scratch.fd, service_user_id(settings), (gid_t)-1) < 0)
        return error_errno(err, "make a folder for the build");
    struct connection *connection = &build->connection;
    *connection = (struct connection){
        .local = true, .interruptible = true, .embedded = {.scratch = &build->scratch.fd}};
    return embedded_start_private(&connection->embedded, settings, &connection->address, err);
}

static ssize_t read_file(void *file, char *data, size_t size, struct error *err)
{
    ssize_t got = TEMP_FAILURE_RETRY(read(*(int *)file, data, size));
    return got < 0 ? error_errno(err, "read it") : got;
}

static int send_wheel(void *context, const struct walk_entry *entry, struct error *err)
{
    struct build *build = context;
    struct stat status;
    if (fstatat(entry->dir, entry->name, &status, 0) < 0 || !S_ISREG(status.st_mode))
        return WALK_SKIP;
    cleanup_close int file = openat(entry->dir, entry->name, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return error_errno(err, "open %s", entry->name);
    cleanup_buf struct buf path = {0};
    buf_printf(&path, FOLDER "/" WHEELS "/%s", entry->name);
    const struct http_upload upload = {
        .length = status.st_size, .read = read_file, .context = &file};
    if (remote_put(&build->connection, SESSION, buf_text(&path), 0644, &upload, NULL, err) < 0)
        return error_wrap(err, "%s", entry->name);
    return WALK_SKIP;
}

static int send_wheels(struct build *build, struct error *err)
{
    if (build->wheels >= 0 && walk_tree(build->wheels, ".", send_wheel, build, err) < 0)
        return error_wrap(err, "--wheels");
    return 0;
}

/* The first call, which also makes the session. */
static int send_requirements(struct build *build, const char *base, struct error *err)
{
    cleanup_json json_t *body = json_pack("{s:s, s:s, s:s, s:s, s:[]}", "language", "bash", "code",
                                          ":", "session", SESSION, "template", base, "put");
    for (void *at = json_object_iter(build->requirements); at;
         at = json_object_iter_next(build->requirements, at)) {
        const char *text = json_string_value(json_object_iter_value(at));
        json_array_append_new(json_object_get(body, "put"),
                              json_pack("{s:s+, s:o}", "path", FOLDER "/", json_object_iter_key(at),
                                        "base64", base64_encode(text, strlen(text))));
    }
    return connection_call(&build->connection, "POST", "/v1/run", body, NULL, err);
}

/* A package's own build may print anything, so it must not drive the terminal. */
static int show_output(void *context, const json_t *event, struct error *err)
{
    (void)context;
    cleanup_buf struct buf shown = {0};
    for (const char *text = json_get_text(event, "text"); *text;) {
        size_t length = strcspn(text, "\r\n");
        cleanup_free char *line = strndup(text, length);
        utf8_put_printable(&shown, line ? line : "");
        buf_puts(&shown, text[length] == '\n' ? "\n" : "");
        text += length + (text[length] != '\0');
    }
    return io_write_all(STDERR_FILENO, buf_text(&shown), shown.length, err);
}

static int run_pip(struct build *build, struct error *err)
{
    /* With no exception from the proxy, an index on 127.0.0.1 is the host's. */
    cleanup_json json_t *body = json_pack(
        "{s:s, s:s, s:s, s:O, s:{s:s, s:s, s:s, s:s*}}", "language", "bash", "code",
        install_script->data, "session", SESSION, "args", build->arguments, "env", "NO_PROXY", "",
        "no_proxy", "", "PIP_RETRIES", "2", "PIP_INDEX_URL", build->index_url);
    cleanup_json json_t *reply = NULL;
    if (!body)
        return error_set(err, ERROR_INVALID, "the index's URL is not UTF-8");
    if (connection_stream(&build->connection, "/v1/run", body, show_output, NULL, &reply, err) < 0)
        return -1;
    bool committed = connection_report(&build->connection, reply);
    const char *status = json_get_text(reply, "status");
    if (strcmp(status, "error") == 0)
        return error_set(err, ERROR_INVALID,
                         "pip failed, as it says above, and no template was made. It could reach "
                         "%s; --allow adds to that",
                         build->allow.length ? build->allow.data : "only the wheels");
    if (strcmp(status, "ok") != 0)
        return error_set(err, ERROR_INVALID, "pip was stopped, and no template was made: %s",
                         json_get_text(json_object_get(reply, "error"), "value"));
    return committed ? 0 : error_set(err, ERROR_INVALID, "what pip installed could not be kept");
}

int action_create(const struct invocation *call, struct error *err)
{
    if (!option_value(call, "requirements"))
        return command_misuse(call, "name a file of requirements with -r FILE");
    __attribute__((cleanup(build_free))) struct build build = {.call = call,
                                                               .wheels = -1,
                                                               .dir = -1,
                                                               .requirements = json_object(),
                                                               .arguments = json_array(),
                                                               .scratch = TEMPLATE_DRAFT_NONE};
    if (making_check(call, err) < 0 || plan_sources(&build, err) < 0)
        return -1;
    size_t cursor = 0;
    for (const char *path; (path = option_next(call, "requirements", &cursor));)
        if (read_requirements(&build, path, err) < 0)
            return -1;

    const char *from = option_value(call, "from");
    cleanup_template struct template_info base = {0};
    cleanup_template_hold struct template_hold hold = {0};
    if ((build.dir = actions_open_templates(call, err)) < 0 ||
        making_hold_base(build.dir, from ? from : TEMPLATE_DEFAULT, &base, &hold, err) < 0)
        return -1;
    if (interrupt_catch(err) < 0 || start_service(&build, err) < 0 ||
        send_requirements(&build, base.name, err) < 0 || send_wheels(&build, err) < 0 ||
        run_pip(&build, err) < 0)
        return -1;
    cleanup_buf struct buf source = {0};
    buf_printf(&source, "%s on %s", basename(option_value(call, "requirements")), base.name);
    return making_from_session(call, build.dir, &build.connection, SESSION, &base,
                               buf_text(&source), err);
}
