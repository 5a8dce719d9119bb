/* Messages on standard error. */
#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/buf.h"
#include "base/io.h"
#include "base/utf8.h"
#include "base/util.h"

void log_line(const char *level, const char *fmt, ...)
{
    char text[2 * ERROR_MESSAGE_MAX];
    va_list args;
    va_start(args, fmt);
    vsnprintf(text, sizeof text, fmt, args);
    va_end(args);

    cleanup_buf struct buf line = {0};
    buf_printf(&line, "berth: %s", level);
    utf8_put_printable(&line, text);
    buf_puts(&line, "\n");
    struct error ignored;
    io_write_all(STDERR_FILENO, line.data, line.length, &ignored);
}
