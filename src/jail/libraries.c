/* Marking mappings as not to be inherited. */
#include "jail/libraries.h"

#include <link.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int withhold(struct dl_phdr_info *library, size_t size, void *context)
{
    (void)size;
    bool *past_libc = context;
    const uintptr_t page = (uintptr_t)getpagesize();
    /* Not AT_BASE, which is 0 if the loader was run as the program. */
    bool is_loader = library->dlpi_addr == _r_debug.r_ldbase;
    for (size_t i = 0; *past_libc && !is_loader && i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *part = &library->dlpi_phdr[i];
        uintptr_t start = library->dlpi_addr + part->p_vaddr;
        if (part->p_type == PT_LOAD) /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
            madvise((void *)(start - start % page), start % page + part->p_memsz, MADV_DONTFORK);
    }
    *past_libc |= strstr(library->dlpi_name, "/libc.so.") != NULL;
    return 0;
}

void libraries_withhold_from_children(void)
{
    /* A preloaded library may stand in for any call of libc's, and use any other library. */
    if (getenv("LD_PRELOAD") || access("/etc/ld.so.preload", F_OK) == 0)
        return;
        /* A sanitizer's runtime looks at every library when it reports. */
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
    dl_iterate_phdr(withhold, &(bool){false});
#else
    (void)withhold;
#endif
}
