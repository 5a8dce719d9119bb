/* The line of progress. */
#include "cli/progress.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/util.h"
#include "cli/output.h"

#define REDRAW_MS 100
#define ERASE_LINE "\r\033[K"
/* A line that wrapped could not be erased. */
#define WRAP_OFF "\033[?7l"
#define WRAP_ON "\033[?7h"

struct progress progress_start(bool wanted)
{
    return (struct progress){.enabled = wanted && isatty(STDERR_FILENO)};
}

void progress_file(struct progress *progress, const char *name, int64_t size)
{
    progress->files++;
    progress->name = name;
    progress->size = size;
    progress->done = 0;
}

void progress_add(struct progress *progress, int64_t bytes)
{
    progress->done += bytes;
    if (!progress->enabled || clock_now_ms() < progress->due_ms)
        return;
    cleanup_buf struct buf line = {0};
    buf_printf(&line, ERASE_LINE WRAP_OFF "file %lld  ", (long long)progress->files);
    output_size(&line, 7, progress->done);
    if (progress->size > 0) {
        buf_puts(&line, " of ");
        output_size(&line, 0, progress->size);
        buf_printf(&line, " %3.0f%%", 100 * (double)progress->done / (double)progress->size);
    }
    buf_puts(&line, "  ");
    utf8_put_printable(&line, progress->name);
    buf_puts(&line, WRAP_ON);
    struct error ignored;
    io_write_all(STDERR_FILENO, line.data, line.length, &ignored);
    progress->on_screen = true;
    progress->due_ms = clock_now_ms() + REDRAW_MS;
}

void progress_clear(struct progress *progress)
{
    struct error ignored;
    if (progress->on_screen)
        io_write_all(STDERR_FILENO, ERASE_LINE, sizeof ERASE_LINE - 1, &ignored);
    progress->on_screen = false;
}
