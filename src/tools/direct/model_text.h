/* Shaping text for a model to read, and reading the paths that it writes. Pure. */
#pragma once

#include "base/json_scan.h"
#include "base/settings.h"

/* As git does, take a file for binary if a NUL comes this early. */
#define MODEL_SNIFFED_BYTES 8000

/* How much more may follow `text` in a tool's result. Some of SANDBOX_MAX_OUTPUT_BYTES is held back
 * for what the session may add, such as a failed commit. */
size_t model_text_room(const struct settings *settings, const struct buf *text);

/* Adds a newline unless the text is empty or ends in one. */
void model_text_end_line(struct buf *text);

/* Appends the text without a terminal's colour and cursor codes. */
void model_text_plain(struct buf *out, struct span text);

/* Appends the text on one line and with no "<", so that it can neither close a fence nor pass for
 * another entry. */
void model_text_inert(struct buf *out, struct span text);

/* Appends each line as it was last drawn: a progress bar redraws its own after a bare CR. */
void model_text_settled(struct buf *out, struct span text);

/* At most `limit` bytes from the start, or from the end, in whole characters; and in whole lines if
 * that costs little. */
struct span model_text_head(struct span text, size_t limit);
struct span model_text_tail(struct span text, size_t limit);

/* sandbox_path_clean, but "~" is the home folder, as it is in the code that a model writes. */
int model_path_clean(const char *path, struct buf *clean, struct error *err);
