#include "cli/command.h"

const struct command delegate_command = {.name = "delegate", .summary = "Not served yet"};
