/* berth rm */

#include "base/log.h"
#include "base/util.h"
#include "cli/command.h"
#include "cli/remote.h"

/* Returns 1 if the file is gone but the commit failed. */
static int remove_one(struct connection *connection, const char *operand, struct error *err)
{
    cleanup_remote struct remote remote = {0};
    remote_parse(&remote, operand);
    if (buf_check(&remote.session, err) < 0)
        return -1;
    if (!remote.session.length)
        return error_set(err, ERROR_INVALID, "the session's name is empty");
    if (!remote.path)
        return remote_delete_session(connection, buf_text(&remote.session), err);
    /* Most likely it is "$session:$file" with nothing in $file. */
    if (!*remote.path)
        return error_set(err, ERROR_INVALID, "give a path, or no colon to delete the session");

    cleanup_buf struct buf url = {0};
    cleanup_json json_t *reply = NULL;
    remote_file_url(&url, buf_text(&remote.session), remote.path);
    if (buf_check(&url, err) < 0 ||
        connection_call(connection, "DELETE", url.data, NULL, &reply, err) < 0)
        return -1;
    return !connection_report(connection, reply);
}

static int run(const struct invocation *call, struct error *err)
{
    if (!call->operand_count)
        return command_misuse(call, "give a SESSION, or SESSION:PATH");
    cleanup_connection struct connection connection = {.member = option_value(call, "member")};
    if (connection_open(&connection, &call->settings, NEED_STATE, err) < 0)
        return -1;

    int status = EXIT_SUCCESS;
    for (size_t i = 0; i < call->operand_count; i++) {
        int result = remove_one(&connection, call->operands[i], err);
        if (result < 0 && err->kind == ERROR_NOT_FOUND && option_value(call, "force"))
            continue;
        if (result < 0)
            log_error("%s: %s", call->operands[i], err->message);
        status = result ? EXIT_FAILURE : status;
    }
    return status;
}

const struct command rm_command = {
    .name = "rm",
    .operands = "(SESSION | SESSION:PATH)...",
    .summary = "Delete sessions, or files and folders in them",
    .options =
        (const struct cli_option[]){
            {"force", 'f', NULL, "pass over what does not exist", NULL},
            MEMBER_OPTION,
            {0},
        },
    .details = "A folder goes with all that is in it. Nothing can be brought back.\n",
    .run = run,
};
