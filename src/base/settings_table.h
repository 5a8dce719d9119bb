/* The table of settings, for the two files that read it. */
#pragma once

#include "base/settings.h"

/* Ends with an entry whose name is NULL. */
extern const struct setting settings_table[];
