/* Moving the heap into a file, and giving pages back to it. */
#include "controller/zygote_image.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/io.h"
#include "base/util.h"

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif
#define HUGE_PAGE (2 * MIB)

/* Python keeps small objects in pools of one size each, and pools in arenas of 1 MiB. */
#define OBJECT_STEP 16
#define OBJECT_MAX 512
#define POOL_BYTES (16 * KIB)
#define POOL_HEADER_MAX 64
/* Those beyond this many stay anonymous. */
#define ARENAS_MAX 4096
/* Of each size. It is met only by a Python whose pools are not as described. */
#define PLUGS_MAX_BYTES MIB

/* Bits of an entry in /proc/self/pagemap. */
#define PAGE_PRESENT (1ULL << 63)
#define PAGE_SWAPPED (1ULL << 62)
#define PAGE_OF_A_FILE (1ULL << 61)

/* Python's PyObjectArenaAllocator, which is the same in every version. */
struct arena_allocator {
    void *context;
    void *(*allocate)(void *context, size_t size);
    void (*release)(void *context, void *start, size_t size);
};

struct region {
    char *start;
    size_t size;
};

/* Global, as the heap is. */
static struct {
    struct arena_allocator python;
    void (*set_allocator)(struct arena_allocator *);
    char *first_break;
    struct stat file;
    char *original; /* all of the file, which has the regions one after another */
    size_t count;
    struct region regions[ARENAS_MAX + 1];
} image;

static void *allocate_arena(void *context, size_t size)
{
    void *start = image.python.allocate(context, size);
    if (start && image.count < ARENAS_MAX)
        image.regions[image.count++] = (struct region){start, size};
    return start;
}

static void release_arena(void *context, void *start, size_t size)
{
    for (size_t i = 0; i < image.count; i++)
        if (image.regions[i].start == start)
            image.regions[i] = image.regions[--image.count];
    image.python.release(context, start, size);
}

void berth_image_watch(void)
{
    void (*get_allocator)(struct arena_allocator *) =
        dlsym(RTLD_DEFAULT, "PyObject_GetArenaAllocator");
    image.set_allocator = dlsym(RTLD_DEFAULT, "PyObject_SetArenaAllocator");
    if (!get_allocator || !image.set_allocator)
        return;
    image.first_break = sbrk(0);
    get_allocator(&image.python);
    image.set_allocator(
        &(struct arena_allocator){image.python.context, allocate_arena, release_arena});
}

/* Uses up the gaps between old objects. A new object in one would cost a kernel a page's copy. */
static void plug_gaps(void)
{
    void *(*allocate)(size_t) = dlsym(RTLD_DEFAULT, "PyObject_Malloc");
    for (size_t size = OBJECT_STEP; allocate && size <= OBJECT_MAX; size += OBJECT_STEP) {
        /* Python turns to an empty pool last. */
        size_t in_this_pool = 0;
        uintptr_t pool = 0;
        for (size_t taken = 0;
             taken < PLUGS_MAX_BYTES && in_this_pool < (POOL_BYTES - POOL_HEADER_MAX) / size;
             taken += size) {
            uintptr_t next = (uintptr_t)allocate(size) / POOL_BYTES;
            in_this_pool = next == pool ? in_this_pool + 1 : 1;
            pool = next;
        }
    }

    const struct mallinfo2 heap = mallinfo2();
    const char *top = (char *)sbrk(0) - heap.keepcost;
    for (size_t taken = 0; taken < heap.fordblks; taken += OBJECT_STEP) {
        const char *volatile plug = malloc(OBJECT_STEP);
        if (!plug || plug >= top) /* NOLINT(clang-analyzer-unix.Malloc) */
            break;
    }
}

static int compare_regions(const void *a, const void *b)
{
    const char *left = ((const struct region *)a)->start;
    const char *right = ((const struct region *)b)->start;
    return (left > right) - (left < right);
}

/* The arenas and malloc's heap. Not malloc's other mappings, which realloc may grow past the file's
 * end; nor those of other allocators, which may count on MADV_DONTNEED to bring zeros. */
static void list_regions(void)
{
    const size_t page = (size_t)getpagesize();
    qsort(image.regions, image.count, sizeof *image.regions, compare_regions);
    size_t kept = 0;
    for (size_t i = 0; i < image.count; i++) {
        struct region next = image.regions[i];
        if (((uintptr_t)next.start | next.size) % page)
            continue;
        if (kept && image.regions[kept - 1].start + image.regions[kept - 1].size == next.start)
            image.regions[kept - 1].size += next.size;
        else
            image.regions[kept++] = next;
    }
    image.count = kept;

    char *start = image.first_break + -(uintptr_t)image.first_break % page;
    char *end = sbrk(0);
    end -= (uintptr_t)end % page;
    if (start < end)
        image.regions[image.count++] = (struct region){start, (size_t)(end - start)};
}

static int map_original(int file, struct error *err)
{
    size_t size = (size_t)image.file.st_size;
    char *room = mmap(NULL, size + HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        return error_errno(err, "make room for the file");
    char *aligned = room + -(uintptr_t)room % HUGE_PAGE;
    if (mmap(aligned, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, file, 0) == MAP_FAILED)
        return error_errno(err, "map the file");
    image.original = aligned;
    /* Huge pages, where they can be had, are mapped in batches, at a third of the cost. */
    madvise(image.original, size, MADV_COLLAPSE);
    /* Or no process would show the memory that the file takes. */
    madvise(image.original, size, MADV_POPULATE_READ);
    return 0;
}

/* Python does not know of the threads that libraries start. */
static bool has_one_thread(void)
{
    struct stat threads;
    return stat("/proc/self/task", &threads) == 0 && threads.st_nlink == 2 + 1;
}

/* Returns the file. What is written to the heap between this and its mapping is lost. */
static int copy_to_file(struct error *err)
{
    if (!has_one_thread())
        return error_set(err, ERROR_INVALID, "a module in SANDBOX_PYTHON_PRELOAD leaves a thread");
    plug_gaps();
    list_regions();

    cleanup_close int file = memfd_create("python-heap", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file < 0)
        return error_errno(err, "make the file");
    for (size_t i = 0; i < image.count; i++)
        if (io_write_all(file, image.regions[i].start, image.regions[i].size, err) < 0)
            return -1;
    if (fstat(file, &image.file) < 0 || fchmod(file, 0400) < 0 ||
        fcntl(file, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0)
        return error_errno(err, "seal the file");
    return map_original(file, err) < 0 ? -1 : take_fd(&file);
}

int image_seal(struct error *err)
{
    if (!image.first_break)
        return 0;
    cleanup_close int file = copy_to_file(err);
    off_t offset = 0;
    for (size_t i = 0; file >= 0 && i < image.count; offset += (off_t)image.regions[i++].size)
        if (mmap(image.regions[i].start, image.regions[i].size, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_FIXED, file, offset) == MAP_FAILED)
            return error_errno(err, "map the heap from its file");
    image.set_allocator(&image.python);
    if (file < 0)
        dprintf(STDERR_FILENO, "the zygote's heap is not a file, so kernels cost more: %s\n",
                err->message);
    return 0;
}

static bool is_as_in_file(uint64_t entry, const char *page, const char *original, size_t size)
{
    if (entry & PAGE_SWAPPED)
        return false;
    return !(entry & PAGE_PRESENT) || (entry & PAGE_OF_A_FILE) || memcmp(page, original, size) == 0;
}

static void shed_mapping(int pagemap, char *start, const char *end, const char *original)
{
    const size_t page = (size_t)getpagesize();
    uint64_t entries[512];
    char *unchanged = start; /* from here up to `at` */
    char *at = start;
    while (at < end) {
        size_t count = MIN(ARRAY_SIZE(entries), (size_t)(end - at) / page);
        if (pread(pagemap, entries, count * sizeof *entries,
                  (off_t)((uintptr_t)at / page * sizeof *entries)) !=
            (ssize_t)(count * sizeof *entries))
            break;
        for (size_t i = 0; i < count; i++, at += page) {
            if (is_as_in_file(entries[i], at, original + (at - start), page))
                continue;
            if (unchanged < at)
                madvise(unchanged, (size_t)(at - unchanged), MADV_DONTNEED);
            unchanged = at + page;
        }
    }
    madvise(unchanged, (size_t)(at - unchanged), MADV_DONTNEED);
}

/* By the kernel's own list, because a freed arena's place may hold anonymous memory by now. */
static void shed_if_of_file(int pagemap, const char *line)
{
    void *start, *end;
    size_t offset;
    unsigned major, minor;
    uintmax_t inode;
    if (strstr(line, "python-heap") && /* NOLINTNEXTLINE(cert-err34-c) */
        sscanf(line, "%p-%p rw-p %zx %x:%x %ju", &start, &end, &offset, &major, &minor, &inode) ==
            6 &&
        makedev(major, minor) == image.file.st_dev && inode == image.file.st_ino)
        shed_mapping(pagemap, start, end, image.original + offset);
}

void berth_image_shed(void)
{
    if (!image.original || !has_one_thread())
        return;
    cleanup_close int pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    FILE *maps = pagemap < 0 ? NULL : fopen("/proc/self/maps", "re");
    if (!maps)
        return;

    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    for (char line[PATH_MAX + 256]; fgets(line, sizeof line, maps);)
        shed_if_of_file(pagemap, line);
    sigprocmask(SIG_SETMASK, &before, NULL);
    fclose(maps);
    madvise(image.original, (size_t)image.file.st_size, MADV_DONTNEED);
}
