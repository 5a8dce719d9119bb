/* Walking both sides of a project together, to find the files that a copy is about. */
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/util.h"
#include "cli/mcp/repository.h"
#include "cli/mcp/sync.h"

#define FILES_MAX 10000
#define TOTAL_MAX_MIB 1024
#define NAMES_MAX 200000 /* looked at, whether copied or not */
#define DEPTH_MAX 64
#define NARROW "; name fewer paths, or add to .gitignore"

struct survey {
    struct sync *sync;
    struct buf path;
    struct buf names; /* the same, from the top of the repository; borrowed */
    size_t outer_depth;
    /* Apart, so that the sandbox's rules can keep more back, and never let more through. */
    struct ignore host_rules, sandbox_rules;
    size_t seen;
    int64_t bytes;
};

/* A name in a folder. A side that lacks it has the mode 0. */
struct pair {
    char *name;
    struct side {
        mode_t mode;
        int64_t size;
    } host, sandbox;
};

static void pairs_free(struct buf *pairs)
{
    for (size_t i = 0; i < BUF_COUNT(pairs, struct pair); i++)
        free(BUF_ITEMS(pairs, struct pair)[i].name);
    buf_free(pairs);
}

static int by_name(const void *one, const void *other)
{
    return strcmp(((const struct pair *)one)->name, ((const struct pair *)other)->name);
}

static int add_pair(struct survey *survey, struct buf *pairs, const char *name, struct pair pair,
                    struct error *err)
{
    if (++survey->seen > NAMES_MAX)
        return error_set(err, ERROR_TOO_LARGE, "there are more than %d names to look at" NARROW,
                         NAMES_MAX);
    if (!buf_reserve(pairs, sizeof pair) || !(pair.name = strdup(name)))
        return error_no_memory(err);
    buf_append(pairs, &pair, sizeof pair);
    return 0;
}

static struct side side_on_host(int dir, const char *name)
{
    struct stat status;
    if (dir < 0 || fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return (struct side){0};
    return (struct side){status.st_mode, status.st_size};
}

static struct side side_in_listing(const json_t *entry)
{
    const char *type = json_get_text(entry, "type");
    mode_t kind = strcmp(type, "file") == 0     ? S_IFREG
                  : strcmp(type, "folder") == 0 ? S_IFDIR
                  : strcmp(type, "link") == 0   ? S_IFLNK
                                                : S_IFIFO;
    return (struct side){kind | ((mode_t)json_get_integer(entry, "mode") & ACCESSPERMS),
                         MAX(json_get_integer(entry, "size"), 0)};
}

/* Returns 0 if the folder has too many entries to be listed. */
static int list_sandbox(struct survey *survey, int dir, struct buf *pairs, struct error *err)
{
    struct sync *sync = survey->sync;
    cleanup_buf struct buf path = {0};
    cleanup_json json_t *listing = NULL;
    buf_printf(&path, SYNC_FOLDER "/%s", buf_text(&survey->path));
    if (buf_check(&path, err) < 0)
        return -1;
    if (remote_get(&sync->connection, sync->job->session, path.data, NULL, &listing, err) < 0)
        return err->kind == ERROR_NOT_FOUND ? 1 : -1;
    if (!listing)
        return error_set(err, ERROR_CONFLICT, "%s in the sandbox is not a folder", path.data);

    const json_t *entries = json_object_get(listing, "entries");
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        cleanup_buf struct buf name = {0};
        if (remote_entry_name(entry, &name, err) < 0)
            return -1;
        struct pair pair = {.host = side_on_host(dir, name.data),
                            .sandbox = side_in_listing(entry)};
        if (add_pair(survey, pairs, name.data, pair, err) < 0)
            return -1;
    }
    buf_sort(pairs, sizeof(struct pair), by_name);
    return !json_is_true(json_object_get(listing, "truncated"));
}

/* Adds what only the host has. */
static int list_host(struct survey *survey, int dir, struct buf *pairs, struct error *err)
{
    cleanup_dir DIR *stream = io_open_listing(dir, ".", 0);
    if (!stream)
        return error_errno(err, "list \"%s\"", buf_text(&survey->path));
    size_t known_bytes = pairs->length;
    for (struct dirent *found; (errno = 0, found = readdir(stream));) {
        struct pair pair = {.name = found->d_name};
        const struct buf known = {.data = pairs->data, .length = known_bytes};
        if (strcmp(pair.name, ".") == 0 || strcmp(pair.name, "..") == 0 ||
            buf_search(&known, &pair, sizeof pair, by_name))
            continue;
        pair.host = side_on_host(dir, pair.name);
        if (add_pair(survey, pairs, found->d_name, pair, err) < 0)
            return -1;
    }
    if (errno)
        return error_errno(err, "list \"%s\"", buf_text(&survey->path));
    buf_sort(pairs, sizeof(struct pair), by_name);
    return 0;
}

/* Tools such as venv and pytest mark their own folders as ignored, and only in the sandbox. */
static int read_sandbox_rules(struct survey *survey, const struct buf *pairs, size_t depth,
                              struct error *err)
{
    const struct pair *pair =
        buf_search(pairs, &(struct pair){.name = IGNORE_FILE}, sizeof *pair, by_name);
    if (!pair || !S_ISREG(pair->sandbox.mode))
        return 0;
    cleanup_buf struct buf path = {0};
    cleanup_buf struct buf text = {0};
    buf_puts(&path, buf_text(&survey->path));
    path_join(&path, IGNORE_FILE);
    int64_t size = MIN(pair->sandbox.size, (int64_t)IGNORE_FILE_MAX_BYTES);
    if (buf_check(&path, err) < 0 || sync_fetch(survey->sync, path.data, size, &text, err) < 0 ||
        ignore_add(&survey->sandbox_rules, depth, &text, err) < 0)
        return error_wrap(err, "the sandbox's %s", buf_text(&path));
    return 0;
}

enum interest {
    UNWANTED,
    ON_THE_WAY, /* to something that is wanted */
    INSIDE,     /* a folder that is */
    NAMED,
};

static bool is_inside(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return !length || (strncmp(path, folder, length) == 0 && path[length] == '/');
}

static enum interest interest_in(const struct survey *survey)
{
    const struct buf *wanted = &survey->sync->wanted;
    enum interest interest = UNWANTED;
    for (size_t i = 0; i < BUF_COUNT(wanted, struct wanted); i++) {
        struct wanted *one = &BUF_ITEMS(wanted, struct wanted)[i];
        if (strcmp(one->path, survey->path.data) == 0) {
            one->found = true;
            interest = NAMED;
        } else if (is_inside(survey->path.data, one->path)) {
            interest = MAX(interest, INSIDE);
        } else if (is_inside(one->path, survey->path.data)) {
            interest = MAX(interest, ON_THE_WAY);
        }
    }
    return interest;
}

/* Passing over what was asked for by name is a failure. */
static int pass_over(struct survey *survey, enum fate fate, const char *why)
{
    struct sync *sync = survey->sync;
    const char *path = buf_text(&survey->path);
    for (size_t i = 0; i < BUF_COUNT(&sync->wanted, struct wanted); i++) {
        struct wanted *one = &BUF_ITEMS(&sync->wanted, struct wanted)[i];
        if (strcmp(one->path, path) == 0 || is_inside(one->path, path)) {
            one->found = true;
            fate = FATE_FAILED;
            why = why ? why : "git ignores it, so only the user can copy it, with `berth cp`";
        }
    }
    summary_add(&sync->summary, fate, *path ? path : ".", why);
    return 0;
}

static int add_file(struct survey *survey, const struct pair *pair, int64_t size, bool named,
                    struct error *err)
{
    struct buf *files = &survey->sync->files;
    if (size > SYNC_FILE_MAX_BYTES)
        return pass_over(survey, FATE_LEFT_OUT,
                         "over 100 MiB; the user can copy it with `berth cp`");
    if (BUF_COUNT(files, struct sync_file) == FILES_MAX)
        return error_set(err, ERROR_TOO_LARGE, "there are more than %d files" NARROW, FILES_MAX);
    if (in_mib(survey->bytes += size) > TOTAL_MAX_MIB)
        return error_set(err, ERROR_TOO_LARGE, "the files hold more than %d MiB" NARROW,
                         TOTAL_MAX_MIB);

    struct sync_file file = {.named = named,
                             .in_sandbox = pair->sandbox.mode != 0,
                             .sandbox_size = pair->sandbox.size,
                             .sandbox_mode = pair->sandbox.mode};
    if (!buf_reserve(files, sizeof file) || !(file.path = strdup(survey->path.data)))
        return error_no_memory(err);
    buf_append(files, &file, sizeof file);
    return 0;
}

static int visit_folder(struct survey *survey, int dir, bool in_sandbox, struct error *err);

/* NOLINTBEGIN(misc-no-recursion): DEPTH_MAX bounds it. */
static int visit(struct survey *survey, int dir, const struct pair *pair, struct error *err)
{
    const struct side *from = survey->sync->outward ? &pair->sandbox : &pair->host;
    const struct side *to = survey->sync->outward ? &pair->host : &pair->sandbox;
    const char *const *names = BUF_ITEMS(&survey->names, const char *);
    size_t depth = BUF_COUNT(&survey->names, const char *);
    bool is_folder = S_ISDIR(from->mode);
    enum interest interest = from->mode ? interest_in(survey) : UNWANTED;
    if (interest == UNWANTED || (interest == ON_THE_WAY && S_ISREG(from->mode)))
        return 0;

    if (repository_owns_name(pair->name))
        return pass_over(survey, FATE_LEFT_OUT, "git's own");
    if (ignore_matches(&survey->host_rules, names, depth, is_folder) ||
        ignore_matches(&survey->sandbox_rules, names, depth, is_folder))
        return pass_over(survey, FATE_IGNORED, NULL);
    if (!is_folder && !S_ISREG(from->mode))
        return pass_over(survey, FATE_LEFT_OUT, S_ISLNK(from->mode) ? "a link" : "not a file");
    if (to->mode && (to->mode & S_IFMT) != (from->mode & S_IFMT))
        return pass_over(survey, FATE_FAILED,
                         S_ISLNK(to->mode) ? "a link is in the way"
                                           : "another kind of file is in the way");
    if (!is_folder)
        return add_file(survey, pair, from->size, interest == NAMED, err);

    if (depth - survey->outer_depth >= DEPTH_MAX)
        return pass_over(survey, FATE_FAILED, "nested too deeply");
    cleanup_close int child =
        pair->host.mode ? openat(dir, pair->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
                        : -1;
    if (pair->host.mode && child < 0)
        return pass_over(survey, FATE_FAILED, strerrordesc_np(errno));
    return visit_folder(survey, child, pair->sandbox.mode != 0, err);
}

/* `dir` is -1 if the host lacks the folder. */
static int visit_folder(struct survey *survey, int dir, bool in_sandbox, struct error *err)
{
    bool outward = survey->sync->outward;
    size_t depth = BUF_COUNT(&survey->names, const char *), length = survey->path.length;
    if (dir >= 0 && repository_is_store(dir))
        return pass_over(survey, FATE_LEFT_OUT, "git's own");
    __attribute__((cleanup(pairs_free))) struct buf pairs = {0};
    int listed = in_sandbox ? list_sandbox(survey, dir, &pairs, err) : 1;
    if (listed <= 0)
        return listed < 0 ? -1 : pass_over(survey, FATE_FAILED, "too many entries in the sandbox");
    if (dir >= 0 && repository_read_rules(dir, depth, &survey->host_rules, err) < 0)
        return error_wrap(err, "in \"%s\"", length ? survey->path.data : ".");
    if ((outward ? read_sandbox_rules(survey, &pairs, depth, err)
                 : list_host(survey, dir, &pairs, err)) < 0)
        return -1;

    for (size_t i = 0; i < BUF_COUNT(&pairs, struct pair); i++) {
        const struct pair *pair = &BUF_ITEMS(&pairs, struct pair)[i];
        path_join(&survey->path, pair->name);
        buf_append(&survey->names, &pair->name, sizeof pair->name);
        if (buf_check(&survey->path, err) < 0 || buf_check(&survey->names, err) < 0 ||
            sync_check(survey->sync, err) < 0 || visit(survey, dir, pair, err) < 0)
            return -1;
        buf_truncate(&survey->path, length);
        buf_truncate(&survey->names, depth * sizeof pair->name);
    }
    ignore_leave(&survey->host_rules, depth);
    ignore_leave(&survey->sandbox_rules, depth);
    return 0;
}
/* NOLINTEND(misc-no-recursion) */

static void survey_free(struct survey *survey)
{
    buf_free(&survey->path);
    buf_free(&survey->names);
    ignore_free(&survey->host_rules);
    ignore_free(&survey->sandbox_rules);
}

int sync_survey(struct sync *sync, struct error *err)
{
    __attribute__((cleanup(survey_free))) struct survey survey = {.sync = sync};
    cleanup_free char *path = strdup(sync->top_path);
    if (!path)
        return error_no_memory(err);
    if (repository_read_outer_rules(path, &survey.names, &survey.host_rules, err) < 0)
        return -1;
    survey.outer_depth = BUF_COUNT(&survey.names, const char *);
    if (visit_folder(&survey, sync->top, true, err) < 0)
        return -1;

    for (size_t i = 0; i < BUF_COUNT(&sync->wanted, struct wanted); i++) {
        const struct wanted *one = &BUF_ITEMS(&sync->wanted, struct wanted)[i];
        if (*one->path && !one->found)
            summary_add(&sync->summary, FATE_FAILED, one->path,
                        sync->outward ? "not in " SYNC_HOME_PATH "; put it there first"
                                      : "not in the project folder; wildcards are not expanded");
    }
    return 0;
}
