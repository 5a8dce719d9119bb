/* The project's tools as MCP sees them: their definitions, arguments and results. */
#include "cli/mcp/project.h"

#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/embed.h"
#include "base/io.h"
#include "base/util.h"
#include "cli/mcp/gate.h"
#include "cli/mcp/record.h"
#include "cli/mcp/sync.h"
#include "sandbox/path.h"

#define PATHS_MAX 100
#define COPY_PATIENCE_MS 600000

extern const struct embedded_file project_tools[];

struct project {
    char *path;
    int records;
    char record_name[RECORD_NAME_SIZE];
    char gate_name[RECORD_NAME_SIZE];
};

/* Returns what follows `folder` in the path, or NULL if the path is not inside it. */
static const char *beneath(const char *path, const char *folder)
{
    const char *top = strcmp(folder, "/") == 0 ? "" : folder;
    if (!path_covers(top, path))
        return NULL;
    return path + strlen(top) + strspn(path + strlen(top), "/");
}

/* There copy_in would hand out the service's key, and copy_out could forge the record. */
static int refuse_state_inside(const struct project *project, struct error *err)
{
    cleanup_buf struct buf link = {0};
    buf_printf(&link, "/proc/self/fd/%d/..", project->records);
    cleanup_free char *state = realpath(buf_text(&link), NULL);
    if (!state)
        return error_errno(err, "find the state folder");
    if (beneath(state, project->path) || beneath(project->path, state))
        return error_set(err, ERROR_INVALID,
                         "%s overlaps Berth's state folder, %s; name a narrower folder, or move "
                         "the state with --state-dir",
                         project->path, state);
    return 0;
}

static int prepare(struct project *project, const char *folder, const struct settings *settings,
                   struct error *err)
{
    cleanup_close int top = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (top < 0 || !(project->path = realpath(folder, NULL)))
        return error_errno(err, "open the folder %s", folder);
    if (strstr(project->path, "/.git/") || strcmp(strrchr(project->path, '/'), "/.git") == 0)
        return error_set(err, ERROR_INVALID, "%s is git's own folder", project->path);
    project->records = state_dir_open_copies(settings, err);
    return project->records < 0 ? -1 : refuse_state_inside(project, err);
}

int project_open(const char *folder, const struct settings *settings, const char *session,
                 const char *member, struct project **out, struct error *err)
{
    struct project *project = malloc(sizeof *project);
    if (!project)
        return error_no_memory(err);
    *project = (struct project){.records = -1};
    cleanup_buf struct buf identity = {0};
    int result = prepare(project, folder, settings, err);
    buf_printf(&identity, "%s\n%s\n%s", settings->url, member ? member : "", session);
    record_name(&identity, "turn", project->gate_name);
    if (result == 0)
        buf_printf(&identity, "\n%s", project->path);
    if (result < 0 || buf_check(&identity, err) < 0) {
        project_close(project);
        return -1;
    }
    record_name(&identity, "json", project->record_name);
    *out = project;
    return 0;
}

void project_close(struct project *project)
{
    if (!project)
        return;
    close_fd(&project->records);
    free(project->path);
    free(project);
}

static bool calls(const struct message *message, const char *tool)
{
    return message->id.length && message_is(message, "tools/call") &&
           json_scan_equals(json_scan_member(message->params, "name"), tool);
}

bool project_claims(const struct message *message)
{
    return calls(message, "copy_in") || calls(message, "copy_out");
}

/* A model may spell out either side's folder. */
static int want(struct sync *sync, const char *given, struct error *err)
{
    const char *path = beneath(given, SYNC_HOME_PATH);
    path = path ? path : beneath(given, sync->top_path);
    path = path ? path : given;
    cleanup_buf struct buf clean = {0};
    if (*path == '/' || sandbox_path_clean(*path ? path : ".", &clean, err) < 0)
        return error_set(err, ERROR_INVALID,
                         "\"%.200s\" is not inside the project; give a path relative to its "
                         "folder (" SYNC_HOME_PATH " in the sandbox), without \"..\"",
                         given);
    struct wanted wanted = {0};
    if (!buf_reserve(&sync->wanted, sizeof wanted) ||
        !(wanted.path = strdup(strcmp(clean.data, ".") == 0 ? "" : clean.data)))
        return error_no_memory(err);
    buf_append(&sync->wanted, &wanted, sizeof wanted);
    return 0;
}

static int read_arguments(struct sync *sync, struct error *err)
{
    const char *const fields[] = {"paths", sync->outward ? NULL : "overwrite", NULL};
    struct span text = json_scan_member(sync->job->message.params, "arguments");
    cleanup_json json_t *arguments = NULL;
    json_t *paths = NULL;
    if (text.length && json_scan_type(text) != SCAN_NULL &&
        (json_parse_object(text.data, text.length, &arguments, err) < 0 ||
         json_only_fields(arguments, fields, err) < 0 ||
         json_field(arguments, "paths", JSON_ARRAY, &paths, err) < 0 ||
         json_field_bool(arguments, "overwrite", &sync->overwrite, err) < 0))
        return -1;
    if (!paths)
        return want(sync, ".", err);
    if (!json_array_size(paths) || json_array_size(paths) > PATHS_MAX)
        return error_set(err, ERROR_INVALID,
                         "\"paths\" must hold 1 to %d paths; leave it out to copy everything",
                         PATHS_MAX);
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *path = json_c_string(json_array_get(paths, i));
        if (!path || !*path)
            return error_set(err, ERROR_INVALID, "each of \"paths\" must be a path, as a string");
        if (want(sync, path, err) < 0)
            return -1;
    }
    return 0;
}

/* `notices` gets what the service has to say about the sandbox. */
static int copy_in_turn(const struct project *project, struct sync *sync, struct buf *notices,
                        struct error *err)
{
    const char *session = sync->job->session;
    cleanup_close int gate =
        gate_pass(project->records, project->gate_name, sync->job, true, sync->deadline_ms, err);
    if (gate < 0 || gate_begin_turn(gate, &sync->connection, session, err) < 0)
        return -1;
    sync->record = record_load(project->records, project->record_name);
    int result = !sync->record                ? error_no_memory(err)
                 : sync_survey(sync, err) < 0 ? -1
                                              : sync_transfer(sync, err);

    /* What has arrived is kept in any case, since the summary will name it. */
    struct error second;
    struct error *later = result < 0 ? &second : err;
    cleanup_json json_t *ended = NULL;
    if (gate_end_turn(gate, &sync->connection, session, &ended, later) < 0)
        return -1;
    const json_t *said = json_object_get(ended, "notices");
    for (size_t i = 0; i < json_array_size(said); i++)
        if (json_c_string(json_array_get(said, i)))
            buf_printf(notices, "%s\n", json_c_string(json_array_get(said, i)));
    /* The sandbox may yet fall back to older files, which would then pass for its own edits. */
    if (*json_get_text(ended, "commit_error"))
        return error_set(later, ERROR_INTERNAL, "the sandbox could not be saved: %s",
                         json_get_text(ended, "commit_error"));
    if (sync->record &&
        record_save(project->records, project->record_name, sync->record, later) < 0)
        return error_wrap(later, "the record of what was copied");
    return result;
}

static void sync_free(struct sync *sync)
{
    for (size_t i = 0; i < BUF_COUNT(&sync->wanted, struct wanted); i++)
        free(BUF_ITEMS(&sync->wanted, struct wanted)[i].path);
    for (size_t i = 0; i < BUF_COUNT(&sync->files, struct sync_file); i++)
        free(BUF_ITEMS(&sync->files, struct sync_file)[i].path);
    buf_free(&sync->wanted);
    buf_free(&sync->files);
    json_decref(sync->record);
    summary_free(&sync->summary);
    close_fd(&sync->top);
    connection_hang_up(&sync->connection);
}

static int call_tool(const struct project *project, struct job *job, struct error *err)
{
    /* Opened anew, since a checkout may have been replaced while the editor stayed open. */
    __attribute__((cleanup(sync_free))) struct sync sync = {
        .job = job,
        .connection = connection_borrow(job->connection),
        .top_path = project->path,
        .top = open(project->path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC),
        .outward = calls(&job->message, "copy_out"),
        .deadline_ms = clock_now_ms() + COPY_PATIENCE_MS};
    cleanup_buf struct buf notices = {0};
    int outcome = sync.top < 0                     ? error_errno(err, "open the project's folder")
                  : read_arguments(&sync, err) < 0 ? -1
                                                   : copy_in_turn(project, &sync, &notices, err);

    cleanup_buf struct buf text = {0};
    if (outcome < 0)
        buf_printf(&text, "The copy failed: %s\n", err->message);
    summary_write(&sync.summary, sync.outward, &text);
    buf_puts(&text, buf_text(&notices));
    bool is_error =
        outcome < 0 || sync.summary.counts[FATE_CONFLICT] || sync.summary.counts[FATE_FAILED];
    cleanup_json json_t *result =
        json_pack("{s:[{s:s, s:o}], s:b, s:s*}", "content", "type", "text", "text",
                  json_ctext(buf_text(&text)), "isError", is_error, "resultType",
                  message_revision(&job->message).length ? "complete" : NULL);
    rpc_respond(&job->reply, job->message.id, "result", result);
    return buf_check(&job->reply, err);
}

/* Splices our definitions into the service's list, unless a further page is to come. */
static int add_definitions(struct job *job, struct error *err)
{
    struct span result = json_scan_member(span_of(&job->reply), "result");
    struct span tools = json_scan_member(result, "tools");
    if (json_scan_type(tools) != SCAN_ARRAY ||
        json_scan_type(json_scan_member(result, "nextCursor")) == SCAN_STRING)
        return 0;
    struct span first;
    struct json_walk walk = json_walk_of(tools);
    bool has_any = json_walk_next(&walk, NULL, &first);
    const char *closer = span_end(tools) - 1;

    cleanup_buf struct buf reply = job->reply;
    job->reply = (struct buf){0};
    buf_append(&job->reply, reply.data, (size_t)(closer - reply.data));
    for (const struct embedded_file *tool = project_tools; tool->path; tool++, has_any = true)
        buf_printf(&job->reply, "%s%s", has_any ? "," : "", tool->data);
    buf_puts(&job->reply, closer);
    return buf_check(&job->reply, err);
}

int project_serve(struct project *project, struct job *job, struct error *err)
{
    if (project_claims(&job->message))
        return call_tool(project, job, err);
    /* A call that cannot pass is still sent, and the service says what stands in its way. */
    __attribute__((unused)) cleanup_close int gate =
        message_is(&job->message, "tools/call")
            ? gate_pass(project->records, project->gate_name, job, false,
                        clock_now_ms() + COPY_PATIENCE_MS, err)
            : -1;
    if (job->cancelled)
        return error_set(err, ERROR_CANCELLED, "cancelled");
    if (job_forward(job, err) < 0)
        return -1;
    return message_is(&job->message, "tools/list") ? add_definitions(job, err) : 0;
}
