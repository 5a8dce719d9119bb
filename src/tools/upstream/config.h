/* The file of MCP servers, as it is written for Claude Desktop, Cursor or VS Code. */
#pragma once

#include <sys/types.h>

#include "base/json.h"

#define CONFIG_MAX_SERVERS 64

/* Variables are expanded. Arrays hold strings. */
struct server_config {
    struct buf prefix;      /* the SERVER of SERVER__TOOL, and its name in messages */
    json_t *read_only;      /* array of patterns */
    json_t *disabled_tools; /* likewise */
    json_t *secrets;        /* for secrets.h */

    struct buf url;  /* empty for a stdio server */
    json_t *headers; /* array of "Name: value" */

    json_t *argv;
    json_t *environment; /* an object; all that the server gets */
    struct buf cwd;      /* empty for the service's own */
    struct buf user;     /* empty for whoever started the service */
    uid_t uid;
    gid_t gid;
};

/* Appends a server_config for each server that is not disabled. Free them whatever the result. */
int config_load(const char *path, struct buf *configs, struct error *err);
void config_free(struct buf *configs);

/* Turns comments, and commas before a closing bracket, into spaces. */
void config_blank_comments(struct buf *text);

/* Appends the text with ${NAME}, ${env:NAME}, ${NAME:-default} and ${userHome} replaced, and adds
 * their values to `secrets`. */
int config_expand(struct buf *out, const char *text, json_t *secrets, struct error *err);
