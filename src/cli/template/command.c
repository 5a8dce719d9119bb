/* berth template: its actions and their options. */
#include <string.h>

#include "base/log.h"
#include "base/util.h"
#include "cli/remote.h"
#include "cli/template/actions.h"

int actions_open_templates(const struct invocation *call, struct error *err)
{
    if (*call->settings.url)
        log_warn(
            "this acts on the templates of this machine's state folder, whatever SANDBOX_URL is");
    cleanup_close int state = state_dir_enter(&call->settings, err);
    int dir = state < 0 ? -1 : templates_open(state, err);
    /* What a command that was killed has left, and what sandboxes have let go of since. */
    if (dir >= 0)
        template_collect(dir);
    return dir;
}

static int action_remove(const struct invocation *call, struct error *err)
{
    cleanup_close int dir = actions_open_templates(call, err);
    if (dir < 0)
        return -1;
    int held = template_collect(dir);
    if (template_remove(dir, call->operands[1], err) < 0)
        return -1;
    if (template_collect(dir) > held)
        log_info(
            "sandboxes still use its files; a later `berth template` command will remove them");
    return 0;
}

static int action_default(const struct invocation *call, struct error *err)
{
    cleanup_close int dir = actions_open_templates(call, err);
    if (dir < 0)
        return -1;
    bool chooses = call->operand_count > 1;
    if (chooses && template_set_default(dir, call->operands[1], err) < 0)
        return -1;
    cleanup_template struct template_info info = {0};
    cleanup_buf struct buf text = {0};
    if (template_read(dir, TEMPLATE_DEFAULT, &info, err) < 0)
        return -1;
    if (chooses && info.layer_count && (!info.python || *info.python))
        making_tell_of_zygote(call, info.name);
    if (chooses)
        return 0;
    buf_printf(&text, "%s\n", info.name);
    return command_print(&text, err);
}

static const struct cli_action actions[] = {
    {"import", 2, 3, "image preload json", action_import},
    {"create", 2, 2, "requirements from index-url wheels allow preload json", action_create},
    {"save", 2, 2, "session member preload json", action_save},
    {"ls", 1, 1, "json", action_list},
    {"list", 1, 1, "json", action_list},
    {"show", 2, 2, "json", action_show},
    {"rm", 2, 2, "", action_remove},
    {"default", 1, 2, "", action_default},
    {0},
};

static int run(const struct invocation *call, struct error *err)
{
    return command_run_action(call, actions,
                              "say import NAME [FILE], create NAME -r FILE, save NAME -s SESSION, "
                              "ls, show NAME, rm NAME, or default [NAME]",
                              err);
}

const struct command template_command = {
    .name = "template",
    .operands = "ACTION",
    .summary = "Make and manage the file systems that sandboxes start from",
    .options =
        (const struct cli_option[]){
            {"preload", 0, "LIST", "modules that its Python has imported already", NULL},
            {"image", 0, "TAG", "import: which image, if the archive holds several", NULL},
            {"requirements", 'r', "FILE", "create: what pip installs; may be repeated", NULL},
            {"from", 0, "NAME", "create: the template to add to, if not the default", NULL},
            {"index-url", 0, "URL", "create: the index (default: PIP_INDEX_URL, or PyPI)", NULL},
            {"wheels", 0, "DIR", "create: install from these files, with no index", NULL},
            {"allow", 0, "LIST", "create: what pip may reach besides its index", NULL},
            {"session", 's', "NAME", "save: the session", NULL},
            MEMBER_OPTION,
            {"json", 0, NULL, "print descriptions as JSON", NULL},
            {0},
        },
    .details =
        "Actions:\n"
        "  import NAME [FILE]      from `docker save` or an OCI archive, or standard input\n"
        "  create NAME -r FILE     with what pip installs, in a sandbox\n"
        "  save NAME -s SESSION    with what a session has installed\n"
        "  ls                      list them; * marks the default\n"
        "  show NAME\n"
        "  rm NAME\n"
        "  default [NAME]          choose the default, or print it\n\n"
        "`save` takes /usr, /etc, /opt and most of /var, and of the home folder only\n"
        "~/.local/{bin,include,lib} and ~/node_modules. Everybody who uses the template can\n"
        "read them. A running service takes up each change with its next call.\n",
    .run = run,
};
