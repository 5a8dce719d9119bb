/* Changing templates. */
#include "template/store.h"

#include <openssl/sha.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/hex.h"
#include "base/io.h"
#include "base/log.h"
#include "base/random.h"
#include "base/util.h"
#include "base/walk.h"

#define TRASH_PREFIX "trash-"

static int open_folder(int dir, const char *name, struct error *err)
{
    return io_open_beneath(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, 0, err);
}

/* Opens layers/, which is also the lock on all changes: nobody but its owner can open it. */
static int lock_store(int dir, struct error *err)
{
    cleanup_close int layers = open_folder(dir, TEMPLATE_LAYERS_DIR, err);
    if (layers >= 0 && TEMP_FAILURE_RETRY(flock(layers, LOCK_EX)) < 0)
        return error_errno(err, "lock the templates");
    return take_fd(&layers);
}

int template_draft_open(int dir, struct template_draft *draft, struct error *err)
{
    cleanup_close int layers = lock_store(dir, err);
    if (layers < 0 || random_hex(draft->id, sizeof draft->id, err) < 0)
        return -1;
    if (mkdirat(layers, draft->id, 0700) < 0)
        return error_errno(err, "create a layer");
    draft->dir = dir;
    if ((draft->fd = open_folder(layers, draft->id, err)) < 0)
        return -1;
    /* A set-gid state folder would hand down a group that no jail has. */
    if (fchown(draft->fd, (uid_t)-1, getegid()) < 0 || fchmod(draft->fd, 0700) < 0)
        return error_errno(err, "create a layer");
    return flock(draft->fd, LOCK_SH) < 0 ? error_errno(err, "lock a layer") : 0;
}

void template_draft_close(struct template_draft *draft)
{
    close_fd(&draft->fd);
    if (draft->dir >= 0)
        template_collect(draft->dir);
    draft->dir = -1;
}

int template_check_new_name(const char *name, struct error *err)
{
    if (strcmp(name, TEMPLATE_HOST) == 0 || strcmp(name, TEMPLATE_DEFAULT) == 0)
        return error_set(err, ERROR_INVALID,
                         "\"%s\" is built in and cannot be changed; `berth template default NAME` "
                         "chooses another default",
                         name);
    return template_check_name(name, err);
}

/* The service reads these after it has dropped root, so the caller's umask must not hide them. */
static int write_public(int dir, const char *name, const struct buf *text, struct error *err)
{
    mode_t mask = umask(022);
    int result = buf_check(text, err) < 0
                     ? -1
                     : io_replace_file(dir, name, text->data, text->length, 0644, err);
    umask(mask);
    return result;
}

static int add_revision(json_t *description, struct error *err)
{
    cleanup_buf struct buf text = {0};
    json_append(&text, description);
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256((const unsigned char *)buf_text(&text), text.length, digest);
    char revision[TEMPLATE_DIGEST_SIZE];
    hex_encode(revision, sizeof revision, digest);
    if (json_object_update_new(description, json_pack("{s:i, s:s, s:I}", "format", TEMPLATE_FORMAT,
                                                      "revision", revision, "created_at",
                                                      (json_int_t)(clock_wall_ms() / 1000))) < 0)
        return error_no_memory(err);
    return buf_check(&text, err);
}

int template_publish(int dir, const char *name, json_t *description, struct error *err)
{
    cleanup_template struct template_info checked = {0};
    if (template_check_new_name(name, err) < 0 || add_revision(description, err) < 0 ||
        template_parse(json_incref(description), name, &checked, err) < 0)
        return -1;
    /* The layers' files first, or a power cut could leave a name for empty ones. */
    if (syncfs(dir) < 0)
        return error_errno(err, "write the template to disk");

    cleanup_buf struct buf text = {0};
    json_append(&text, description);
    buf_puts(&text, "\n");
    cleanup_close int lock = lock_store(dir, err);
    cleanup_close int names = lock < 0 ? -1 : open_folder(dir, TEMPLATE_NAMES_DIR, err);
    return names < 0 ? -1 : write_public(names, name, &text, err);
}

int template_remove(int dir, const char *name, struct error *err)
{
    cleanup_close int lock = template_check_new_name(name, err) < 0 ? -1 : lock_store(dir, err);
    cleanup_close int names = lock < 0 ? -1 : open_folder(dir, TEMPLATE_NAMES_DIR, err);
    cleanup_template struct template_info info = {0};
    if (names < 0 || (template_read(dir, name, &info, err) < 0 && err->kind != ERROR_DAMAGED))
        return -1;
    if (template_read(dir, TEMPLATE_DEFAULT, &info, err) == 0 && strcmp(info.name, name) == 0)
        return error_set(err, ERROR_CONFLICT,
                         "%s is the default; first choose another with `berth template default`",
                         name);
    if (unlinkat(names, name, 0) < 0 || fsync(names) < 0)
        return error_errno(err, "remove the template %s", name);
    return 0;
}

int template_set_default(int dir, const char *name, struct error *err)
{
    cleanup_close int lock = lock_store(dir, err);
    cleanup_template struct template_info info = {0};
    if (lock < 0 || template_read(dir, name, &info, err) < 0)
        return -1;
    cleanup_buf struct buf text = {0};
    buf_printf(&text, "%s\n", info.name);
    return write_public(dir, TEMPLATE_DEFAULT_FILE, &text, err);
}

/* Fails on a description that cannot be read, since that may name any layer. */
static int gather_named(int dir, json_t *named, struct error *err)
{
    cleanup_json json_t *names = NULL;
    if (template_names(dir, &names, err) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(names); i++) {
        cleanup_template struct template_info info = {0};
        if (template_read(dir, json_string_value(json_array_get(names, i)), &info, err) < 0)
            return -1;
        for (size_t j = 0; j < info.layer_count; j++)
            if (json_object_set_new(named, info.layers[j], json_true()) < 0)
                return error_no_memory(err);
    }
    return 0;
}

struct collection {
    const json_t *named;
    int held;
};

static int collect_layer(void *context, const struct walk_entry *entry, struct error *err)
{
    struct collection *collection = context;
    if (json_object_get(collection->named, entry->name))
        return WALK_SKIP;
    const char *doomed = entry->name;
    char trash[sizeof TRASH_PREFIX + TEMPLATE_DIGEST_SIZE];
    if (strlen(entry->name) == TEMPLATE_DIGEST_SIZE - 1) {
        cleanup_close int layer = open_folder(entry->dir, entry->name, err);
        if (layer >= 0 && flock(layer, LOCK_EX | LOCK_NB) < 0) {
            collection->held++;
            return WALK_SKIP;
        }
        snprintf(trash, sizeof trash, TRASH_PREFIX "%s", entry->name);
        if (renameat(entry->dir, entry->name, entry->dir, trash) < 0)
            return error_errno(err, "rename %s", entry->name);
        doomed = trash;
    }
    if (walk_remove(entry->dir, doomed, err) < 0)
        log_warn("the unused layer %s stays: %s", doomed, err->message);
    return WALK_SKIP;
}

int template_collect(int dir)
{
    struct error err;
    cleanup_json json_t *named = json_object();
    struct collection collection = {named, 0};
    cleanup_close int layers = lock_store(dir, &err);
    if (layers < 0 || gather_named(dir, named, &err) < 0 ||
        walk_tree(layers, ".", collect_layer, &collection, &err) < 0)
        log_warn("unused layers stay: %s", err.message);
    return collection.held;
}
