/* The line of Python that loads a saved result. Its pieces are in loaders.json. */
#pragma once

#include "tools/results/shape.h"

void loader_append(struct buf *out, const struct shape *shape, const char *path);
