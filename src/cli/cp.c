/* berth cp */
#include "cli/cp.h"

#include <string.h>

#include "base/log.h"
#include "base/util.h"
#include "cli/command.h"
#include "cli/interrupt.h"

void cp_leave_out(struct copy *copy, const char *path, bool is_link)
{
    progress_clear(&copy->progress);
    log_warn("%s is left out: it is %s", path, is_link ? "a link" : "neither a file nor a folder");
}

static bool is_remote(const char *operand)
{
    cleanup_remote struct remote remote = {0};
    remote_parse(&remote, operand);
    return remote.path != NULL;
}

static int copy_all(const struct invocation *call, struct copy *copy, const char *target,
                    struct error *err)
{
    cleanup_remote struct remote remote = {0};
    remote_parse(&remote, target);
    if (connection_open(&copy->connection, &call->settings, NEED_STATE, err) < 0)
        return -1;
    /* Standard output leaves nothing to tidy, and a write to it may never return. */
    if (strcmp(target, "-") != 0 && interrupt_catch(err) < 0)
        return -1;
    return remote.path ? cp_in(copy, &remote, err) : cp_out(copy, target, err);
}

static int run(const struct invocation *call, struct error *err)
{
    if (call->operand_count < 2)
        return command_misuse(call, "give a source and a destination");
    size_t count = call->operand_count - 1;
    const char *target = call->operands[count];
    for (size_t i = 0; i < count; i++) {
        if (is_remote(call->operands[i]) == is_remote(target))
            return command_misuse(call, "one side must be SESSION:PATH, and the other local");
        if (count > 1 && strcmp(call->operands[i], "-") == 0)
            return command_misuse(call, "- must be the only source");
    }

    bool to_screen = strcmp(target, "-") == 0 && isatty(STDOUT_FILENO);
    struct copy copy = {.connection = {.member = option_value(call, "member"),
                                       .template = option_value(call, "template"),
                                       .interruptible = true},
                        .progress = progress_start(!option_value(call, "quiet") && !to_screen),
                        .sources = call->operands,
                        .source_count = count};
    int result = copy_all(call, &copy, target, err);
    progress_clear(&copy.progress);
    connection_close(&copy.connection);
    return result < 0 ? -1 : copy.failed;
}

const struct command cp_command = {
    .name = "cp",
    .operands = "(LOCAL... SESSION:PATH | SESSION:PATH... LOCAL)",
    .summary = "Copy files and folders into or out of a session",
    .options =
        (const struct cli_option[]){
            {"recursive", 'r', NULL, "changes nothing: folders are always copied", NULL},
            {"quiet", 'q', NULL, "show no progress", NULL},
            TEMPLATE_OPTION,
            MEMBER_OPTION,
            {0},
        },
    .details =
        "PATH is relative to the session's home folder. Destinations are as for cp -r. LOCAL may\n"
        "be - for standard input or output. Links inside folders are reported and left out.\n",
    .run = run,
};
