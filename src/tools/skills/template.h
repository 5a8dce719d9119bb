/* Putting arguments into a skill's instructions. Pure. */
#pragma once

#include "base/json.h"

#define TEMPLATE_NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
/* The argument that every skill takes, and that $ARGUMENTS stands for. */
#define TEMPLATE_FREE_TEXT "arguments"

/* `declared` is an array of {name, required}. */
bool template_declares(const json_t *declared, const char *name);

/* Appends `text` with $NAME, ${NAME} and {{NAME}} replaced, in one pass, so that no value is ever
 * expanded. NAME is ARGUMENTS, one that is declared, or a key of `constants`; any other is left as
 * it is. An argument that the text has no place for is added at its end. `given` may be NULL. */
int template_render(const char *text, const json_t *declared, const json_t *given,
                    const json_t *constants, struct buf *out, struct error *err);
