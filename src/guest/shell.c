/* Starting a bash command. */
#include "guest/shell.h"

#include <string.h>
#include <sys/mman.h>

#include "base/io.h"
#include "base/util.h"
#include "guest/programs.h"
#include "wire/messages.h"

/* The kernel takes at most 128 KiB in one argument. */
#define INLINE_CODE_MAX (100 * KIB)

/* Turns a JSON array of strings into an argv, which borrows them. */
static char **to_vector(const json_t *strings)
{
    char **vector = strings ? calloc(json_array_size(strings) + 1, sizeof *vector) : NULL;
    for (size_t i = 0; vector && i < json_array_size(strings); i++)
        vector[i] = (char *)json_string_value(json_array_get(strings, i));
    return vector;
}

static bool overridden(const json_t *additions, const char *entry)
{
    cleanup_free char *name = strndup(entry, strcspn(entry, "="));
    return json_object_get(additions, name) != NULL;
}

static json_t *environment_with(json_t *additions)
{
    json_t *entries = json_array();
    for (char **entry = environ; *entry; entry++)
        if (!overridden(additions, *entry))
            json_array_append_new(entries, json_string(*entry));

    const char *name;
    json_t *value;
    json_object_foreach (additions, name, value)
        json_array_append_new(entries, json_sprintf("%s=%s", name, json_string_value(value)));
    return entries;
}

int shell_spawn(struct spawner *spawner, struct process *process, const struct packet_fds *theirs,
                const json_t *arguments, json_t *variables, const struct spawn_options *options,
                struct error *err)
{
    cleanup_json json_t *environment = environment_with(variables);
    cleanup_free char **argv = to_vector(arguments);
    cleanup_free char **envp = to_vector(environment);
    if (!argv || !argv[0] || !envp)
        return error_no_memory(err);
    /* E2B's clients ask for bash by this name too, and an image may have it elsewhere. */
    char bash[SETUP_PATH_SIZE];
    if (strcmp(argv[0], BASH_PATH) == 0) {
        if (program_find(spawner->setup, PROGRAM_BASH, bash, err) < 0)
            return -1;
        argv[0] = bash;
    }
    return process_spawn_with(spawner, process, theirs, argv, envp, options, err);
}

static int pass_as_file(const json_t *code, struct packet_fds *theirs, struct error *err)
{
    int file = memfd_create("script", MFD_CLOEXEC);
    if (file < 0)
        return error_errno(err, "hold the script");
    theirs->fd[theirs->count++] = file;
    return io_write_all(file, json_string_value(code), json_string_length(code), err);
}

int shell_start(struct spawner *spawner, const json_t *request, struct process *process,
                struct error *err)
{
    cleanup_fds struct packet_fds theirs = {0};
    if (process_connect(process, false, &theirs, err) < 0)
        return -1;

    json_t *code = json_object_get(request, "code");
    const char *filename = json_string_value(json_object_get(request, "filename"));
    const char *folder = *spawner->setup->workload.workdir ? SANDBOX_HOME "/" : "";
    cleanup_json json_t *arguments = NULL;
    if (filename)
        arguments = json_pack("[s, s, s+]", BASH_PATH, "--", folder, filename);
    else if (json_string_length(code) <= INLINE_CODE_MAX)
        arguments = json_pack("[s, s, s, O, s]", BASH_PATH, "-c", "--", code, "bash");
    else if (pass_as_file(code, &theirs, err) == 0)
        arguments = json_pack("[s, s]", BASH_PATH, "/dev/fd/3");
    else
        return -1;
    json_array_extend(arguments, json_object_get(request, "args"));

    return shell_spawn(spawner, process, &theirs, arguments, json_object_get(request, "env"),
                       &(struct spawn_options){0}, err);
}

int shell_start_interactive(struct spawner *spawner, const json_t *request, struct process *process,
                            struct error *err)
{
    cleanup_fds struct packet_fds theirs = {0};
    if (process_connect_terminal(process, request, false, &theirs, err) < 0)
        return -1;
    const char *term = json_get_text(request, "term");
    /* Input from a pipe comes as "dumb", and a tab in it must not ask for completion. */
    const char *editing = strcmp(term, "dumb") == 0 ? "--noediting" : NULL;
    cleanup_json json_t *arguments = json_pack("[s, s*, s]", BASH_PATH, editing, "-i");
    cleanup_json json_t *variables =
        json_pack("{s:s, s:s}", "TERM", term, "PS1", "\\u@\\h:\\w\\$ ");
    return shell_spawn(spawner, process, &theirs, arguments, variables, &(struct spawn_options){0},
                       err);
}
