/* A language model, behind either provider's API. Any thread may call.
 *
 * A conversation is an array of messages in a form of our own:
 *
 *     {role: "user", text}
 *     {role: "assistant", text, calls: [{id, name, arguments}], ...}
 *     {role: "tool", id, text, is_error}       one for each call, right behind its message
 *
 * A call's `arguments` is the text that the model wrote, which need not be JSON. An assistant's
 * message may have more fields, which its provider wants back. */
#pragma once

#include "base/json.h"
#include "base/settings.h"

struct model;

#define MODEL_NOT_CONFIGURED                                                                    \
    "no model is configured: set SANDBOX_LLM_MODEL for the service, with SANDBOX_LLM_PROVIDER " \
    "(openai or anthropic), SANDBOX_LLM_BASE_URL and SANDBOX_LLM_API_KEY as it needs"

/* Checks the settings, which it borrows, and sends nothing. *out is NULL if they name no model. */
int model_open(const struct settings *settings, struct model **out, struct error *err);
/* Accepts NULL. */
void model_close(struct model *model);

/* One delegation's calls, which share a connection. For one thread. */
struct model_line;
int model_line_open(const struct model *model, struct model_line **out, struct error *err);
/* Clears the pointer, which may already be NULL. */
void model_line_close(struct model_line **line);

/* The same system, tools and leading messages always give the same leading bytes. */
struct model_request {
    const char *system;
    const json_t *tools; /* MCP Tools */
    const json_t *messages;
    const char *note; /* for this call alone; goes last, behind all that is cached. Or NULL. */
    bool no_calls;    /* it must answer in words, though the tools stay in the prefix */
    int64_t deadline_ms;
    int cancel_fd; /* POLLRDHUP on it ends the call; or -1 */
    /* If set, it hears of each wait before another attempt. */
    void (*on_retry)(void *context, const char *why, int64_t wait_ms);
    void *context;
};

enum model_stop {
    MODEL_DONE,
    MODEL_CALLS,
    MODEL_CUT, /* at the limit on output; its last call may be incomplete */
    MODEL_REFUSED,
    MODEL_OVERFLOW, /* the input does not fit its context; there is no message */
};

struct model_usage {
    int64_t input; /* all of it, cached or not */
    int64_t output;
    int64_t cache_read, cache_written;
    bool estimated; /* the server reported none */
};

struct model_reply {
    json_t *message; /* the assistant's, for the caller to own */
    enum model_stop stop;
    struct model_usage usage;
};

/* Tries again after what may pass, within the deadline. Fails with ERROR_TIMEOUT at the deadline,
 * ERROR_CANCELLED, or else ERROR_UNAVAILABLE with the provider's words and the setting to check. */
int model_ask(struct model_line *line, const struct model_request *request,
              struct model_reply *reply, struct error *err);
