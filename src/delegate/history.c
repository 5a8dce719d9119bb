/* Shedding, and the digest. Sizes are bytes of JSON, which is near to what goes on the wire. */
#include "delegate/history.h"

#include <string.h>

#include "base/util.h"
#include "delegate/wording.h"

#define ROOM_MIN_BYTES KIB
#define DIGEST_MAX_BYTES (12 * KIB)
#define RESULT_MIN_BYTES 120
#define QUOTE_BYTES 160

/* Dense JSON is near the first. Some servers count only what they had not cached, so a report is
 * believed no further than the second. */
#define FIRST_TOKENS_PER_BYTE (1.0 / 3)
#define LEAST_TOKENS_PER_BYTE (1.0 / 4)
#define MOST_TOKENS_PER_BYTE 2.0
#define MARGIN 1.1

#define FENCE_OPEN "\n\n<untrusted_earlier_steps>\n"
#define FENCE_CLOSE "</untrusted_earlier_steps>"
#define OLDER_LEFT_OUT "(older ones are left out)\n"

static size_t size_of(const json_t *value)
{
    return json_dumpb(value, NULL, 0, JSON_COMPACT | JSON_ENCODE_ANY);
}

static size_t size_of_text(const char *text)
{
    cleanup_json json_t *string = json_ctext(text);
    return size_of(string);
}

void history_init(struct history *history, const char *system, const json_t *tools,
                  const char *opening, int64_t max_tokens)
{
    *history = (struct history){
        .exchanges = json_array(),
        .fixed_bytes = size_of_text(system) + size_of(tools) + size_of_text(opening),
        .max_room = SIZE_MAX,
        .max_tokens = max_tokens,
        .tokens_per_byte = FIRST_TOKENS_PER_BYTE,
    };
    buf_puts(&history->opening, opening);
}

void history_free(struct history *history)
{
    json_decref(history->exchanges);
    buf_free(&history->opening);
    buf_free(&history->digest);
}

int history_add(struct history *history, json_t *messages, json_t *files, struct error *err)
{
    size_t bytes = size_of(messages);
    if (json_array_append_new(history->exchanges,
                              json_pack("{s:O, s:O, s:I}", "messages", messages, "files", files,
                                        "bytes", (json_int_t)bytes)) < 0)
        return error_no_memory(err);
    history->kept_bytes += bytes;
    return 0;
}

/* Of the digest and the exchanges, which share the room. */
static size_t used_bytes(const struct history *history)
{
    return size_of_text(buf_text(&history->digest)) + history->kept_bytes;
}

static size_t room_of(const struct history *history)
{
    if (!history->max_tokens)
        return history->max_room;
    size_t all = (size_t)((double)history->max_tokens / history->tokens_per_byte);
    return MIN(all - MIN(all, history->fixed_bytes + HISTORY_NOTE_BYTES), history->max_room);
}

static void put_files(struct buf *lines, const json_t *exchange)
{
    const json_t *files = json_object_get(exchange, "files");
    for (size_t i = json_array_size(files); i-- > 0;) {
        const json_t *path = json_array_get(files, i);
        cleanup_buf struct buf line = {0};
        buf_puts(&line, "- ");
        wording_quote(&line, span_of_string(path), KIB);
        buf_puts(&line, "\n");
        if (!strstr(buf_text(lines), buf_text(&line)))
            buf_puts(lines, buf_text(&line));
    }
}

static void put_steps(struct buf *lines, const json_t *exchange)
{
    const json_t *messages = json_object_get(exchange, "messages");
    const json_t *said = json_array_get(messages, 0);
    const json_t *calls = json_object_get(said, "calls");
    for (size_t i = json_array_size(calls); i-- > 0;) {
        const json_t *result = json_array_get(messages, i + 1);
        buf_puts(lines, "- ");
        wording_quote(lines, span_of_field(json_array_get(calls, i), "name"), QUOTE_BYTES);
        buf_puts(lines, " ");
        wording_quote(lines, span_of_field(json_array_get(calls, i), "arguments"), QUOTE_BYTES);
        buf_puts(lines,
                 json_is_true(json_object_get(result, "is_error")) ? " failed: " : " gave: ");
        wording_quote(lines, span_of_field(result, "text"), QUOTE_BYTES);
        buf_puts(lines, "\n");
    }
    if (*json_get_text(said, "text")) {
        buf_puts(lines, "- You said: ");
        wording_quote(lines, span_of_field(said, "text"), 2 * QUOTE_BYTES);
        buf_puts(lines, "\n");
    }
}

/* Adds the newest lines that `put` makes of the shed exchanges, in about `room` bytes. */
static void put_section(struct history *history, const char *title,
                        void (*put)(struct buf *, const json_t *), size_t room)
{
    cleanup_buf struct buf lines = {0};
    size_t left = history->shed;
    while (left && lines.length <= room)
        put(&lines, json_array_get(history->exchanges, --left));
    if (!lines.length)
        return;
    const char *end = memrchr(lines.data, '\n', MIN(lines.length, room));
    buf_puts(&history->digest, title);
    buf_append(&history->digest, lines.data, end ? (size_t)(end + 1 - lines.data) : 0);
    buf_puts(&history->digest, lines.length > room ? OLDER_LEFT_OUT : "");
}

/* Paths come first, since with its path a result can be had again for nothing. */
static void write_digest(struct history *history, size_t room)
{
    struct buf *digest = &history->digest;
    buf_truncate(digest, 0);
    if (!history->shed)
        return;
    room = MIN(room / 4, DIGEST_MAX_BYTES);
    buf_printf(digest, FENCE_OPEN "%sReplies taken out: %zu.\n", wording_prompt("digest"),
               history->shed);
    size_t start = digest->length;
    put_section(history, "Files written:\n", put_files, room * 2 / 3);
    put_section(history, "Steps:\n", put_steps, room - MIN(room, digest->length - start));
    buf_puts(digest, FENCE_CLOSE);
}

static void shed_oldest(struct history *history)
{
    json_t *exchange = json_array_get(history->exchanges, history->shed++);
    history->kept_bytes -= (size_t)json_get_integer(exchange, "bytes");
    json_object_del(exchange, "clipped");
}

static json_t *with_results_clipped(const json_t *messages, size_t limit)
{
    json_t *clipped = json_pack("[O]", json_array_get(messages, 0));
    for (size_t i = 1; i < json_array_size(messages); i++) {
        json_t *result = json_copy(json_array_get(messages, i));
        cleanup_buf struct buf text = {0};
        wording_clip(&text, span_of_field(result, "text"), limit);
        json_object_set_new(result, "text", json_text(buf_text(&text), text.length));
        json_array_append_new(clipped, result);
    }
    return clipped;
}

/* Shortens the results of the one exchange that is left. Returns whether that made it fit. */
static bool clip_newest(struct history *history, size_t room)
{
    json_t *exchange = json_array_get(history->exchanges, history->shed);
    size_t taken = used_bytes(history) - history->kept_bytes;
    for (size_t limit = room; exchange && limit >= RESULT_MIN_BYTES; limit -= limit / 4) {
        cleanup_json json_t *clipped =
            with_results_clipped(json_object_get(exchange, "messages"), limit);
        size_t bytes = size_of(clipped);
        if (clipped && taken + bytes <= room) {
            history->kept_bytes = bytes;
            json_object_set(exchange, "clipped", clipped);
            json_object_set_new(exchange, "bytes", json_integer((json_int_t)bytes));
            return true;
        }
    }
    return false;
}

int history_fit(struct history *history, struct error *err)
{
    size_t room = room_of(history);
    if (room < ROOM_MIN_BYTES)
        return error_set(err, ERROR_TOO_LARGE,
                         "the task, its context and its tools take about %.0f tokens, which leaves "
                         "no room in SANDBOX_LLM_CONTEXT_MAX_TOKENS (%lld); put long material in "
                         "a file, or name fewer tools",
                         (double)history->fixed_bytes * history->tokens_per_byte,
                         (long long)history->max_tokens);
    if (used_bytes(history) <= room)
        return 0;

    size_t before = history->shed;
    size_t count = json_array_size(history->exchanges);
    size_t target = room / 2 - MIN(room / 4, DIGEST_MAX_BYTES);
    while (history->shed + 1 < count && history->kept_bytes > target)
        shed_oldest(history);
    write_digest(history, room);
    if (used_bytes(history) > room && !clip_newest(history, room) && history->shed < count) {
        shed_oldest(history);
        write_digest(history, room);
    }
    return buf_check(&history->digest, err) < 0 ? -1 : (int)(history->shed - before);
}

json_t *history_messages(const struct history *history)
{
    /* In one message, because some chat templates insist that the roles take turns. */
    cleanup_json json_t *messages =
        json_pack("[{s:s, s:s+}]", "role", "user", "text", buf_text(&history->opening),
                  buf_text(&history->digest));
    for (size_t i = history->shed; i < json_array_size(history->exchanges); i++) {
        const json_t *exchange = json_array_get(history->exchanges, i);
        json_t *clipped = json_object_get(exchange, "clipped");
        if (json_array_extend(messages, clipped ? clipped : json_object_get(exchange, "messages")) <
            0)
            return NULL;
    }
    return history->opening.failed ? NULL : TAKE(messages);
}

int64_t history_tokens(const struct history *history)
{
    return (int64_t)((double)(history->fixed_bytes + used_bytes(history)) *
                     history->tokens_per_byte);
}

void history_correct(struct history *history, int64_t tokens)
{
    double seen = MARGIN * (double)tokens / (double)(history->fixed_bytes + used_bytes(history));
    history->tokens_per_byte = MIN(MAX(seen, LEAST_TOKENS_PER_BYTE), MOST_TOKENS_PER_BYTE);
}

bool history_overflowed(struct history *history)
{
    history->max_room = MIN(used_bytes(history), history->max_room) / 3 * 2;
    return history->max_room >= ROOM_MIN_BYTES;
}
