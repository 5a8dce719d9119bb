/* Files in and out of `berth run`. */
#include "cli/run_files.h"

#include <string.h>

#include "base/base64.h"
#include "base/io.h"
#include "base/log.h"
#include "base/util.h"
#include "base/walk.h"
#include "cli/remote.h"

struct upload {
    json_t *put;
    const char *top; /* where the folder goes in the sandbox */
    size_t *room;
};

/* An entry without a name is standard input. */
static int add_file(const struct upload *upload, const struct walk_entry *entry, const char *target,
                    struct error *err)
{
    cleanup_buf struct buf data = {0};
    if ((entry->name ? io_read_file(entry->dir, entry->name, *upload->room, &data, err)
                     : io_read_all(STDIN_FILENO, *upload->room, &data, err)) < 0)
        return err->kind != ERROR_TOO_LARGE
                   ? -1
                   : error_set(err, ERROR_TOO_LARGE,
                               "the files do not fit in one request (SANDBOX_REQUEST_MAX_BYTES)");
    *upload->room -= data.length;
    json_t *name = json_string(target);
    if (!name)
        return error_set(err, ERROR_INVALID, "the name %s is not UTF-8", target);
    bool executable = S_ISREG(entry->status.st_mode) && entry->status.st_mode & S_IXUSR;
    json_t *file = json_pack("{s:o, s:o, s:b}", "path", name, "base64",
                             base64_encode(buf_text(&data), data.length), "executable", executable);
    return json_array_append_new(upload->put, file) < 0 ? error_no_memory(err) : 0;
}

static int add_entry(void *context, const struct walk_entry *entry, struct error *err)
{
    const struct upload *upload = context;
    if (S_ISDIR(entry->status.st_mode) && !entry->closed)
        return WALK_ON;
    /* A link could lead to something that the user never meant to hand to untrusted code. */
    if (!S_ISREG(entry->status.st_mode)) {
        log_warn("%s is left out: it is not a regular file or a readable folder", entry->path);
        return WALK_SKIP;
    }
    cleanup_buf struct buf target = {0};
    buf_printf(&target, "%s/%s", upload->top, entry->path);
    return buf_check(&target, err) < 0 ? -1 : add_file(upload, entry, target.data, err);
}

const char *run_files_input_name(const char *path)
{
    return strncmp(path, "-:", 2) == 0 ? path + 2 : strcmp(path, "-") == 0 ? "" : NULL;
}

int run_files_put(json_t *put, const char *path, size_t *room, struct error *err)
{
    const char *input_name = run_files_input_name(path);
    if (input_name && !*input_name)
        return error_set(err, ERROR_INVALID, "give standard input a name: --put -:NAME");
    if (input_name)
        return add_file(&(struct upload){put, ".", room}, &(struct walk_entry){0}, input_name, err);

    struct walk_entry top = {.dir = AT_FDCWD, .name = path};
    if (stat(path, &top.status) < 0)
        return error_errno(err, "--put %s", path);

    /* Like `cp -r PATH ~`: only the last name is kept. */
    cleanup_buf struct buf name = {0};
    path_last_name(&name, path);
    if (buf_check(&name, err) < 0)
        return -1;
    struct upload upload = {put, name.data, room};
    int result = S_ISDIR(top.status.st_mode) ? walk_tree(AT_FDCWD, path, add_entry, &upload, err)
                                             : add_file(&upload, &top, name.data, err);
    return result < 0 ? error_wrap(err, "--put %s", path) : 0;
}

static int open_folder(const char *folder, struct error *err)
{
    if (io_make_dirs(AT_FDCWD, folder, 0777, err) < 0)
        return -1;
    int dir = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return dir < 0 ? error_errno(err, "open %s", folder) : dir;
}

static void log_saved(const char *folder, const char *path)
{
    bool here = strcmp(folder, ".") == 0;
    log_info("saved %s%s%s", here ? "" : folder, here ? "" : "/", path);
}

int run_files_save_downloads(const json_t *reply, const char *folder, struct error *err)
{
    const json_t *downloads = json_object_get(reply, "downloads");
    for (size_t i = 0; i < json_array_size(downloads); i++) {
        const json_t *download = json_array_get(downloads, i);
        const char *path = "";
        bool executable = false;
        cleanup_buf struct buf data = {0};
        cleanup_close int dir = open_folder(folder, err);
        if (dir < 0 || json_field_string(download, "path", &path, err) < 0 ||
            json_field_bool(download, "executable", &executable, err) < 0 ||
            base64_decode(json_object_get(download, "base64"), &data, err) < 0)
            return -1;
        cleanup_close int file = io_create_beneath(dir, path, executable ? 0777 : 0666, err);
        if (file < 0 || io_write_all(file, data.data, data.length, err) < 0)
            return error_wrap(err, "save %s", path);
        log_saved(folder, path);
    }
    return 0;
}

static int save_numbered(const char *folder, const char *ending, const struct buf *data,
                         struct error *err)
{
    cleanup_close int dir = open_folder(folder, err);
    for (unsigned number = 1; dir >= 0; number++) {
        cleanup_buf struct buf name = {0};
        buf_printf(&name, "plot-%u.%s", number, ending);
        cleanup_close int file =
            io_open_beneath(dir, buf_text(&name), O_WRONLY | O_CREAT | O_EXCL, 0666, err);
        if (file < 0 && err->errnum == EEXIST)
            continue;
        if (file < 0 || io_write_all(file, data->data, data->length, err) < 0)
            break;
        log_saved(folder, name.data);
        return 1;
    }
    return error_wrap(err, "save a plot (choose another folder with --out)");
}

int run_files_save_plot(const json_t *result, const char *folder, struct error *err)
{
    static const char *const formats[] = {"png", "jpeg", "pdf", "svg"};
    for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
        const json_t *picture = json_object_get(result, formats[i]);
        cleanup_buf struct buf data = {0};
        if (!picture)
            continue;
        if (strcmp(formats[i], "svg") == 0)
            buf_append(&data, json_string_value(picture), json_string_length(picture));
        else if (base64_decode(picture, &data, err) < 0)
            return error_wrap(err, "a picture from the sandbox");
        return save_numbered(folder, formats[i], &data, err);
    }
    return 0;
}
