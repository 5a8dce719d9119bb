#include "cli/command.h"

const struct command plugin_command = {.name = "plugin", .summary = "Not served yet"};
