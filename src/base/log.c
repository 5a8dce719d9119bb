/* The form of the log's lines. */
#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/log_sink.h"
#include "base/utf8.h"
#include "base/util.h"

#define TEXT_MAX_BYTES 256
#define KEY_PREFIX "e2b_"
#define KEY_DIGITS 40
#define BARE "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-:/@+*{}()"

static const struct {
    const char *name, *label;
} levels[] = {
    [LEVEL_DEBUG] = {"debug", ""},
    [LEVEL_INFO] = {"info", ""},
    [LEVEL_WARNING] = {"warning", "warning: "},
    [LEVEL_ERROR] = {"error", "error: "},
    [LEVEL_AUDIT] = {"audit", ""},
};

/* Global, as standard error is. It is set before there are threads. */
static struct {
    bool configured, json;
    enum log_level least;
} config = {.least = LEVEL_INFO};

static _Thread_local char request[REQUEST_ID_SIZE];

int log_configure(const char *format, const char *level, struct error *err)
{
    bool json = strcasecmp(format, "json") == 0;
    if (*format && !json && strcasecmp(format, "text") != 0)
        return error_set(err, ERROR_INVALID,
                         "SANDBOX_LOG_FORMAT is \"%.64s\", but must be text or json", format);
    config.json = json;
    const char *name = !*level ? "info" : strcasecmp(level, "warn") == 0 ? "warning" : level;
    for (enum log_level each = LEVEL_DEBUG; each < LEVEL_AUDIT; each++) {
        if (strcasecmp(name, levels[each].name) == 0) {
            config.least = each;
            config.configured = true;
            log_sink_never_stall();
            return 0;
        }
    }
    return error_set(err, ERROR_INVALID,
                     "SANDBOX_LOG_LEVEL is \"%.64s\", but must be debug, info, warning or error",
                     level);
}

bool log_keeps(enum log_level level)
{
    return config.configured && level >= config.least;
}

bool log_is_json(void)
{
    return config.json;
}

void log_set_request(const char *id)
{
    snprintf(request, sizeof request, "%s", id);
}

const char *log_request(void)
{
    return request;
}

json_t *log_text(const char *text)
{
    if (!text)
        return NULL;
    /* With room for a key that begins just before the cut. */
    char copy[TEXT_MAX_BYTES + sizeof KEY_PREFIX + KEY_DIGITS];
    snprintf(copy, sizeof copy, "%s", text);
    for (char *at = copy; (at = strstr(at, KEY_PREFIX));) {
        at += strlen(KEY_PREFIX);
        if (strspn(at, "0123456789abcdef") >= KEY_DIGITS)
            memset(at, '*', KEY_DIGITS);
    }
    return json_text(copy, strnlen(copy, TEXT_MAX_BYTES));
}

static int append_piece(const char *data, size_t size, void *line)
{
    buf_append(line, data, size);
    return 0;
}

static void put_json(struct buf *line, const json_t *value)
{
    size_t flags = JSON_COMPACT | JSON_ENSURE_ASCII | JSON_ENCODE_ANY | JSON_REAL_PRECISION(12);
    line->failed |= json_dump_callback(value, append_piece, line, flags) < 0;
}

static void put_pairs(struct buf *line, json_t *fields)
{
    const char *name;
    json_t *value;
    json_object_foreach (fields, name, value) {
        const char *text = json_c_string(value);
        buf_printf(line, " %s=", name);
        if (text && *text && !text[strspn(text, BARE)])
            buf_puts(line, text);
        else
            put_json(line, value);
    }
}

static json_t *time_now(void)
{
    int64_t now = clock_wall_ms();
    char text[32] = "";
    struct tm parts;
    if (gmtime_r(&(time_t){now / 1000}, &parts))
        strftime(text, sizeof text, "%FT%T", &parts);
    return json_sprintf("%s.%03dZ", text, (int)(now % 1000));
}

static void write_event(enum log_level level, const char *event, json_t *fields)
{
    cleanup_buf struct buf line = {0};
    cleanup_json json_t *all =
        json_pack("{s:o, s:s*, s:s*, s:s*}", "time", time_now(), "level",
                  config.json ? levels[level].name : NULL, "event", config.json ? event : NULL,
                  "request_id", *request ? request : NULL);
    json_object_update_new(all, fields);
    if (config.json) {
        put_json(&line, all);
    } else {
        buf_printf(&line, "berth: %s%s", levels[level].label, event);
        put_pairs(&line, all);
    }
    log_sink_put(&line, level == LEVEL_AUDIT);
}

void log_event(enum log_level level, const char *event, json_t *fields)
{
    if (level >= config.least)
        write_event(level, event, fields);
    else
        json_decref(fields);
}

void log_audit(const char *action, const char *target, const char *by, const struct error *failure)
{
    log_event(LEVEL_AUDIT, "audit",
              json_pack("{s:s, s:o*, s:s, s:o*}", "action", action, "target", log_text(target),
                        "outcome", failure ? "failed" : "ok", "by", log_text(by)));
}

PRINTF_LIKE(3, 0)
static void write_message(enum log_level level, const char *label, const char *fmt, va_list args)
{
    char text[2 * ERROR_MESSAGE_MAX];
    vsnprintf(text, sizeof text, fmt, args);
    if (config.json) {
        write_event(level, "message", json_pack("{s:o}", "message", json_ctext(text)));
        return;
    }
    cleanup_buf struct buf line = {0};
    buf_printf(&line, "berth: %s", label);
    utf8_put_printable(&line, text);
    if (*request && config.configured)
        buf_printf(&line, " request_id=%s", request);
    log_sink_put(&line, false);
}

void log_message(enum log_level level, const char *fmt, ...)
{
    if (level < config.least)
        return;
    va_list args;
    va_start(args, fmt);
    write_message(level, levels[level].label, fmt, args);
    va_end(args);
}

void log_line(const char *label, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    write_message(LEVEL_INFO, label, fmt, args);
    va_end(args);
}
