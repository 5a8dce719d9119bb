/* The two jobs of the confined unpacker. Both report "notes", and those of "python", "node" and
 * "bash" that they find. */
#pragma once

#include "cli/template/confine.h"

/* Makes one tree of all the layers of an image. The argument is the wanted tag, or NULL. It also
 * reports "env", "workdir", "source" and "lacks". */
unpacker unpack_image;

/* Makes a layer of a session's changes. The argument is the JSON array of its template's ENV. */
unpacker unpack_changes;
