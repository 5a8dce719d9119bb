/* Checking an unpacked tree, and giving it its lasting owners. */
#include "cli/template/seal.h"

#include <fcntl.h>
#include <sys/xattr.h>

#include "base/util.h"
#include "base/walk.h"
#include "cli/interrupt.h"
#include "cli/template/layer.h"
#include "template/template.h"

struct seal {
    uid_t first_id;
    int64_t bytes, files;
};

static int seal_entry(void *context, const struct walk_entry *entry, struct error *err)
{
    struct seal *seal = context;
    const struct stat *status = &entry->status;
    mode_t mode = status->st_mode;
    bool is_whiteout = S_ISCHR(mode) && status->st_rdev == 0;
    if (entry->closed || !(S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) || is_whiteout))
        return error_set(err, ERROR_INVALID, "/%.300s cannot be in a template", entry->path);
    seal->files += !S_ISDIR(mode);
    seal->bytes += S_ISREG(mode) ? status->st_size / (off_t)MAX(status->st_nlink, 1) : 0;

    /* A file with several names has been shifted if we have met another of them. */
    bool shifts = seal->first_id && status->st_uid >= seal->first_id;
    if (shifts && fchownat(entry->dir, entry->name, status->st_uid - seal->first_id,
                           status->st_gid - seal->first_id, AT_SYMLINK_NOFOLLOW) < 0)
        return error_errno(err, "change the owner of %.300s", entry->path);
    /* Root puts back the bits that a change of owner clears. Anybody else takes them off. */
    if (S_ISREG(mode) && mode & (S_ISUID | S_ISGID) &&
        fchmodat(entry->dir, entry->name, mode & (seal->first_id ? ALLPERMS : ACCESSPERMS), 0) < 0)
        return error_errno(err, "change the mode of %.300s", entry->path);
    return interrupt_check(err) < 0 ? -1 : WALK_ON;
}

static int seal_usr(int layer, struct error *err)
{
    if (mkdirat(layer, "usr", 0755) == 0)
        return fchmodat(layer, "usr", 0755, 0) < 0 ? error_errno(err, "create /usr") : 0;
    cleanup_close int usr = openat(layer, "usr", O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (usr < 0)
        return error_set(err, ERROR_INVALID, "/usr must be a folder, not a link or a file");
    fremovexattr(usr, TEMPLATE_OPAQUE_XATTR);
    return 0;
}

int seal_layer(int layer, uid_t first_id, json_t *report, struct error *err)
{
    struct seal seal = {.first_id = first_id};
    if ((first_id && fchown(layer, 0, 0) < 0) || fchmod(layer, 0755) < 0)
        return error_errno(err, "take the layer back");
    fremovexattr(layer, TEMPLATE_OPAQUE_XATTR);
    if (walk_tree(layer, ".", seal_entry, &seal, err) < 0 || seal_usr(layer, err) < 0)
        return -1;
    json_t *counts =
        json_pack("{s:I, s:I}", "bytes", (json_int_t)seal.bytes, "files", (json_int_t)seal.files);
    return json_object_update_new(report, counts) < 0 ? error_no_memory(err) : 0;
}
