/* The list of contexts, in memory and in a snapshot. */
#include "guest/contexts/table.h"

#include <stdio.h>
#include <string.h>

#include "base/io.h"
#include "base/random.h"
#include "base/util.h"
#include "guest/checkpoint.h"
#include "guest/home.h"

#define LIST_NAME "contexts.json"
#define LIST_PATH CHECKPOINT_FOLDER "/" LIST_NAME
#define LIST_MAX_BYTES MIB
#define COUNT_MAX (INT64_C(1) << 53)

static const struct language {
    const char *name;
    enum kernel_kind kind;
    int default_kernel; /* one of the two that every guest has, or -1 for any other */
} languages[] = {
    {"python", KERNEL_PYTHON, KERNEL_PYTHON},
    {"javascript", KERNEL_NODE, KERNEL_NODE},
    {"typescript", KERNEL_NODE, -1},
    {"bash", KERNEL_BASH, -1},
};

static const struct language *language_named(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(languages); i++)
        if (strcmp(name, languages[i].name) == 0)
            return &languages[i];
    return NULL;
}

/* Past the end of the list if there is no such context. */
static size_t index_of(const struct contexts *all, const char *id)
{
    size_t i = 0;
    while (i < json_array_size(all->list) &&
           strcmp(json_get_text(json_array_get(all->list, i), "id"), id) != 0)
        i++;
    return i;
}

static json_t *with_id(const struct contexts *all, const char *id)
{
    return json_array_get(all->list, index_of(all, id));
}

static json_t *default_of(const struct contexts *all, const char *language)
{
    size_t i;
    json_t *context;
    json_array_foreach (all->list, i, context)
        if (json_is_true(json_object_get(context, "is_default")) &&
            strcmp(json_get_text(context, "language"), language) == 0)
            return context;
    return NULL;
}

static int free_kernel(const struct contexts *all)
{
    bool taken[KERNELS_MAX] = {false};
    for (size_t i = 0; i < json_array_size(all->list); i++)
        taken[json_get_integer(json_array_get(all->list, i), "kernel")] = true;
    int kernel = KERNELS_BUILT_IN;
    while (taken[kernel])
        kernel++;
    return kernel;
}

/* A NULL `id` makes one up. Returns the list's own object. */
static json_t *add(struct contexts *all, const char *id, const char *name, const char *cwd,
                   bool is_default, struct error *err)
{
    char new_id[CONTEXT_ID_SIZE];
    const struct language *language = language_named(name);
    if (!language) {
        error_format(err, ERROR_INVALID, "no context can run %.40s", name);
        return NULL;
    }
    if (json_array_size(all->list) == CONTEXTS_MAX) {
        error_format(err, ERROR_TOO_LARGE, "a sandbox may have %d contexts; remove one first",
                     CONTEXTS_MAX);
        return NULL;
    }
    if (!id && random_hex(new_id, sizeof new_id, err) < 0)
        return NULL;
    int kernel =
        is_default && language->default_kernel >= 0 ? language->default_kernel : free_kernel(all);
    json_t *context =
        json_pack("{s:s, s:s, s:s, s:b, s:i, s:i}", "id", id ? id : new_id, "language", name, "cwd",
                  cwd, "is_default", is_default, "count", 0, "kernel", kernel);
    if (json_array_append_new(all->list, context) == 0)
        return context;
    error_format(err, ERROR_INTERNAL, "out of memory");
    return NULL;
}

/* The workload can write the file, so an entry that makes no sense is passed over. */
static void add_saved(struct contexts *all, const json_t *saved)
{
    const char *id = json_get_text(saved, "id");
    const char *language = json_get_text(saved, "language");
    const char *cwd = json_get_text(saved, "cwd");
    bool is_default = json_is_true(json_object_get(saved, "is_default"));
    int64_t count = 0;
    struct error ignored;
    if (strlen(id) != CONTEXT_ID_SIZE - 1 || id[strspn(id, "0123456789abcdef")] ||
        with_id(all, id) || (is_default && default_of(all, language)) ||
        strlen(cwd) > CONTEXT_CWD_MAX_BYTES ||
        json_field_integer(saved, "count", 0, COUNT_MAX, &count, &ignored) < 0)
        return;
    json_t *context = add(all, id, language, cwd, is_default, &ignored);
    json_integer_set(json_object_get(context, "count"), count);
    if (json_is_true(json_object_get(saved, "died")))
        json_object_set_new(context, "died", json_true());
}

static json_t *read_saved(void)
{
    cleanup_buf struct buf text = {0};
    json_t *saved = NULL;
    struct error ignored;
    cleanup_close int root = open("/", O_PATH | O_CLOEXEC);
    cleanup_close int fd = io_open_beneath(root, LIST_PATH, O_RDONLY | O_NONBLOCK, 0, &ignored);
    if (fd >= 0 && io_read_all(fd, LIST_MAX_BYTES, &text, &ignored) == 0)
        json_parse_object(text.data, text.length, &saved, &ignored);
    return saved;
}

static int load(struct contexts *all, struct error *err)
{
    if (all->list)
        return 0;
    if (!(all->list = json_array()))
        return error_no_memory(err);
    cleanup_json json_t *saved = read_saved();
    const json_t *list = json_object_get(saved, "contexts");
    for (size_t i = 0; i < json_array_size(list); i++)
        add_saved(all, json_array_get(list, i));
    for (size_t i = 0; !list && i < ARRAY_SIZE(languages); i++)
        if (languages[i].default_kernel >= 0 &&
            !add(all, NULL, languages[i].name, SANDBOX_HOME, true, err))
            return -1;
    return 0;
}

int contexts_save(struct contexts *all, struct error *err)
{
    SCOPED_LOCK(&all->mutex);
    if (!all->list)
        return 0;
    cleanup_json json_t *saved = json_pack("{s:O}", "contexts", all->list);
    cleanup_buf struct buf text = {0};
    json_append(&text, saved);
    cleanup_close int root = open("/", O_PATH | O_CLOEXEC);
    cleanup_close int folder =
        buf_check(&text, err) < 0 || io_make_parents_beneath(root, LIST_PATH, err) < 0
            ? -1
            : io_open_beneath(root, CHECKPOINT_FOLDER, O_RDONLY | O_DIRECTORY, 0, err);
    if (folder >= 0 && io_replace_file(folder, LIST_NAME, text.data, text.length, 0644, err) == 0)
        return 0;
    home_blame_request(err);
    return error_wrap(err, "save the list of contexts");
}

static int copy_out(const json_t *value, json_t **out, struct error *err)
{
    if (!value)
        return -1;
    return (*out = json_deep_copy(value)) ? 0 : error_no_memory(err);
}

static int not_found(const char *id, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "context %.100s was not found", id);
}

int contexts_list(struct contexts *all, json_t **list, struct error *err)
{
    SCOPED_LOCK(&all->mutex);
    return load(all, err) < 0 ? -1 : copy_out(all->list, list, err);
}

int contexts_create(struct contexts *all, const char *language, const char *cwd, json_t **context,
                    struct error *err)
{
    SCOPED_LOCK(&all->mutex);
    if (load(all, err) < 0)
        return -1;
    return copy_out(add(all, NULL, language, cwd, false, err), context, err);
}

int contexts_find(struct contexts *all, const char *id, const char *language, json_t **context,
                  struct error *err)
{
    SCOPED_LOCK(&all->mutex);
    if (load(all, err) < 0)
        return -1;
    const json_t *found = *id ? with_id(all, id) : default_of(all, language);
    if (!found && *id)
        return not_found(id, err);
    return copy_out(found ? found : add(all, NULL, language, SANDBOX_HOME, true, err), context,
                    err);
}

int contexts_enter(struct contexts *all, const json_t *context, struct kernel *kernel,
                   struct error *err)
{
    SCOPED_LOCK(&all->mutex);
    const char *id = json_get_text(context, "id");
    const struct language *language = language_named(json_get_text(context, "language"));
    if (!with_id(all, id) || !language)
        return not_found(id, err);
    if (json_get_integer(context, "kernel") >= KERNELS_BUILT_IN) {
        kernel->kind = language->kind;
        snprintf(kernel->folder, sizeof kernel->folder, "/" CHECKPOINT_FOLDER "/%s", id);
    }
    return 0;
}

static json_t *count_of(const struct contexts *all, const json_t *context)
{
    return json_object_get(with_id(all, json_get_text(context, "id")), "count");
}

int64_t contexts_count_cell(struct contexts *all, const json_t *context)
{
    SCOPED_LOCK(&all->mutex);
    json_t *count = count_of(all, context);
    json_integer_set(count, json_integer_value(count) + 1);
    return json_integer_value(count);
}

void contexts_reset(struct contexts *all, const json_t *context)
{
    SCOPED_LOCK(&all->mutex);
    json_integer_set(count_of(all, context), 0);
    json_object_del(with_id(all, json_get_text(context, "id")), "died");
}

void contexts_remove(struct contexts *all, const json_t *context)
{
    SCOPED_LOCK(&all->mutex);
    json_array_remove(all->list, index_of(all, json_get_text(context, "id")));
}

void contexts_note_death(struct contexts *all, size_t kernel)
{
    SCOPED_LOCK(&all->mutex);
    size_t i;
    json_t *context;
    json_array_foreach (all->list, i, context)
        if ((size_t)json_get_integer(context, "kernel") == kernel)
            json_object_set_new(context, "died", json_true());
}

bool contexts_take_death(struct contexts *all, const json_t *context)
{
    SCOPED_LOCK(&all->mutex);
    return json_object_del(with_id(all, json_get_text(context, "id")), "died") == 0;
}
