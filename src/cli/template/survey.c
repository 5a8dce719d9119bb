/* Looking for interpreters and what the kernels need beside them. */
#include "cli/template/survey.h"

#include <glob.h>
#include <string.h>
#include <sys/stat.h>

#include "base/util.h"

#define USUAL_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* Where kernels/node/system.js looks. */
#define NODE_LIBRARIES                                                                     \
    "{/usr/share/nodejs,/usr/lib/*-linux-gnu/nodejs,/usr/lib/node_modules,/usr/local/lib/" \
    "node_modules}"

static void find_program(const char *folders, const char *name, json_t *report, const char *field)
{
    while (*folders && !json_object_get(report, field)) {
        size_t length = strcspn(folders, ":");
        cleanup_buf struct buf path = {0};
        buf_printf(&path, "%.*s/%s", (int)length, folders, name);
        struct stat status;
        if (*folders == '/' && stat(buf_text(&path), &status) == 0 && S_ISREG(status.st_mode) &&
            status.st_mode & S_IXUSR)
            json_object_set_new(report, field, json_string(path.data));
        folders += length + (folders[length] == ':');
    }
}

void survey_programs(const json_t *env, json_t *report)
{
    const char *path = "";
    for (size_t i = 0; i < json_array_size(env); i++) {
        const char *variable = json_c_string(json_array_get(env, i));
        if (variable && strncmp(variable, "PATH=", strlen("PATH=")) == 0)
            path = variable + strlen("PATH=");
    }
    const char *const lists[] = {path, USUAL_PATH};
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        find_program(lists[i], "python3", report, "python");
        find_program(lists[i], "node", report, "node");
        find_program(lists[i], "bash", report, "bash");
    }
}

static bool exists(const char *pattern)
{
    glob_t found = {0};
    bool any = glob(pattern, GLOB_BRACE | GLOB_NOSORT, NULL, &found) == 0;
    globfree(&found);
    return any;
}

int survey_prefix_length(const char *program)
{
    const char *name = strrchr(program, '/');
    const char *folder = name ? memrchr(program, '/', (size_t)(name - program)) : NULL;
    return folder ? (int)(folder - program) : 0;
}

/* Under the program's own prefix, as in a virtual environment, or that of what it is a link to. */
static bool has_module(const char *python, const char *module)
{
    cleanup_free char *real = realpath(python, NULL);
    const char *const programs[] = {python, real ? real : python};
    for (size_t i = 0; i < ARRAY_SIZE(programs); i++) {
        cleanup_buf struct buf pattern = {0};
        buf_printf(&pattern, "%.*s/{lib,lib64,local/lib}/python3*/*-packages/%s",
                   survey_prefix_length(programs[i]), programs[i], module);
        if (exists(buf_text(&pattern)))
            return true;
    }
    return false;
}

static void survey_python(const char *python, json_t *lacks)
{
    if (!*python) {
        json_push_text(lacks, "Python cells will not run: the image has no python3");
        return;
    }
    bool ipython = has_module(python, "IPython");
    bool cloudpickle = has_module(python, "cloudpickle");
    if (!ipython || !cloudpickle)
        json_push_text(lacks,
                       "Python cells will not run: %s lacks %s%s%s; pip install that in the image, "
                       "or add it with `berth template create --from`",
                       python, ipython ? "" : "IPython", ipython || cloudpickle ? "" : " and ",
                       cloudpickle ? "" : "cloudpickle");
}

static void survey_node(const char *node, json_t *lacks)
{
    if (!*node)
        json_push_text(lacks,
                       "JavaScript and TypeScript cells will not run: the image has no node");
    else if (!exists(NODE_LIBRARIES "/acorn") || !exists(NODE_LIBRARIES "/acorn-walk"))
        json_push_text(lacks, "JavaScript and TypeScript cells need acorn, which the image lacks; "
                              "add `npm install -g acorn acorn-walk esbuild` to it");
    else if (!exists("/usr/{,local/}bin/esbuild") && !exists(NODE_LIBRARIES "/esbuild"))
        json_push_text(lacks, "TypeScript cells will not run: the image has no esbuild; add `npm "
                              "install -g esbuild` to it");
}

void survey_lacks(json_t *report)
{
    json_t *lacks = json_array();
    survey_python(json_get_text(report, "python"), lacks);
    survey_node(json_get_text(report, "node"), lacks);
    if (!*json_get_text(report, "bash"))
        json_push_text(lacks, "shell cells and commands will not run: the image has no bash");
    json_object_set_new(report, "lacks", lacks);
}
