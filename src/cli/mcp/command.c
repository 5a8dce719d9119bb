/* berth mcp */
#include "cli/command.h"

#include <ctype.h>
#include <string.h>

#include "base/hash.h"
#include "base/log.h"
#include "base/utf8.h"
#include "base/util.h"
#include "cli/mcp/project.h"
#include "cli/mcp/relay.h"
#include "cli/remote.h"
#include "session/session.h"

#define READABLE_MAX_BYTES 48

/* The folder's own name, in a form that needs no quotes in a shell, and a digest of its path. */
static int name_after(const char *folder, struct buf *name, struct error *err)
{
    cleanup_free char *path = realpath(folder, NULL);
    if (!path)
        return error_errno(err, "find the folder %s, to name a session after it", folder);
    const char *base = strrchr(path, '/') + 1;
    size_t length = utf8_valid_prefix(base, strnlen(base, READABLE_MAX_BYTES));
    for (size_t i = 0; i < length; i++) {
        bool is_plain = (unsigned char)base[i] > '\x7f' || isalnum(base[i]) || base[i] == '_' ||
                        (base[i] == '.' && name->length);
        if (is_plain)
            buf_append(name, &base[i], 1);
        else if (name->length && name->data[name->length - 1] != '-')
            buf_puts(name, "-");
    }
    if (!name->length)
        buf_puts(name, "folder");
    uint64_t digest = hash_bytes(HASH_START, path, strlen(path));
    buf_printf(name, "%s%08x", name->length && name->data[name->length - 1] == '-' ? "" : "-",
               (unsigned)(digest ^ digest >> 32));
    return buf_check(name, err);
}

static int run(const struct invocation *call, struct error *err)
{
    struct relay_config config = {.settings = &call->settings,
                                  .session = option_value(call, "session"),
                                  .member = option_value(call, "member"),
                                  .template = option_value(call, "template")};
    if (config.session && session_check_name(config.session, err) < 0)
        return command_misuse(call, err->message);
    const char *folder = option_value(call, "project");
    if (folder && !*folder)
        return command_misuse(call, "the project's folder is empty; name one, or leave it out");
    cleanup_buf struct buf name = {0};
    if (!config.session) {
        /* Many clients start their servers in / or the home folder, whatever is open in them. */
        if (name_after(folder ? folder : ".", &name, err) < 0)
            return -1;
        config.session = name.data;
    }
    if (folder && project_open(folder, config.settings, config.session, config.member,
                               &config.project, err) < 0)
        return error_wrap(err, "--project");
    log_info("serving MCP on standard input and output, in the session %s", config.session);
    int status = relay_run(&config, err);
    project_close(config.project);
    return status;
}

const struct command mcp_command = {
    .name = "mcp",
    .summary = "Give an MCP client a lasting sandbox, over standard input and output",
    .options =
        (const struct cli_option[]){
            {"session", 's', "NAME", "in this session; otherwise in one named after the folder",
             NULL},
            {"project", 0, "DIR", "add the tools copy_in and copy_out, for this folder", NULL},
            TEMPLATE_OPTION,
            MEMBER_OPTION,
            {0},
        },
    .details = "An MCP client runs this command; put it in that client's list of servers.\n",
    .run = run,
};
