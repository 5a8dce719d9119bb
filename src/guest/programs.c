/* Finding the interpreters. */
#include "guest/programs.h"

#include <stdio.h>
#include <unistd.h>

#include "base/util.h"

static const struct {
    const char *name, *usual, *runs;
} programs[] = {
    [PROGRAM_PYTHON] = {"python3", PYTHON_PATH, "Python"},
    [PROGRAM_NODE] = {"node", "/usr/bin/node", "JavaScript or TypeScript"},
    [PROGRAM_BASH] = {"bash", BASH_PATH, "shell commands"},
};

static bool try_path(char path[SETUP_PATH_SIZE], const char *start, const char *end)
{
    snprintf(path, SETUP_PATH_SIZE, "%s%s", start, end);
    return *path && access(path, X_OK) == 0;
}

int program_find(const struct guest_setup *setup, enum program program, char path[SETUP_PATH_SIZE],
                 struct error *err)
{
    const char *name = programs[program].name;
    /* The host's Python and bash are the distribution's, whatever else is in /usr/local. */
    bool local_first = *setup->template || program == PROGRAM_NODE;
    if (try_path(path, setup->programs[program], "") ||
        (local_first && try_path(path, "/usr/local/bin/", name)) ||
        try_path(path, programs[program].usual, "") || !*setup->template)
        return 0;
    return error_set(err, ERROR_INVALID,
                     "the template %s has no %s, so it cannot run %s; add it to the image, or "
                     "choose another template",
                     setup->template, name, programs[program].runs);
}
