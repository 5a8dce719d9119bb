/* Saving data in the session's sandbox, with a receipt. */
#pragma once

#include "tools/results/answer.h"
#include "tools/results/shape.h"
#include "tools/tool.h"

#define RESULT_FILE_MAX_ROWS 50000
#define RESULT_FILE_MAX_BYTES (10 * MIB)

/* Zero-initialise it. */
struct spill {
    struct shape shape; /* of what the file holds */
    struct span data;
    struct buf path;
    struct buf cut; /* holds `data` if that is less than the whole */
    struct buf cut_notice;
};

/* Chooses the file's name and content, and writes nothing. `source` may be NULL. */
int spill_plan(struct spill *spill, const char *tool, const struct shape *shape,
               const struct block *source, struct error *err);
/* Appends the receipt. `extra` is an object of further fields, or NULL. */
void spill_receipt(const struct spill *spill, json_t *extra, size_t head_bytes, struct buf *out);
/* Writes a file that the model will be told to read, and so fails if it would be gone by then. */
int spill_write_file(struct tool_scope *scope, const char *path, struct span data,
                     struct error *err);
/* Writes the file, and notes it in the session's memory. */
int spill_write(const struct spill *spill, struct tool_scope *scope, const char *tool,
                const json_t *arguments, struct error *err);

void spill_free(struct spill *spill);
#define cleanup_spill __attribute__((cleanup(spill_free)))

/* Appends "the first 100 of 5000 rows", or the like in bytes. */
void spill_tell_cut(struct buf *out, const struct shape *whole, const struct shape *kept,
                    size_t kept_bytes);
