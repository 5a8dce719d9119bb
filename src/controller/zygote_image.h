/* The zygote's heap as a sealed file that it and its kernels map privately. This is part of the
 * library that its Python loads.
 *
 * For anonymous memory a fork copies, and an exit tears down, a page table entry for each page; for
 * a file's, only for those in use. And a page that a kernel has copied just to count a reference
 * can go back to the file, once the count is what it was. */
#pragma once

#include "base/error.h"

#define FOR_PYTHON __attribute__((visibility("default")))

/* Call it before the imports. It notes the memory that Python takes from then on. */
FOR_PYTHON void berth_image_watch(void);

/* Moves that memory into the file. Beside another thread, or if the host refuses the file, it
 * leaves the heap as it is and says so on stderr. After a failure the heap may be gone, so the
 * process can only exit. */
int image_seal(struct error *err);

/* In a kernel: gives up its copy of each page that is as the file has it. It does nothing beside
 * another thread, which could write between the look and the release. */
FOR_PYTHON void berth_image_shed(void);
