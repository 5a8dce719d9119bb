/* Names, sizes and times as text. */
#include "cli/output.h"

#include <string.h>
#include <time.h>

#include "base/log.h"
#include "cli/command.h"

void output_size(struct buf *out, int width, int64_t bytes)
{
    double size = (double)bytes / 1024;
    const char *unit = "KMGTPE";
    for (; size >= 1024; unit++)
        size /= 1024;
    if (bytes < 1024)
        buf_printf(out, "%*lld", width, (long long)bytes);
    else
        buf_printf(out, "%*.1f%c", width ? width - 1 : 0, size, *unit);
}

void output_time(struct buf *out, int64_t seconds)
{
    time_t moment = seconds;
    struct tm local;
    char text[32] = "?";
    if (localtime_r(&moment, &local))
        strftime(text, sizeof text, "%Y-%m-%d %H:%M", &local);
    buf_printf(out, "%-16s", text);
}

int output_json(const json_t *value, struct error *err)
{
    cleanup_buf struct buf text = {0};
    json_append(&text, value);
    buf_puts(&text, "\n");
    return command_print(&text, err);
}

void output_log_each(const json_t *texts)
{
    for (size_t i = 0; i < json_array_size(texts); i++)
        if (json_is_string(json_array_get(texts, i)))
            log_info("%s", json_string_value(json_array_get(texts, i)));
}
