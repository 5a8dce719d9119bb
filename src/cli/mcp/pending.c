#include "cli/command.h"

const struct command mcp_command = {.name = "mcp", .summary = "Not served yet"};
