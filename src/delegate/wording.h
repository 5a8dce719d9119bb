/* What a sub-agent reads: the files of prompts/ and tools/, and quotations. Pure. */
#pragma once

#include "base/json.h"
#include "base/json_scan.h"

/* The text of prompts/NAME.txt, which ends in a newline. */
const char *wording_prompt(const char *name);

/* The MCP Tool in tools/NAME.json, or else the toolbox's own, for the caller to own. */
int wording_tool(const char *name, json_t **definition, struct error *err);

/* Appends about `limit` bytes of the text's start, as model_text_inert does. */
void wording_quote(struct buf *out, struct span text, size_t limit);

/* Appends the text within `limit` bytes: if it is longer, its two ends and a line between them. */
void wording_clip(struct buf *out, struct span text, size_t limit);
