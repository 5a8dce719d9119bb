/* Completing an argument. Only paths have values to offer: a skill's arguments are free text. */
#include <string.h>

#include "base/util.h"
#include "server/mcp/mcp.h"
#include "server/mcp/workspace.h"
#include "tools/skills/skills.h"

#define COMPLETIONS_MAX 100 /* the protocol's limit */

/* Returns whether there are more. As in a shell, hidden names come only once the dot is typed. */
static bool add_matches(const json_t *listing, const char *folder, const char *start,
                        json_t *values)
{
    const json_t *entries = json_object_get(listing, "entries");
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        const char *name = json_get_text(entry, "name");
        bool is_folder = strcmp(json_get_text(entry, "type"), "folder") == 0;
        if (!starts_with(name, start) || (*name == '.' && !*start))
            continue;
        if (json_array_size(values) == COMPLETIONS_MAX)
            return true;
        json_array_append_new(values, json_sprintf("%s%s%s", folder, name, is_folder ? "/" : ""));
    }
    return json_is_true(json_object_get(listing, "truncated"));
}

static int complete_path(struct mcp_request *request, const char *typed, json_t *values, bool *more,
                         struct error *err)
{
    const char *slash = strrchr(typed, '/');
    const char *start = slash ? slash + 1 : typed;
    struct workspace workspace;
    cleanup_buf struct buf folder = {0};
    cleanup_json json_t *listing = NULL;
    buf_append(&folder, typed, (size_t)(start - typed));
    if (workspace_open(request->api, &request->scope, &workspace, err) < 0)
        return -1;
    int result = workspace_read(&workspace, buf_text(&folder), NULL, &listing, err);
    if (workspace_close(&workspace, result, err) < 0)
        return err->kind == ERROR_NOT_FOUND || err->kind == ERROR_INVALID ? 0 : -1;
    *more = add_matches(listing, buf_text(&folder), start, values);
    return 0;
}

static int check_skill(struct mcp_request *request, const char *name, struct error *err)
{
    cleanup_json json_t *skills = json_array();
    if (skills_list(&request->scope, skills, err) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(skills); i++)
        if (strcmp(json_get_text(json_array_get(skills, i), "name"), name) == 0)
            return 0;
    return error_set(err, ERROR_NOT_FOUND, "there is no prompt \"%.200s\"", name);
}

int mcp_complete(struct mcp_request *request, json_t *result, struct error *err)
{
    const json_t *ref = json_object_get(request->params, "ref");
    const char *typed;
    bool more = false;
    cleanup_json json_t *values = json_array();
    if (mcp_need_string(json_object_get(request->params, "argument"), "value", &typed, err) < 0)
        return error_wrap(err, "argument");
    if (strcmp(json_get_text(ref, "type"), "ref/prompt") == 0) {
        if (check_skill(request, json_get_text(ref, "name"), err) < 0)
            return -1;
    } else if (strcmp(json_get_text(ref, "uri"), WORKSPACE_TEMPLATE) != 0 ||
               !scope_has_sandbox(&request->scope)) {
        return error_set(err, ERROR_INVALID, "\"ref\" names no prompt and no template here");
    } else if (complete_path(request, typed, values, &more, err) < 0) {
        return -1;
    }
    return mcp_fill(
        result, json_pack("{s:{s:O, s:b}}", "completion", "values", values, "hasMore", more), err);
}
