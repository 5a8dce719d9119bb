/* berth template import, and berth template save: from an archive to a published template. */
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/log.h"
#include "base/percent.h"
#include "base/util.h"
#include "cli/interrupt.h"
#include "cli/output.h"
#include "cli/remote.h"
#include "cli/template/actions.h"
#include "cli/template/survey.h"
#include "cli/template/unpackers.h"
#include "wire/messages.h"

#define PRELOAD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_., "

static const char *const program_fields[] = {"python", "node", "bash"};

int making_check(const struct invocation *call, struct error *err)
{
    const char *preload = option_value(call, "preload");
    if (preload && (preload[strspn(preload, PRELOAD_CHARACTERS)] ||
                    strlen(preload) > TEMPLATE_MAX_PRELOAD_BYTES))
        return error_set(err, ERROR_INVALID,
                         "--preload takes the names of modules as `import` does, separated by "
                         "commas, in at most %d bytes",
                         TEMPLATE_MAX_PRELOAD_BYTES);
    return template_check_new_name(call->operands[1], err);
}

void making_tell_of_zygote(const struct invocation *call, const char *name)
{
    if (call->settings.zygote && !template_is_trusted(call->settings.trusted_templates, name))
        log_info("each worker on %s starts Python and imports the preload list itself. If you "
                 "trust it with every sandbox, SANDBOX_TRUSTED_TEMPLATES=%s forks them from a "
                 "zygote, which is faster",
                 name, name);
}

static void copy_field(json_t *to, const json_t *from, const char *field)
{
    json_object_set(to, field, json_object_get(from, field));
}

/* `description` has all that is particular to its kind. */
static int publish(const struct invocation *call, int dir, json_t *description,
                   const json_t *report, struct error *err)
{
    const char *name = call->operands[1];
    const char *preload = option_value(call, "preload");
    if (preload && json_object_set_new(description, "preload", json_string(preload)) < 0)
        return error_no_memory(err);
    if (interrupt_check(err) < 0 || template_publish(dir, name, description, err) < 0)
        return -1;

    output_log_each(json_object_get(report, "notes"));
    const json_t *lacks = json_object_get(report, "lacks");
    for (size_t i = 0; i < json_array_size(lacks); i++)
        if (json_is_string(json_array_get(lacks, i)))
            log_warn("%s", json_string_value(json_array_get(lacks, i)));
    if (option_value(call, "json"))
        return listing_show(call, dir, err);
    cleanup_buf struct buf size = {0};
    output_size(&size, 0, json_get_integer(report, "bytes"));
    log_info("the template %s is ready (new files: %lld, size: %s); try `berth run --template %s`",
             name, (long long)json_get_integer(report, "files"), buf_text(&size), name);
    if (json_is_true(json_object_get(description, "over_host")) ||
        *json_get_text(description, "python"))
        making_tell_of_zygote(call, name);
    return 0;
}

static int open_archive(const char *path, struct error *err)
{
    cleanup_close int input =
        path ? open(path, O_RDONLY | O_CLOEXEC) : fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    struct stat status;
    if (input < 0 || fstat(input, &status) < 0)
        return error_errno(err, "open %s", path ? path : "standard input");
    if (S_ISDIR(status.st_mode))
        return error_set(err, ERROR_INVALID,
                         "that is a folder; pipe an OCI layout in with `tar -C FOLDER -c .`");
    if (isatty(input))
        return error_set(err, ERROR_INVALID,
                         "name an archive, or pipe one in: docker save IMAGE | berth template "
                         "import NAME");
    return take_fd(&input);
}

int action_import(const struct invocation *call, struct error *err)
{
    const char *path =
        call->operand_count > 2 && strcmp(call->operands[2], "-") != 0 ? call->operands[2] : NULL;
    cleanup_close int input = making_check(call, err) < 0 ? -1 : open_archive(path, err);
    cleanup_close int dir = input < 0 ? -1 : actions_open_templates(call, err);
    cleanup_template_draft struct template_draft draft = TEMPLATE_DRAFT_NONE;
    if (dir < 0 || interrupt_catch(err) < 0 || template_draft_open(dir, &draft, err) < 0)
        return -1;
    struct unpacking job = {.input = input,
                            .max_bytes = call->settings.template_max_bytes,
                            .argument = option_value(call, "image")};
    cleanup_json json_t *report = NULL;
    if (confine_unpack(draft.fd, (uid_t)call->settings.id_base, unpack_image, job, &report, err) <
        0)
        return error_wrap(err, "%s", path ? path : "standard input");

    cleanup_json json_t *description =
        json_pack("{s:b, s:[s]}", "over_host", false, "layers", draft.id);
    static const char *const fields[] = {"env", "workdir", "source", "image_id", "bytes"};
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        copy_field(description, report, fields[i]);
    for (size_t i = 0; i < ARRAY_SIZE(program_fields); i++)
        copy_field(description, report, program_fields[i]);
    return publish(call, dir, description, report, err);
}

int making_hold_base(int dir, const char *name, struct template_info *base,
                     struct template_hold *hold, struct error *err)
{
    if (template_hold(dir, name, base, hold, err) < 0)
        return -1;
    if (base->layer_count == TEMPLATE_MAX_LAYERS)
        return error_set(err, ERROR_TOO_LARGE,
                         "%s has %d layers, which is the most; start from a template with fewer",
                         base->name, TEMPLATE_MAX_LAYERS);
    return 0;
}

struct spool {
    int fd;
    int64_t room;
};

static int begin_spool(void *context, int64_t size, mode_t mode, struct error *err)
{
    (void)context, (void)size, (void)mode, (void)err;
    return 0;
}

static int write_spool(void *context, const char *data, size_t length, struct error *err)
{
    struct spool *spool = context;
    if ((spool->room -= (int64_t)length) < 0)
        return error_set(err, ERROR_TOO_LARGE, "it is larger than SANDBOX_TEMPLATE_MAX_BYTES");
    return io_write_all(spool->fd, data, length, err);
}

/* pip installs beside its Python, which may be a virtual environment anywhere. */
static void put_prefix(struct buf *url, const struct template_info *base)
{
    const char *python = base->python ? base->python : "";
    bool at_home = *base->workdir && path_covers(base->workdir, python);
    python += at_home ? strlen(base->workdir) : 0;
    cleanup_buf struct buf prefix = {0};
    buf_printf(&prefix, "%s%.*s", at_home ? SANDBOX_HOME : "", survey_prefix_length(python),
               python);
    buf_puts(url, "?prefix=");
    percent_encode(url, buf_text(&prefix), "/");
}

static int fetch_changes(struct connection *connection, const char *session,
                         const struct template_info *base, struct spool spool, struct error *err)
{
    cleanup_buf struct buf url = {0};
    remote_session_url(&url, session);
    buf_puts(&url, "/layer");
    put_prefix(&url, base);
    const struct download download = {begin_spool, write_spool, &spool};
    if (buf_check(&url, err) < 0 ||
        connection_download(connection, url.data, &download, NULL, err) < 0)
        return -1;
    return lseek(spool.fd, 0, SEEK_SET) < 0 ? error_errno(err, "read the session's files") : 0;
}

static json_t *describe_over(const struct template_info *base, const char *layer,
                             const char *source, const json_t *report)
{
    json_int_t bytes =
        json_get_integer(base->description, "bytes") + json_get_integer(report, "bytes");
    json_t *description = json_pack("{s:b, s:[s], s:o, s:I}", "over_host", base->over_host,
                                    "layers", layer, "source", json_ctext(source), "bytes", bytes);
    json_array_extend(json_object_get(description, "layers"),
                      json_object_get(base->description, "layers"));
    static const char *const inherited[] = {"env", "workdir", "preload", "image_id"};
    for (size_t i = 0; i < ARRAY_SIZE(inherited); i++)
        copy_field(description, base->description, inherited[i]);
    for (size_t i = 0; !base->over_host && i < ARRAY_SIZE(program_fields); i++) {
        bool had = *json_get_text(base->description, program_fields[i]);
        copy_field(description, had ? base->description : report, program_fields[i]);
    }
    return description;
}

int making_from_session(const struct invocation *call, int dir, struct connection *connection,
                        const char *session, const struct template_info *base, const char *source,
                        struct error *err)
{
    cleanup_template_draft struct template_draft draft = TEMPLATE_DRAFT_NONE;
    if (template_draft_open(dir, &draft, err) < 0)
        return -1;
    cleanup_close int input = confine_open_spool(draft.fd, err);
    struct unpacking job = {.input = input,
                            .max_bytes = call->settings.template_max_bytes,
                            .argument = json_object_get(base->description, "env")};
    cleanup_json json_t *report = NULL;
    if (input < 0 ||
        fetch_changes(connection, session, base, (struct spool){input, job.max_bytes}, err) < 0 ||
        confine_unpack(draft.fd, (uid_t)call->settings.id_base, unpack_changes, job, &report, err) <
            0)
        return -1;
    if (!json_get_integer(report, "files"))
        log_warn("nothing was installed that %s does not have", base->name);
    cleanup_json json_t *description = describe_over(base, draft.id, source, report);
    return publish(call, dir, description, report, err);
}

int action_save(const struct invocation *call, struct error *err)
{
    const char *session = option_value(call, "session");
    if (!session)
        return command_misuse(call, "name the session with -s SESSION");
    cleanup_close int dir = making_check(call, err) < 0 ? -1 : actions_open_templates(call, err);
    cleanup_connection struct connection connection = {.member = option_value(call, "member"),
                                                       .interruptible = true};
    cleanup_buf struct buf url = {0};
    cleanup_json json_t *view = NULL;
    remote_session_url(&url, session);
    if (dir < 0 || buf_check(&url, err) < 0 ||
        connection_open(&connection, &call->settings, NEED_STATE, err) < 0 ||
        interrupt_catch(err) < 0 ||
        connection_call(&connection, "GET", url.data, NULL, &view, err) < 0)
        return -1;

    const char *base_name = json_get_text(view, "template");
    cleanup_template struct template_info base = {0};
    cleanup_template_hold struct template_hold hold = {0};
    if (making_hold_base(dir, *base_name ? base_name : TEMPLATE_HOST, &base, &hold, err) < 0)
        return error_wrap(err, "the session's template");
    cleanup_buf struct buf source = {0};
    buf_printf(&source, "session %s on %s", session, base.name);
    if (making_from_session(call, dir, &connection, session, &base, buf_text(&source), err) < 0)
        return -1;
    log_info("it has what the session changed in /usr, /etc, /opt, /var, its Python's packages, "
             "~/.local/{bin,include,lib} "
             "and ~/node_modules; no other file of the home folder, and no variable");
    return 0;
}
