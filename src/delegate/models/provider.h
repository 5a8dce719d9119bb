/* What differs between the providers' APIs, and what the two have in common. All of it is pure.
 *
 * Requests are written piece by piece, so that nothing ahead of a new message can move. Replies are
 * scanned where they lie: a model may write a number or an escape for which jansson would refuse
 * the whole reply, and that is for the one call to answer for. */
#pragma once

#include "base/json_scan.h"
#include "delegate/models/model.h"

/* For estimates, where a server reports no usage. */
#define BYTES_PER_TOKEN 4
#define REPLY_MAX_CALLS 512

/* How to put a request. A line changes it when its server objects. */
struct dialect {
    const char *model;
    int64_t max_output_tokens;
    bool completion_tokens;  /* that limit is called max_completion_tokens */
    bool without_reasoning;  /* the model's reasoning is not sent back */
    bool note_in_result;     /* no user's message may follow a result */
    bool plain_schema_roots; /* anyOf and the like, at a schema's root, are told in words */
};

/* A reply as the server gave it, with whatever ids and names. */
struct draft {
    json_t *message; /* gets the provider's own fields */
    json_t *calls;
    struct buf text;
    enum model_stop stop; /* MODEL_DONE, MODEL_CUT or MODEL_REFUSED */
    struct model_usage usage;
};

struct model_provider {
    const char *name;
    const char *default_url;
    const char *endpoint;   /* what follows /v1 */
    bool base_has_version;  /* by its SDK's custom, a base URL's path includes /v1 or the like */
    const char *key_header; /* the key follows it */
    const char *version_header; /* or NULL */
    void (*write)(const struct dialect *dialect, const struct model_request *request,
                  struct buf *out);
    /* Returns false if the body is not a reply of this API. */
    bool (*read)(struct span body, struct draft *draft);
};

extern const struct model_provider openai_provider, anthropic_provider;

/* Writing. The put functions append `before` as it is, and then a JSON value. */

bool has_role(const json_t *message, const char *role);
bool is_blank(struct span text);
/* An assistant's message with no words and no calls, which neither API takes back. */
bool is_silent(const json_t *message);
/* A user's or a tool's text, with a stand-in if it is blank. */
struct span message_text(const json_t *message);
/* A call's arguments if they are a JSON object, or else {}. Servers parse the calls that they are
 * sent back, so one broken call would fail every later request. */
struct span call_arguments(const json_t *call);

void put_text(struct buf *out, const char *before, struct span text);
/* For text that may not be UTF-8. */
void put_c_text(struct buf *out, const char *before, const char *text);
/* A call's name, made to fit the rule for names: one that the model invented need not. */
void put_call_name(struct buf *out, const char *before, const json_t *call);
/* An MCP Tool's name, description and schema, as an object. */
void put_tool(const struct dialect *dialect, struct buf *out, const char *before,
              const json_t *tool, const char *schema_name, bool needs_properties);

/* Reading. */

/* A count of tokens, or 0. */
int64_t scan_count(struct span object, const char *name);
/* Appends a text block's words, as a new paragraph. */
void draft_add_text(struct draft *draft, struct span string);
/* `arguments` is a string that holds them, or any other value. Returns the call, borrowed. */
json_t *draft_add_call(struct draft *draft, struct span id, struct span name,
                       struct span arguments);
