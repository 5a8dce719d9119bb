/* Moving an image's WORKDIR into the home folder. */
#include "cli/template/workdir.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "base/walk.h"
#include "guest/workload.h"
#include "template/template.h"
#include "wire/messages.h"

/* No WORKDIR may be one of these or hold one, nor lie within one that is `whole`. */
static const struct {
    const char *path;
    bool whole;
} needed[] = {
    {SANDBOX_HOME, true}, {"/dev", true},       {"/proc", true},     {"/sys", true},
    {"/etc", true},       {"/opt/berth", true}, {"/usr/bin", true},  {"/var/lib/berth", true},
    {"/bin", true},       {"/sbin", true},      {"/usr/sbin", true}, {"/usr/local/bin", true},
    {"/lib", true},       {"/lib64", true},     {"/usr/lib", true},  {"/usr/local/lib", true},
    {"/usr/lib64", true}, {"/tmp", false},      {"/var/tmp", false}, {"/usr/share", false},
    {"/run", false},
};

static bool is_needed(const char *workdir)
{
    for (size_t i = 0; i < ARRAY_SIZE(needed); i++)
        if (path_covers(workdir, needed[i].path) ||
            (needed[i].whole && path_covers(needed[i].path, workdir)))
            return true;
    return false;
}

static int give_to_user(void *context, const struct walk_entry *entry, struct error *err)
{
    (void)context;
    if (fchownat(entry->dir, entry->name, WORKLOAD_ID, WORKLOAD_ID, AT_SYMLINK_NOFOLLOW) < 0)
        return error_errno(err, "give %.300s to the user", entry->path);
    return WALK_ON;
}

/* Folders of one name merge, so that what pip put in ~/.local stays. */
static int move_entry(void *context, const struct walk_entry *entry, struct error *err)
{
    int home = *(int *)context;
    struct stat there;
    if (S_ISDIR(entry->status.st_mode) &&
        fstatat(home, entry->path, &there, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(there.st_mode))
        return WALK_ON;
    if (walk_remove(home, entry->path, err) < 0)
        return -1;
    if (renameat(entry->dir, entry->name, home, entry->path) < 0)
        return error_errno(err, "move %.300s", entry->path);
    return WALK_SKIP;
}

/* A jail hides a link or a file that an image has in the place of these. */
static int open_home(struct error *err)
{
    static const char *const folders[] = {"/home", SANDBOX_HOME};
    for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
        unlinkat(AT_FDCWD, folders[i], 0);
        if (mkdirat(AT_FDCWD, folders[i], 0755) < 0 && errno != EEXIST)
            return error_errno(err, "create %s", folders[i]);
    }
    int home = open(SANDBOX_HOME, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return home < 0 ? error_errno(err, "open " SANDBOX_HOME) : home;
}

static int move_home(const struct layering *all, const char *workdir, struct error *err)
{
    cleanup_close int home = open_home(err);
    if (home < 0 || walk_tree(AT_FDCWD, workdir, move_entry, &home, err) < 0)
        return -1;
    return all->has_owners ? walk_tree(AT_FDCWD, SANDBOX_HOME, give_to_user, NULL, err) : 0;
}

int workdir_settle(struct layering *all, json_t *report, struct error *err)
{
    const char *given = json_get_text(report, "workdir");
    cleanup_buf struct buf real = {0};
    if (strlen(given) > TEMPLATE_MAX_PATH_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "a WORKDIR has at most %d bytes",
                         TEMPLATE_MAX_PATH_BYTES);
    if (layering_make_folder(all, given, &real, err) < 0)
        return error_wrap(err, "its WORKDIR");
    json_t *notes = json_object_get(report, "notes");
    bool moves = !is_needed(buf_text(&real));
    if (moves && move_home(all, real.data, err) < 0)
        return error_wrap(err, "its WORKDIR");
    if (moves)
        json_push_text(notes, "its WORKDIR, %s, and " SANDBOX_HOME " will be one folder", given);
    else if (real.length && strcmp(real.data, SANDBOX_HOME) != 0)
        json_push_text(notes,
                       "code will start in " SANDBOX_HOME
                       ": its WORKDIR, %s, cannot be the home folder",
                       given);
    if (json_object_set_new(report, "workdir", json_string(moves ? real.data : "")) < 0)
        return error_set(err, ERROR_INVALID, "its WORKDIR leads to a name that is not UTF-8");
    return 0;
}
