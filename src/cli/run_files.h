/* The files of `berth run`: those that go in, and the downloads and plots that come out. */
#pragma once

#include "base/json.h"

/* The NAME of "-:NAME", which stands for standard input; NULL for any other path. */
const char *run_files_input_name(const char *path);

/* Adds a file, standard input, or all the files of a folder, to a request's "put". *room is how
 * many more bytes may go in. */
int run_files_put(json_t *put, const char *path, size_t *room, struct error *err);

/* Saves each of a reply's "downloads" beneath `folder`. */
int run_files_save_downloads(const json_t *reply, const char *folder, struct error *err);

/* If the result is a picture, saves it as the first plot-N.* that is not there yet, and returns 1.
 */
int run_files_save_plot(const json_t *result, const char *folder, struct error *err);
