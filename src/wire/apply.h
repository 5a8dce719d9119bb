/* The apply operation: changing several files in the home folder, all or none.
 *
 *   > APPLY {steps}
 *   > for each step PATH, and unless it removes, DATA ... and END
 *   < DONE {}
 *
 * PATH holds action:u8, the SHA-256 that the file must have, and the path as a string. */
#pragma once

#define APPLY_MAX_STEPS 128
#define APPLY_MAX_FILE_BYTES ((size_t)16 << 20)

enum apply_action {
    APPLY_REPLACE, /* keeps the mode, and follows a link */
    APPLY_REMOVE,
    APPLY_CREATE, /* with the mode of the file that the step before removes; the name must be free
                   */
};
