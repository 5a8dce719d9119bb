/* The man page and the shells' completions, made from the tables of commands and settings. */
#pragma once

#include "cli/command.h"

/* Appends the sections on the commands and the settings, as roff. */
void manual_put_sections(struct buf *out);

/* Appends a line for each word that may follow `berth`, or `berth NAME` if NAME is not NULL. After
 * a tab comes what it means. */
void manual_put_words(const char *name, struct buf *out);
