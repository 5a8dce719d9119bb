/* Making each jail's clone cheaper. */
#pragma once

/* Leaves the libraries that only other libraries need out of every child of this process. They are
 * most of its mappings, which a clone copies and the exec then tears down. A child may still call
 * libc, and all that comes before it in the loader's order, which is what could interpose. Where
 * a library is preloaded, it does nothing. */
void libraries_withhold_from_children(void);
