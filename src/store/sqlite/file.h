/* Opening an SQLite file in a folder that is known only by its descriptor. */
#pragma once

#include <sqlite3.h>

#define SQLITE_RECORDS_FILE "records.db"

/* As sqlite3_open_v2. `dir` must stay open for as long as the connection does. */
int sqlite_open_in(int dir, const char *name, int flags, sqlite3 **out);
