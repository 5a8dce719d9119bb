/* Drafts. They are copied into place, not renamed: the file then keeps its inode, and so its other
 * names, its owner and its readers; and watchers see a write. */
#include "guest/filesystem/draft.h"

#include "base/io.h"
#include "base/util.h"

#define PIECE_BYTES (256 * KIB)

/* Not every container runtime has O_TMPFILE. */
static int open_in_pod(void)
{
    char path[] = "/tmp/.draft-XXXXXX";
    int draft = mkostemp(path, O_CLOEXEC);
    if (draft >= 0)
        unlink(path);
    return draft;
}

int draft_open(const struct guest *guest, struct error *err)
{
    struct layers layers = guest->workspace.layers;
    int draft = layers.in_pod ? open_in_pod()
                              : openat(layers.fd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    return draft < 0 ? error_errno(err, "make room for a file") : draft;
}

int draft_pour(int draft, int file, struct error *err)
{
    cleanup_free char *piece = malloc(PIECE_BYTES);
    if (!piece)
        return error_no_memory(err);
    for (off_t offset = 0;;) {
        ssize_t got = pread(draft, piece, PIECE_BYTES, offset);
        if (got <= 0)
            return got ? error_errno(err, "read a draft") : 0;
        if (fallocate(draft, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, PIECE_BYTES) < 0 &&
            errno != EOPNOTSUPP)
            return error_errno(err, "free a draft");
        if (io_write_all(file, piece, (size_t)got, err) < 0)
            return -1;
        offset += got;
    }
}
