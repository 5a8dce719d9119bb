/* Finding out which languages a root file system can run, by looking and without running anything
 * in it. For the confined unpacker only. */
#pragma once

#include "base/json.h"

/* Sets "python", "node" and "bash" in the report to those programs that are found by the PATH in
 * `env`, an array of NAME=VALUE, or in the usual places. */
void survey_programs(const json_t *env, json_t *report);

/* After that: sets "lacks" to a sentence for each language that cannot run. */
void survey_lacks(json_t *report);

/* The length of PREFIX in PREFIX/bin/python3. It looks at no file. */
int survey_prefix_length(const char *program);
