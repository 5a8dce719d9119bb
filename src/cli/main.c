/* The table of commands. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/util.h"
#include "cli/command.h"
#include "http/client.h"

const struct command *const all_commands[] = {
    &run_command,        &shell_command,    &cp_command,      &ls_command,       &rm_command,
    &mcp_command,        &delegate_command, &plugin_command,  &template_command, &serve_command,
    &status_command,     &key_command,      &reap_command,    &doctor_command,   &settings_command,
    &controller_command, &backup_command,   &restore_command, &manual_command,   NULL,
};

static int usage(FILE *to, int status)
{
    fputs("Berth runs untrusted Python, JavaScript and shell code in a sandbox.\n\n"
          "Usage: berth COMMAND [OPTIONS]\n\n",
          to);
    for (size_t i = 0; all_commands[i]; i++)
        fprintf(to, "  %-12s%s\n", all_commands[i]->name, all_commands[i]->summary);
    fputs("\n`berth COMMAND --help` says more. `berth --version` prints the version.\n", to);
    return status;
}

/* Or a socket that we open could become the place where messages are printed. */
static void fill_standard_descriptors(void)
{
    int fd;
    while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO)
        continue;
    close_fd(&fd);
}

int main(int argc, char **argv)
{
    fill_standard_descriptors();
    http_client_prepare();
    if (argc < 2)
        return usage(stderr, EXIT_USAGE);
    const char *name = argv[1];
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0)
        return usage(stdout, EXIT_SUCCESS);
    if (strcmp(name, "--version") == 0)
        return puts("berth " BERTH_VERSION) < 0;

    for (size_t i = 0; all_commands[i]; i++)
        if (strcmp(name, all_commands[i]->name) == 0)
            return command_main(all_commands[i], argc - 1, argv + 1);
    log_error("unknown command %s (see `berth --help`)", name);
    return EXIT_USAGE;
}
