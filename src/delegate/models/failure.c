/* What a model server's error means. */
#include "delegate/models/failure.h"

#include <curl/curl.h>
#include <string.h>

#include "base/util.h"
#include "delegate/models/provider.h"
#include "http/client.h"

#define WAIT_MAX_MS (INT64_C(1000) * 86400 * 365)

#define PHRASES(...) ((const char *const[]){__VA_ARGS__, NULL})

static const char *const overflow_phrases[] = {
    "context_length_exceeded",                         /* OpenAI */
    "context length",                                  /* OpenAI, vLLM, Ollama */
    "context window",          "maximum model length", /* vLLM */
    "max_model_len",           "context size",         /* llama.cpp */
    "prompt is too long",                              /* Anthropic */
    "context limit",           "prompt too long",      /* Ollama */
    "input is too long",       "input token count",    NULL,
};

static bool mentions(const struct buf *text, const char *const phrases[])
{
    for (size_t i = 0; phrases[i]; i++)
        if (strcasestr(buf_text(text), phrases[i]))
            return true;
    return false;
}

/* {error: {message}}, {error: text}, {message}, {detail}, or else the body as it is. */
static void read_words(struct span body, struct span error, struct buf *words)
{
    const struct span places[] = {json_scan_member(error, "message"), error,
                                  json_scan_member(body, "detail")};
    for (size_t i = 0; i < ARRAY_SIZE(places) && !words->length; i++)
        json_scan_unescape(words, places[i]);
    if (!words->length)
        buf_append(words, body.data, body.length);
}

static int64_t header_ms(const char *head, const char *name, double unit_ms)
{
    cleanup_buf struct buf text = {0};
    http_head_text(head, name, &text);
    char *end;
    double ms = strtod(buf_text(&text), &end) * unit_ms;
    if (end == buf_text(&text) || end[strspn(end, " \t")] || !(ms >= 0))
        return -1;
    return (int64_t)MIN(ms, (double)WAIT_MAX_MS);
}

static int64_t asked_wait_ms(const char *head, int64_t wall_ms)
{
    int64_t ms = header_ms(head, "retry-after-ms", 1);
    if (ms >= 0 || (ms = header_ms(head, "Retry-After", 1000)) >= 0)
        return ms;
    cleanup_buf struct buf text = {0};
    http_head_text(head, "Retry-After", &text);
    int64_t date = curl_getdate(buf_text(&text), NULL);
    return date < 0 ? -1 : MAX(MIN(date * 1000 - wall_ms, WAIT_MAX_MS), 0);
}

static enum failure_kind kind_of(int status, const char *head, const struct buf *said)
{
    /* A request that is larger than a whole minute's allowance never passes by waiting. */
    if (status == 413 || (status == 429 && mentions(said, PHRASES("request too large"))))
        return FAILURE_OVERFLOW;
    bool invalid = status == 400 || status == 422;
    if ((invalid || status == 500) && mentions(said, overflow_phrases))
        return mentions(said, PHRASES("max_tokens", "in the completion", "output tokens"))
                   ? FAILURE_NO_ROOM
                   : FAILURE_OVERFLOW;
    if (invalid && mentions(said, PHRASES("max_completion_tokens")) &&
        mentions(said, PHRASES("unsupported", "not supported")))
        return FAILURE_LIMIT_NAME;
    if (invalid && mentions(said, PHRASES("anyOf")) && mentions(said, PHRASES("top level")))
        return FAILURE_SCHEMA_ROOT;
    if (invalid && mentions(said, PHRASES("reasoning", "thinking", "extra_content")))
        return FAILURE_REASONING;
    if ((invalid || status == 500) &&
        mentions(said, PHRASES("after role 'tool'", "must alternate")))
        return FAILURE_NOTE_ROLE;
    if (mentions(said, PHRASES("insufficient_quota", "spend_limit", "billing_error")))
        return FAILURE_FINAL;

    cleanup_buf struct buf verdict = {0};
    http_head_text(head, "x-should-retry", &verdict);
    if (verdict.length && status >= 400)
        return strcmp(verdict.data, "true") == 0 ? FAILURE_PASSING : FAILURE_FINAL;
    /* llama.cpp answers 500 when it was started without support for tools. */
    bool passing = status == 408 || status == 409 || status == 429 ||
                   (status >= 500 && status != 501 && !mentions(said, PHRASES("--jinja")));
    return passing ? FAILURE_PASSING : FAILURE_FINAL;
}

static const char *advice_for(int status, const struct buf *said)
{
    if (status == 401 || status == 403)
        return "check SANDBOX_LLM_API_KEY";
    if (status == 402 || mentions(said, PHRASES("quota", "spend_limit", "credit balance")))
        return "check the account that SANDBOX_LLM_API_KEY belongs to";
    if (status >= 300 && status < 400)
        return "redirects are not followed, so check SANDBOX_LLM_BASE_URL";
    if (status == 404 || status == 405)
        return "check SANDBOX_LLM_MODEL, SANDBOX_LLM_BASE_URL and SANDBOX_LLM_PROVIDER";
    if (status < 300)
        return "that is not a model's reply, so check SANDBOX_LLM_BASE_URL and "
               "SANDBOX_LLM_PROVIDER";
    if (mentions(said, PHRASES("max_tokens", "max_completion_tokens")))
        return "check SANDBOX_LLM_MAX_OUTPUT_TOKENS";
    return status == 400 || status == 422
               ? "check that SANDBOX_LLM_MODEL names a model that can call tools"
               : NULL;
}

struct failure failure_read(int status, const char *head, struct span body, int64_t wall_ms,
                            struct buf *words)
{
    struct span error = json_scan_member(body, "error");
    /* A gateway that has already sent 200 puts the true status in the body. */
    if (status < 300 && error.length && json_scan_type(error) != SCAN_NULL) {
        int64_t code = scan_count(error, "code");
        status = code >= 400 && code < 600 ? (int)code : 502;
    }
    if (!error.length)
        error = body;
    read_words(body, error, words);

    cleanup_buf struct buf said = {0};
    const struct span codes[] = {
        json_scan_member(error, "code"), json_scan_member(error, "type"),
        json_scan_member(json_scan_member(error, "details"), "error_code")};
    for (size_t i = 0; i < ARRAY_SIZE(codes); i++) {
        json_scan_unescape(&said, codes[i]);
        buf_puts(&said, " ");
    }
    buf_puts(&said, buf_text(words));
    return (struct failure){kind_of(status, head, &said), asked_wait_ms(head, wall_ms),
                            advice_for(status, &said)};
}
