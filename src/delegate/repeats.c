/* Telling "never" from "later". */
#include "delegate/repeats.h"

#include <string.h>

#include "base/util.h"
#include "delegate/wording.h"

#define KEPT_MAX_BYTES 600

/* A false match costs one more call. A missed one loses a call that was right to repeat. */
static const char *const passing_words[] = {
    "again",         "authenticat",
    "authoriz",      "bad gateway",
    "busy",          "cancel",
    "capacity",      "connect",
    "credential",    "deadline",
    "deadlock",      "econn",
    "exhausted",     "expired",
    "in progress",   "internal",
    "later",         "locked",
    "log in",        "may have",
    "network",       "not available",
    "not ready",     "overload",
    "pending",       "quota",
    "rate limit",    "rate-limit",
    "rate_limit",    "ratelimit",
    "retry",         "server error",
    "sign in",       "socket",
    "temporar",      "throttl",
    "timed out",     "timedout",
    "timeout",       "too many requests",
    "unavailable",   "unexpected error",
    "unknown error", "unreachable",
    "went wrong",    " yet",
    "no such host",  "unknown host",
    "-32603",
};

/* An error must blame the call to be settled: "fetch failed" says nothing about the next try. */
static const char *const lasting_words[] = {
    "-32601",      "-32602",       "bad request", "denied",        "does not exist", "forbidden",
    "invalid",     "is required",  "malformed",   "missing",       "must be",        "no such",
    "not allowed", "not found",    "not of type", "not permitted", "not supported",  "syntax",
    "unknown",     "unrecognized", "unsupported", "validation",
};

static bool is_passing_status(long status)
{
    return status / 100 == 5 || status == 401 || status == 408 || status == 425 || status == 429;
}

static bool is_lasting_status(long status)
{
    return status == 400 || status == 403 || status == 404 || status == 405 || status == 410 ||
           status == 422;
}

static bool has_status(const char *text, bool (*is_wanted)(long))
{
    while (*(text += strcspn(text, "0123456789"))) {
        size_t digits = strspn(text, "0123456789");
        if (digits == 3 && is_wanted(strtol(text, NULL, 10)))
            return true;
        text += digits;
    }
    return false;
}

static bool has_word(const char *text, const char *const words[], size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcasestr(text, words[i]))
            return true;
    return false;
}

static bool is_refused_for_good(const struct tool_result *result)
{
    const char *text = buf_text(&result->text);
    /* One whose reason is in a file is ambiguous. */
    if (!result->is_error || strstr(text, "too_large_to_return") ||
        has_word(text, passing_words, ARRAY_SIZE(passing_words)) ||
        has_status(text, is_passing_status))
        return false;
    return has_word(text, lasting_words, ARRAY_SIZE(lasting_words)) ||
           has_status(text, is_lasting_status);
}

void repeats_key(struct buf *key, const char *tool, const json_t *arguments)
{
    cleanup_json json_t *given = tool_without_nulls(arguments);
    cleanup_free char *text = json_dumps(given, JSON_COMPACT | JSON_SORT_KEYS);
    buf_printf(key, "%s %s", tool, text ? text : "");
    key->failed |= !text;
}

void repeats_learn(struct repeats *repeats, const char *key, const struct tool_result *result)
{
    if (!result->empty && !is_refused_for_good(result))
        return;
    if (!repeats->settled)
        repeats->settled = json_object();
    cleanup_buf struct buf kept = {0};
    wording_clip(&kept, span_of(&result->text), KEPT_MAX_BYTES);
    json_object_set_new(repeats->settled, key,
                        json_pack("{s:o, s:b}", "text", json_text(buf_text(&kept), kept.length),
                                  "is_error", result->is_error));
}

bool repeats_answer(struct repeats *repeats, const char *key, struct tool_result *result)
{
    const json_t *first = json_object_get(repeats->settled, key);
    if (!first)
        return false;
    result->is_error = json_is_true(json_object_get(first, "is_error"));
    buf_printf(&result->text,
               "%s\n[Not run again: you have already made this very call, and %s. Change the "
               "arguments, or do without it.]",
               json_get_text(first, "text"),
               result->is_error ? "it was refused for a reason that will not change"
                                : "it found nothing");
    if (++repeats->in_a_row >= REPEATS_BEFORE_NOTICE)
        buf_printf(&result->text, "\n%s", wording_prompt("repeats"));
    return true;
}
