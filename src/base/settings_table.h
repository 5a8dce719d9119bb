/* The table of settings, for the files that go through all of it. */
#pragma once

#include "base/settings.h"

/* Ends with an entry whose name is NULL. */
extern const struct setting settings_table[];
