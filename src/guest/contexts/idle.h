/* Dropping what a context's threads and children print between its cells. A server that a cell has
 * started would otherwise stand still as soon as its log had filled the pipe. */
#pragma once

#include "guest/kernel.h"

/* The caller holds the kernel's mutex. Call it as often as you like; it lasts as long as anything
 * can write to the pipes of the kernel's present process. */
void idle_output_drop(struct kernel *kernel);
