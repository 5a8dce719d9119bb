/* berth shell */
#include <string.h>

#include "base/log.h"
#include "base/random.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/interrupt.h"
#include "cli/remote.h"
#include "sandbox/terminal.h"

#define THROWAWAY_PREFIX "shell-"

static int converse(struct connection *connection, const char *session, json_t **done,
                    struct error *err)
{
    cleanup_buf struct buf url = {0};
    cleanup_buf struct buf received = {0};
    remote_session_url(&url, session);
    buf_puts(&url, "/terminal");
    console_describe(&url);
    if (buf_check(&url, err) < 0 ||
        connection_upgrade(connection, url.data, TERMINAL_PROTOCOL, &received, err) < 0)
        return -1;
    int result = console_attach(connection->client, &received, done, err);
    connection_hang_up(connection);
    if (result < 0)
        return -1;
    const json_t *error = json_object_get(*done, "error");
    return error ? error_set(err, ERROR_LOST, "%s", json_get_text(error, "message"))
                 : (int)(json_get_integer(*done, "exit_code") & 0xff);
}

static int in_throwaway_session(struct connection *connection, struct error *err)
{
    char name[sizeof THROWAWAY_PREFIX "0123456789abcdef"] = THROWAWAY_PREFIX;
    if (random_hex(name + strlen(name), sizeof name - strlen(name), err) < 0)
        return -1;
    cleanup_json json_t *done = NULL;
    int status = converse(connection, name, &done, err);

    struct error second;
    connection->interruptible = false;
    if (remote_delete_session(connection, name, &second) < 0 && second.kind != ERROR_NOT_FOUND &&
        (status >= 0 || strcmp(second.message, err->message) != 0))
        log_warn("the session %s may be left; `berth rm` deletes it: %s", name, second.message);
    return status;
}

static int run(const struct invocation *call, struct error *err)
{
    const char *session = option_value(call, "session");
    if (session && !*session)
        return command_misuse(call, "the session's name is empty");
    cleanup_connection struct connection connection = {.member = option_value(call, "member"),
                                                       .template = option_value(call, "template"),
                                                       .interruptible = true};
    if (connection_open(&connection, &call->settings, NEED_STATE_AND_CODE, err) < 0 ||
        interrupt_catch(err) < 0)
        return -1;
    if (!session)
        return in_throwaway_session(&connection, err);

    cleanup_json json_t *done = NULL;
    int status = converse(&connection, session, &done, err);
    return !connection_report(&connection, done) && status == 0 ? EXIT_BERTH_FAILED : status;
}

const struct command shell_command = {
    .name = "shell",
    .summary = "Open a terminal in a sandbox",
    .options =
        (const struct cli_option[]){
            {"session", 's', "NAME", "in this session; otherwise nothing is kept", NULL},
            TEMPLATE_OPTION,
            MEMBER_OPTION,
            {0},
        },
    .details =
        "The session is committed when the shell ends, and takes no other call until then.\n\n"
        "Exit status: the shell's own; 125 if Berth failed.\n",
    .failure_status = EXIT_BERTH_FAILED,
    .run = run,
};
