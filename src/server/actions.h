/* Which requests get an audit line. */
#pragma once

#include "http/server.h"

/* For http_config. Every DELETE, and whatever an admin's route changes, has a name. */
const char *action_name(const struct http_call *call, const struct http_route *route);
