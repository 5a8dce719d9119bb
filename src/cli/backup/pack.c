/* Writing a backup. */
#include <archive.h>
#include <archive_entry.h>
#include <string.h>
#include <sys/file.h>
#include <sys/xattr.h>

#include "base/creds.h"
#include "base/io.h"
#include "base/log.h"
#include "base/util.h"
#include "base/walk.h"
#include "cli/backup/backup.h"
#include "guest/workload.h"
#include "server/state_dir.h"
#include "store/backup.h"
#include "store/sqlite/file.h"
#include "wire/messages.h"

#define BLOCK_BYTES (256 * KIB)

struct packer {
    struct archive *archive;
    struct archive_entry *entry;
    struct archive_entry_linkresolver *links;
    struct buf block;
    const char *layer; /* the ID of the one being walked */
    size_t missing;
};

static void packer_free(struct packer *packer)
{
    archive_write_fail(packer->archive);
    archive_write_free(packer->archive);
    archive_entry_free(packer->entry);
    archive_entry_linkresolver_free(packer->links);
    buf_free(&packer->block);
}

static int failure(const struct packer *packer, struct error *err)
{
    errno = archive_errno(packer->archive);
    if (errno > 0)
        return error_errno(err, "write the backup");
    return error_set(err, ERROR_INTERNAL, "write the backup: %s",
                     archive_error_string(packer->archive));
}

static int begin_entry(struct packer *packer, const char *folder, const char *name,
                       const struct stat *status, struct error *err)
{
    cleanup_buf struct buf path = {0};
    buf_printf(&path, "%s%s", folder, name);
    archive_entry_clear(packer->entry);
    archive_entry_copy_stat(packer->entry, status);
    archive_entry_unset_atime(packer->entry);
    archive_entry_unset_ctime(packer->entry);
    archive_entry_copy_pathname(packer->entry, buf_text(&path));
    if (!S_ISREG(status->st_mode))
        archive_entry_set_size(packer->entry, 0);
    return buf_check(&path, err);
}

/* `file` has the entry's contents, if it has any. */
static int write_entry(struct packer *packer, int file, struct error *err)
{
    if (archive_write_header(packer->archive, packer->entry) != ARCHIVE_OK)
        return failure(packer, err);
    for (int64_t left = archive_entry_size(packer->entry); left > 0;) {
        ssize_t got = read(file, packer->block.data, MIN((size_t)left, BLOCK_BYTES));
        if (got == 0)
            errno = ENODATA;
        if (got <= 0)
            return error_errno(err, "read %s", archive_entry_pathname(packer->entry));
        if (archive_write_data(packer->archive, packer->block.data, (size_t)got) != got)
            return failure(packer, err);
        left -= got;
    }
    return 0;
}

static int add_mark(struct packer *packer, const char *name, struct error *err)
{
    const struct stat status = {.st_mode = S_IFREG | 0600, .st_mtime = time(NULL)};
    return begin_entry(packer, "", name, &status, err) < 0 ? -1 : write_entry(packer, -1, err);
}

static int add_open_file(struct packer *packer, int file, const char *folder, const char *name,
                         struct error *err)
{
    struct stat status;
    if (fstat(file, &status) < 0)
        return error_errno(err, "examine %s%s", folder, name);
    if (!S_ISREG(status.st_mode))
        return error_set(err, ERROR_INVALID, "%s%s is not a file", folder, name);
    status.st_uid = status.st_gid = 0;
    return begin_entry(packer, folder, name, &status, err) < 0 ? -1
                                                               : write_entry(packer, file, err);
}

/* `folder` is the path of `dir` in the archive. Returns 1, or 0 if there is no such file. */
static int add_file(struct packer *packer, int dir, const char *folder, const char *name,
                    struct error *err)
{
    cleanup_close int file = io_open_beneath(dir, name, O_RDONLY | O_NONBLOCK, 0, err);
    if (file < 0)
        return err->errnum == ENOENT ? 0 : -1;
    return add_open_file(packer, file, folder, name, err) < 0 ? -1 : 1;
}

/* An ordinary user's layers are all theirs. Root may restore them, and then owners count: a
 * set-uid bit that the user gave a file must not come to mean root. */
static void choose_owner(struct archive_entry *entry, const char *path)
{
    uid_t owner = path_covers(&SANDBOX_HOME[1], path) ? WORKLOAD_ID : 0;
    archive_entry_set_uid(entry, owner);
    archive_entry_set_gid(entry, owner);
    archive_entry_set_perm(entry, archive_entry_perm(entry) & ~(mode_t)(S_ISUID | S_ISGID));
}

static int add_from_layer(void *context, const struct walk_entry *found, struct error *err)
{
    struct packer *packer = context;
    mode_t mode = found->status.st_mode;
    cleanup_buf struct buf folder = {0};
    buf_printf(&folder, BACKUP_LAYERS "%s/", packer->layer);
    if (found->closed)
        return error_set(err, ERROR_INTERNAL, "cannot enter %s%s", buf_text(&folder), found->path);
    cleanup_close int file = -1;
    if (buf_check(&folder, err) < 0 ||
        begin_entry(packer, folder.data, found->path, &found->status, err) < 0 ||
        ((S_ISREG(mode) || S_ISDIR(mode)) &&
         (file = io_open_beneath(found->dir, found->name, O_RDONLY | O_NOFOLLOW, 0, err)) < 0))
        return -1;
    if (geteuid() != 0)
        choose_owner(packer->entry, found->path);

    char text[PATH_MAX] = "";
    if (S_ISLNK(mode)) {
        if (readlinkat(found->dir, found->name, text, sizeof text - 1) < 0)
            return error_errno(err, "read the link %s", found->path);
        archive_entry_copy_symlink(packer->entry, text);
    } else if (S_ISDIR(mode) && fgetxattr(file, TEMPLATE_OPAQUE_XATTR, text, 1) == 1) {
        archive_entry_xattr_add_entry(packer->entry, TEMPLATE_OPAQUE_XATTR, text, 1);
    } else if (S_ISREG(mode)) {
        struct archive_entry *none;
        archive_entry_linkify(packer->links, &packer->entry, &none);
    }
    return write_entry(packer, file, err);
}

/* `done` has the layers that are in the archive already. */
static int add_template(struct packer *packer, int templates, const char *name, json_t *done,
                        struct error *err)
{
    cleanup_template struct template_info info = {0};
    cleanup_template_hold struct template_hold hold = {0};
    cleanup_buf struct buf path = {0};
    buf_printf(&path, TEMPLATE_NAMES_DIR "/%s", name);
    if (template_hold(templates, name, &info, &hold, err) < 0 ||
        add_file(packer, templates, TEMPLATES_DIR "/", buf_text(&path), err) < 0)
        return -1;
    for (size_t i = 0; i < hold.count; i++) {
        packer->layer = info.layers[i];
        if (json_object_get(done, packer->layer))
            continue;
        struct walk_entry top = {.dir = hold.layers[i], .name = ".", .path = ""};
        if (json_object_set_new(done, packer->layer, json_true()) < 0 ||
            fstat(top.dir, &top.status) < 0)
            return error_errno(err, "examine a layer");
        if (add_from_layer(packer, &top, err) < 0 ||
            walk_tree(top.dir, ".", add_from_layer, packer, err) < 0)
            return -1;
    }
    return 0;
}

/* *lock keeps every template as it is, and so those that the records will name. */
static int add_templates(struct packer *packer, int state, int *lock, struct error *err)
{
    cleanup_close int templates = templates_open(state, err);
    if (templates < 0 ||
        (*lock = io_open_beneath(templates, TEMPLATE_LAYERS_DIR, O_RDONLY, 0, err)) < 0)
        return -1;
    if (TEMP_FAILURE_RETRY(flock(*lock, LOCK_SH)) < 0)
        return error_errno(err, "lock the templates");

    cleanup_json json_t *names = NULL;
    cleanup_json json_t *done = json_object();
    if (template_names(templates, &names, err) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (strcmp(name, TEMPLATE_HOST) != 0 &&
            add_template(packer, templates, name, done, err) < 0)
            return error_wrap(err, "the template %s", name);
    }
    return add_file(packer, templates, TEMPLATES_DIR "/", TEMPLATE_DEFAULT_FILE, err);
}

static int add_blobs(struct packer *packer, int data, const struct buf *blobs, struct error *err)
{
    for (size_t i = 0; i < BUF_COUNT(blobs, struct backup_blob); i++) {
        const struct backup_blob *blob = &BUF_ITEMS(blobs, struct backup_blob)[i];
        int found = add_file(packer, data, STATE_DATA_DIR "/", blob->path, err);
        if (found < 0)
            return -1;
        if (!found && blob->needed) {
            log_warn(STATE_DATA_DIR "/%s is missing", blob->path);
            packer->missing++;
        }
    }
    return 0;
}

/* What is in data/ was written without root, so it is not read with root either. */
static int add_data(struct packer *packer, int data, struct error *err)
{
    struct stat status;
    if (fstat(data, &status) < 0)
        return error_errno(err, "examine " STATE_DATA_DIR);
    cleanup_store_backup struct store_backup store = STORE_BACKUP_NONE;
    if ((status.st_uid != geteuid() && creds_become(status.st_uid, err) < 0) ||
        store_backup_open(data, &store, err) < 0)
        return -1;
    if (store.records < 0) {
        log_warn("the state folder has no records, so this holds only the key and the templates; "
                 "for PostgreSQL, see docs/backup.md");
        return 0;
    }
    if (store.blobs_are_elsewhere)
        log_warn("the blobs are not in the state folder, so this lacks them; see docs/backup.md");
    if (add_open_file(packer, store.records, STATE_DATA_DIR "/", SQLITE_RECORDS_FILE, err) < 0)
        return -1;
    close_fd(&store.records);
    return add_blobs(packer, data, &store.blobs, err);
}

int backup_pack(int state, int out, struct error *err)
{
    __attribute__((cleanup(packer_free))) struct packer packer = {
        .archive = archive_write_new(),
        .entry = archive_entry_new(),
        .links = archive_entry_linkresolver_new()};
    if (!packer.archive || !packer.entry || !packer.links ||
        !buf_reserve(&packer.block, BLOCK_BYTES))
        return error_no_memory(err);
    archive_entry_linkresolver_set_strategy(packer.links, ARCHIVE_FORMAT_TAR);
    /* Names are bytes, whatever the locale. */
    if (archive_write_set_format_pax_restricted(packer.archive) != ARCHIVE_OK ||
        archive_write_set_options(packer.archive, "hdrcharset=BINARY") != ARCHIVE_OK ||
        archive_write_open_fd(packer.archive, out) != ARCHIVE_OK)
        return failure(&packer, err);

    cleanup_close int lock = -1;
    cleanup_close int data = io_open_beneath(state, STATE_DATA_DIR, O_RDONLY | O_DIRECTORY, 0, err);
    if ((data < 0 && err->errnum != ENOENT) || add_mark(&packer, BACKUP_FIRST_MARK, err) < 0 ||
        add_file(&packer, state, "", STATE_KEY_FILE, err) < 0 ||
        add_templates(&packer, state, &lock, err) < 0 ||
        (data >= 0 && add_data(&packer, data, err) < 0) ||
        add_mark(&packer, BACKUP_LAST_MARK, err) < 0)
        return -1;
    if (archive_write_close(packer.archive) != ARCHIVE_OK)
        return failure(&packer, err);
    if (packer.missing)
        return error_set(err, ERROR_DAMAGED,
                         "the backup was written, but lacks %zu blob(s) that the state folder has "
                         "lost; keep the older backups",
                         packer.missing);
    return 0;
}
