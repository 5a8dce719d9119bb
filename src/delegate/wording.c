/* The embedded prompts and definitions, and ways to shorten a text. */
#include "delegate/wording.h"

#include <string.h>

#include "base/embed.h"
#include "base/util.h"
#include "tools/direct/model_text.h"
#include "tools/tool.h"

#define CLIP_MARK "\n[... the middle is left out for lack of room ...]\n"

extern const struct embedded_file delegate_wording[];

static const struct embedded_file *find(const char *name, const char *extension)
{
    for (const struct embedded_file *file = delegate_wording; file->path; file++) {
        const char *base = strchr(file->path, '/') + 1;
        if (starts_with(base, name) && strcmp(base + strlen(name), extension) == 0)
            return file;
    }
    return NULL;
}

const char *wording_prompt(const char *name)
{
    const struct embedded_file *file = find(name, ".txt");
    return file ? file->data : "";
}

int wording_tool(const char *name, json_t **definition, struct error *err)
{
    const struct embedded_file *file = find(name, ".json");
    return file ? json_parse_object(file->data, file->size, definition, err)
                : tool_definition(name, definition, err);
}

void wording_quote(struct buf *out, struct span text, size_t limit)
{
    struct span head = model_text_head(text, limit);
    model_text_inert(out, head);
    buf_puts(out, head.length < text.length ? "..." : "");
}

void wording_clip(struct buf *out, struct span text, size_t limit)
{
    if (text.length <= limit || limit < strlen(CLIP_MARK)) {
        buf_append(out, text.data, model_text_head(text, limit).length);
        return;
    }
    limit -= strlen(CLIP_MARK);
    struct span head = model_text_head(text, limit - limit / 3);
    struct span tail = model_text_tail(text, limit - head.length);
    buf_append(out, head.data, head.length);
    buf_puts(out, CLIP_MARK);
    buf_append(out, tail.data, tail.length);
}
