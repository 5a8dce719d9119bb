/* One call of a model: its attempts, the waits between them, and the message that comes of it. */
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/utf8.h"
#include "base/util.h"
#include "delegate/models/failure.h"
#include "delegate/models/internal.h"

#define REPLY_MAX_BYTES (16 * MIB)
#define WORDS_MAX_BYTES 500
#define ID_MAX_BYTES 256
/* A shorter key is a placeholder for a server that wants none, and would match within words. */
#define SECRET_MIN_BYTES 4
#define OUTPUT_MIN_TOKENS 512

#define ATTEMPTS 8
/* Fewer with no reply at all, which is most often a wrong address or a server that is not up. */
#define ATTEMPTS_UNANSWERED 3
#define BACKOFF_FIRST_MS 500
#define BACKOFF_MAX_MS 30000

struct attempt {
    const struct model_request *request;
    struct buf sent, head, body;
    int status; /* -1 if no whole reply came */
    struct draft draft;
    struct failure failure;
};

static void attempt_free(struct attempt *attempt)
{
    buf_free(&attempt->sent);
    buf_free(&attempt->head);
    buf_free(&attempt->body);
    buf_free(&attempt->draft.text);
    json_decref(attempt->draft.message);
    json_decref(attempt->draft.calls);
}

/* Waits until then, which may be the past, unless the caller hangs up. */
static int wait_until(const struct model_request *request, int64_t until_ms, struct error *err)
{
    if (clock_poll(&(struct pollfd){request->cancel_fd, POLLRDHUP, 0}, 1, until_ms) > 0)
        return error_set(err, ERROR_CANCELLED, "the model call was cancelled");
    if (clock_now_ms() >= request->deadline_ms)
        return error_set(err, ERROR_TIMEOUT, "the model did not answer in time");
    return 0;
}

static int on_wait(void *context, struct error *err)
{
    return wait_until(((struct attempt *)context)->request, 0, err);
}

static int on_head(void *context, int status, const char *head, struct error *err)
{
    (void)status;
    struct attempt *attempt = context;
    buf_puts(&attempt->head, head);
    return buf_check(&attempt->head, err);
}

static int on_data(void *context, const char *data, size_t length, struct error *err)
{
    struct attempt *attempt = context;
    if (attempt->body.length + length > REPLY_MAX_BYTES)
        return error_set(err, ERROR_UNAVAILABLE,
                         "the model's reply is larger than %zu MiB; check SANDBOX_LLM_BASE_URL",
                         REPLY_MAX_BYTES / MIB);
    buf_append(&attempt->body, data, length);
    return buf_check(&attempt->body, err);
}

/* The start of the server's words, on one line. Some servers quote a key that they reject. */
static void quote(const struct buf *words, const char *key, struct buf *out)
{
    size_t key_length = strlen(key);
    for (const char *at = buf_text(words); *at && out->length < WORDS_MAX_BYTES && !out->failed;) {
        bool secret = key_length >= SECRET_MIN_BYTES && strncmp(at, key, key_length) == 0;
        if (secret)
            buf_puts(out, "[key]");
        else
            buf_append(out, (unsigned char)*at < ' ' ? " " : at, 1);
        at += secret ? key_length : 1;
    }
    buf_truncate(out, out->length - utf8_unfinished(buf_text(out), out->length));
}

static void describe_failure(const struct model *model, struct attempt *attempt, struct error *err)
{
    cleanup_buf struct buf words = {0}, shown = {0};
    attempt->failure = failure_read(attempt->status, buf_text(&attempt->head),
                                    span_of(&attempt->body), clock_wall_ms(), &words);
    quote(&words, model->key, &shown);
    error_format(err, ERROR_UNAVAILABLE, "the model server answered %d%s%s", attempt->status,
                 shown.length ? ": " : "", buf_text(&shown));
}

/* Returns 1 with a draft, or 0 with a failure that *err describes. */
static int send_once(struct model_line *line, struct attempt *attempt, struct error *err)
{
    const struct model *model = line->model;
    model->provider->write(&line->dialect, attempt->request, &attempt->sent);
    if (buf_check(&attempt->sent, err) < 0 || on_wait(attempt, err) < 0)
        return -1;
    const struct http_request post = {.method = "POST",
                                      .url = buf_text(&model->url),
                                      .direct = model->local,
                                      .headers = model->headers,
                                      .body = &attempt->sent,
                                      .cancel_fd = -1,
                                      .on_head = on_head,
                                      .on_data = on_data,
                                      .on_wait = on_wait,
                                      .context = attempt};
    attempt->status = http_perform(line->client, &post, err);
    if (attempt->status < 0) {
        if (err->kind != ERROR_LOST)
            return -1;
        error_prefix(err, "no reply from the model server at %s", buf_text(&model->address));
        attempt->failure = (struct failure){FAILURE_PASSING, -1,
                                            "check that it is running, and SANDBOX_LLM_BASE_URL"};
        return 0;
    }

    struct draft *draft = &attempt->draft;
    if (!(draft->message = json_pack("{s:s}", "role", "assistant")) ||
        !(draft->calls = json_array()))
        return error_no_memory(err);
    if (attempt->status < 300 && model->provider->read(json_scan(span_of(&attempt->body)), draft))
        return 1;
    describe_failure(model, attempt, err);
    return 0;
}

/* Local servers leave out ids, or start them afresh in each reply. */
static int mend_call(struct model_line *line, json_t *call, struct error *err)
{
    const char *id = json_c_string(json_object_get(call, "id"));
    char fresh[10]; /* nine letters or digits are all that Mistral's templates take */
    while (!id || !*id || strlen(id) > ID_MAX_BYTES || json_object_get(line->call_ids, id)) {
        if (random_hex(fresh, sizeof fresh, err) < 0)
            return -1;
        id = fresh;
    }
    const char *name = json_c_string(json_object_get(call, "name"));
    if (json_object_set_new(line->call_ids, id, json_true()) < 0 ||
        json_object_set_new(call, "id", json_string(id)) < 0 ||
        ((!name || !*name) && json_object_set_new(call, "name", json_string("unnamed")) < 0) ||
        (is_blank(span_of_field(call, "arguments")) &&
         json_object_set_new(call, "arguments", json_string("{}")) < 0))
        return error_no_memory(err);
    return 0;
}

static int64_t tokens_in(const struct buf *bytes)
{
    return (int64_t)(bytes->length / BYTES_PER_TOKEN) + 1;
}

static struct model_usage usage_of(const struct attempt *attempt)
{
    /* No input is free, so a count of 0 is as good as none. */
    struct model_usage usage = attempt->draft.usage;
    usage.estimated = !usage.input;
    if (usage.estimated) {
        usage.input = tokens_in(&attempt->sent);
        usage.output = usage.output ? usage.output : tokens_in(&attempt->body);
    }
    usage.cache_read = MIN(usage.cache_read, usage.input);
    return usage;
}

static int finish(struct model_line *line, struct attempt *attempt, struct model_reply *reply,
                  struct error *err)
{
    struct draft *draft = &attempt->draft;
    /* Ollama, for one, ignores tool_choice. */
    if (attempt->request->no_calls || draft->stop == MODEL_REFUSED)
        json_array_clear(draft->calls);
    size_t calls = json_array_size(draft->calls);
    if (calls > REPLY_MAX_CALLS)
        return error_set(err, ERROR_UNAVAILABLE, "the model made more than %d calls in one reply",
                         REPLY_MAX_CALLS);
    for (size_t i = 0; i < calls; i++)
        if (mend_call(line, json_array_get(draft->calls, i), err) < 0)
            return -1;
    if (draft->text.failed ||
        json_object_set_new(draft->message, "text",
                            json_text(buf_text(&draft->text), draft->text.length)) < 0 ||
        json_object_set(draft->message, "calls", draft->calls) < 0)
        return error_no_memory(err);

    /* The calls decide: several servers give them with "stop" as the reason. */
    reply->stop = draft->stop == MODEL_DONE && calls ? MODEL_CALLS : draft->stop;
    reply->usage = usage_of(attempt);
    reply->message = TAKE(draft->message);
    return 0;
}

/* Says whether the request can be put in a way that meets the objection. No change is undone, so
 * this cannot go on for ever. */
static bool adapt(struct dialect *dialect, const struct attempt *attempt)
{
    enum failure_kind kind = attempt->failure.kind;
    if (kind == FAILURE_LIMIT_NAME && !dialect->completion_tokens)
        return dialect->completion_tokens = true;
    if (kind == FAILURE_REASONING && !dialect->without_reasoning)
        return dialect->without_reasoning = true;
    if (kind == FAILURE_NOTE_ROLE && !dialect->note_in_result)
        return dialect->note_in_result = true;
    if (kind == FAILURE_SCHEMA_ROOT && !dialect->plain_schema_roots)
        return dialect->plain_schema_roots = true;
    /* In a small context the room kept for the reply may be most of it, and no shedding helps. */
    if (kind != FAILURE_NO_ROOM || dialect->max_output_tokens < tokens_in(&attempt->sent) ||
        dialect->max_output_tokens / 2 < OUTPUT_MIN_TOKENS)
        return false;
    dialect->max_output_tokens /= 2;
    return true;
}

static int give_up(const struct failure *failure, struct error *err)
{
    const struct error cause = *err;
    return error_set(err, ERROR_UNAVAILABLE, "%s%s%s%s", cause.message, failure->advice ? " (" : "",
                     failure->advice ? failure->advice : "", failure->advice ? ")" : "");
}

/* Up to a quarter less, so that delegations that failed together do not return together. */
static int64_t backoff_ms(int failures)
{
    int64_t full = MIN((int64_t)BACKOFF_FIRST_MS << (failures - 1), BACKOFF_MAX_MS);
    return full - clock_now_us() % (full / 4);
}

/* *err holds the failure, and keeps it if there is to be no other attempt. */
static int wait_to_retry(const struct attempt *attempt, int failures, struct error *err)
{
    const struct model_request *request = attempt->request;
    const struct failure *failure = &attempt->failure;
    if (failures >= (attempt->status < 0 ? ATTEMPTS_UNANSWERED : ATTEMPTS)) {
        error_prefix(err, "after %d attempts", failures);
        return give_up(failure, err);
    }
    int64_t wait_ms = failure->wait_ms >= 0 ? failure->wait_ms : backoff_ms(failures);
    int64_t until_ms = clock_now_ms() + wait_ms;
    if (until_ms >= request->deadline_ms) {
        error_prefix(err, "no time is left to wait %" PRId64 " s and try again",
                     (wait_ms + 999) / 1000);
        return give_up(failure, err);
    }
    if (request->on_retry)
        request->on_retry(request->context, err->message, wait_ms);
    return wait_until(request, until_ms, err);
}

static const char *unless_blank(const char *text)
{
    return text && !is_blank(span_of_text(text)) ? text : NULL;
}

int model_ask(struct model_line *line, const struct model_request *request,
              struct model_reply *reply, struct error *err)
{
    struct model_request tidy = *request;
    tidy.system = unless_blank(request->system);
    tidy.note = unless_blank(request->note);
    *reply = (struct model_reply){0};

    for (int failures = 0, unanswered = 0;;) {
        __attribute__((cleanup(attempt_free))) struct attempt attempt = {.request = &tidy};
        int answered = send_once(line, &attempt, err);
        if (answered)
            return answered < 0 ? -1 : finish(line, &attempt, reply, err);
        if (adapt(&line->dialect, &attempt))
            continue;
        enum failure_kind kind = attempt.failure.kind;
        if (kind == FAILURE_OVERFLOW || kind == FAILURE_NO_ROOM) {
            reply->stop = MODEL_OVERFLOW;
            return 0;
        }
        if (kind != FAILURE_PASSING)
            return give_up(&attempt.failure, err);
        if (wait_to_retry(&attempt, attempt.status < 0 ? ++unanswered : ++failures, err) < 0)
            return -1;
    }
}
