/* Choosing the image in an archive: by this machine's platform, and by name if there are several.
 * For the confined unpacker only. */
#pragma once

#include "cli/template/bundle.h"

/* `wanted` is one of the image's tags, or NULL. The caller owns *image, which has "config" (the
 * document), "id" (its digest), "layers" (for bundle_find, the lowest first) and "tags". */
int choose_image(const struct bundle *bundle, const char *wanted, json_t **image,
                 struct error *err);
