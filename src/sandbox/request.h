/* A request to run code, read from JSON and checked before any worker is taken. */
#pragma once

#include "base/json.h"
#include "base/settings.h"

/* Where the tool calls of a cell's code go (wire/tool_calls.h). Neither function waits. */
struct tool_port {
    int (*take_call)(void *context, const struct buf *call, struct error *err);
    /* Fills an empty buffer with the next piece of an answer, if there is one. */
    int (*give_piece)(void *context, struct buf *piece, struct error *err);
    void *context;
    int answered_fd; /* after no piece was given, readable when there is one; or -1 */
};

struct run_request {
    json_t *message;     /* the guest's RUN */
    int64_t timeout_ms;  /* with the time to restore a kernel */
    const char *session; /* or NULL; these two are borrowed from the body */
    const char *turn;
    int64_t download_bytes;
    json_t *put;    /* [{path, executable, data}], where data holds raw bytes; the script is last */
    json_t *get;    /* patterns; NULL if there are none */
    json_t *egress; /* its own terms (egress/policy.h), or NULL */
    const struct tool_port *tools; /* or NULL */
};

/* Call run_request_free whatever the result. */
int run_request_parse(struct run_request *request, json_t *body, const struct settings *settings,
                      struct error *err);
/* The same for a cell in a context (wire/contexts.h). The body has `code`, and perhaps `env_vars`
 * and either `language` or `context_id`. `env` is what the context's kernel starts with. */
int run_request_parse_cell(struct run_request *request, const json_t *body, json_t *env,
                           const struct settings *settings, struct error *err);
/* Borrows the port, which serves one run. */
int run_request_offer_tools(struct run_request *request, const struct tool_port *port,
                            const struct settings *settings, struct error *err);
void run_request_free(struct run_request *request);

/* The language that `name`, or its usual short form, stands for. */
int run_language(const char *name, const char **language, struct error *err);
