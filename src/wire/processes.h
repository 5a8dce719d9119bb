/* The PROCESS operation: commands, which are processes that belong to no stream.
 *
 * The request names an `action`. All but start and list also select a command, by `pid` or `tag`.
 *
 *   start    > {argv, env, home, cwd?, root, stdin, terminal?: {rows, columns}, life_ms, tag?,
 *               config}, and then as for connect. A `life_ms` of 0 is no limit.
 *
 *   connect  < EVENT {pid}
 *            < STDOUT and STDERR, or a terminal's DATA: what it prints from now on
 *            < DONE {exit_code or signal, why?}
 *
 *   list     < for each that has not ended EVENT {pid, tag?, config}; DONE {}
 *
 *   input    > {bytes, terminal}
 *            < EVENT {}, once there is room. So a caller that gives up has written nothing.
 *            > DATA, of that many bytes
 *            < DONE {}
 *
 *   close    < DONE {}. Its stdin ends after the input that is waiting.
 *
 *   signal   > {number}
 *            < DONE {}
 *
 *   resize   > {terminal: {rows, columns}}
 *            < DONE {}
 *
 * A FAILED may be ERROR_BUSY, for the limits below. */
#pragma once

#include "base/util.h"

/* For one sandbox. Listeners and writers together leave other calls some of a channel's streams. */
#define COMMANDS_MAX 192
#define COMMAND_LISTENERS_MAX 192
#define COMMAND_WRITERS_MAX 32
#define COMMAND_RESULTS_KEPT 256
#define COMMAND_INPUT_TOTAL_BYTES (32 * MIB)

#define COMMAND_TAG_MAX_BYTES 256
#define COMMAND_CONFIG_MAX_BYTES MIB
#define COMMAND_INPUT_MAX_BYTES (8 * MIB) /* in one request */
/* With this much unread, further input waits. */
#define COMMAND_INPUT_FULL_BYTES MIB

/* With this much queued for a listener, the command waits for it. But once it has kept other
 * listeners waiting for so long in all, it is dropped. */
#define COMMAND_BACKLOG_BYTES (512 * KIB)
#define COMMAND_HOLD_UP_MS 2000
