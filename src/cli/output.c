/* Names, sizes and times as text. */
#include "cli/output.h"

#include <string.h>
#include <time.h>

#include "base/log.h"
#include "base/utf8.h"
#include "cli/command.h"

void output_name(struct buf *out, const char *text)
{
    const char *end = text + strlen(text);
    for (const char *valid_end = text; text < end; text++) {
        if (text >= valid_end)
            valid_end = text + utf8_valid_prefix(text, (size_t)(end - text));
        unsigned char byte = (unsigned char)*text;
        if (text == valid_end || byte < ' ' || byte == 0x7f)
            buf_printf(out, "\\x%02x", byte);
        else if (byte == 0xc2 && (unsigned char)text[1] < 0xa0) /* U+009B is as good as ESC [. */
            buf_printf(out, "\\xc2\\x%02x", (unsigned char)*++text);
        else
            buf_append(out, text, 1);
    }
}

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
