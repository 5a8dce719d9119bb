/* Checking environment variables. */
#include "base/variables.h"

#include <string.h>

bool variable_is_name(const char *name)
{
    return *name && !strchr(name, '=');
}

int variables_check(json_t *variables, const char *field, struct error *err)
{
    const char *name;
    json_t *value;
    json_object_foreach (variables, name, value) {
        if (!variable_is_name(name))
            return error_set(
                err, ERROR_INVALID,
                "in \"%s\", \"%.100s\" cannot name a variable: it is empty or has a '='", field,
                name);
        if (!json_c_string(value))
            return error_set(err, ERROR_INVALID,
                             "in \"%s\", the variable %.100s must be a string with no NUL", field,
                             name);
    }
    return 0;
}
