/* Prints the seccomp filter for a worker image, so that a pod's guest needs no libseccomp. */
#include <stdio.h>

#include "base/io.h"
#include "jail/filter.h"

int main(void)
{
    static struct filter filter;
    struct error err;
    if (filter_compile_for_pod(&filter, &err) == 0 &&
        io_write_all(STDOUT_FILENO, filter.program, filter.length * sizeof filter.program[0],
                     &err) == 0)
        return 0;
    fprintf(stderr, "pod-filter: %s\n", err.message);
    return 1;
}
