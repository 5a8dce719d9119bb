/* The table of methods, and those by which the server introduces itself. */
#include <string.h>

#include "base/embed.h"
#include "base/util.h"
#include "server/mcp/mcp.h"

extern const struct embedded_file mcp_texts[];

int mcp_need_string(const json_t *object, const char *name, const char **out, struct error *err)
{
    int found = json_field_string(object, name, out, err);
    return found > 0   ? 0
           : found < 0 ? -1
                       : error_set(err, ERROR_INVALID, "\"%s\" is missing", name);
}

int mcp_refuse_cursor(const struct mcp_request *request, struct error *err)
{
    const char *cursor = "";
    if (json_field_string(request->params, "cursor", &cursor, err) < 0)
        return -1;
    return *cursor ? error_set(err, ERROR_INVALID, "this list has one page, and takes no cursor")
                   : 0;
}

int mcp_fill(json_t *result, json_t *fields, struct error *err)
{
    return json_object_update_new(result, fields) < 0 ? error_no_memory(err) : 0;
}

static json_t *server_info(void)
{
    return json_pack("{s:s, s:s, s:s}", "name", "berth", "title", "Berth", "version",
                     BERTH_VERSION);
}

static int introduce(const struct mcp_request *request, json_t *result, struct error *err)
{
    bool bound = scope_has_sandbox(&request->scope);
    json_t *capabilities = json_pack("{s:{}, s:{}, s:{}, s:o*}", "tools", "prompts", "completions",
                                     "resources", bound ? json_object() : NULL);
    /* They speak of a sandbox. */
    json_t *instructions = bound ? json_text(mcp_texts->data, mcp_texts->size) : NULL;
    return mcp_fill(
        result,
        json_pack("{s:o, s:o*}", "capabilities", capabilities, "instructions", instructions), err);
}

static int initialize(struct mcp_request *request, json_t *result, struct error *err)
{
    const char *wanted;
    if (mcp_need_string(request->params, "protocolVersion", &wanted, err) < 0 ||
        mcp_fill(result,
                 json_pack("{s:s, s:o}", "protocolVersion", mcp_negotiate(wanted), "serverInfo",
                           server_info()),
                 err) < 0)
        return -1;
    request->greeted = true;
    return introduce(request, result, err);
}

static int discover(struct mcp_request *request, json_t *result, struct error *err)
{
    return mcp_fill(result, json_pack("{s:o}", "supportedVersions", mcp_revisions()), err) < 0
               ? -1
               : introduce(request, result, err);
}

static int ping(struct mcp_request *request, json_t *result, struct error *err)
{
    (void)request, (void)result, (void)err;
    return 0;
}

enum {
    HANDSHAKE = 1, /* in the revisions that have one */
    STATELESS = 2,
    ALWAYS = HANDSHAKE | STATELESS,
    CACHEABLE = 4, /* its result must say for how long */
    SESSION = 8,   /* needs scope_has_sandbox */
};

static const struct method {
    const char *name;
    unsigned traits;
    mcp_method *run;
} methods[] = {
    {"initialize", HANDSHAKE, initialize},
    {"ping", HANDSHAKE, ping},
    {"server/discover", STATELESS | CACHEABLE, discover},
    {"tools/list", ALWAYS | CACHEABLE, mcp_list_tools},
    {"tools/call", ALWAYS, mcp_call_tool},
    {"prompts/list", ALWAYS | CACHEABLE, mcp_list_prompts},
    {"prompts/get", ALWAYS, mcp_get_prompt},
    {"resources/list", ALWAYS | CACHEABLE | SESSION, mcp_list_resources},
    {"resources/templates/list", ALWAYS | CACHEABLE | SESSION, mcp_list_templates},
    {"resources/read", ALWAYS | CACHEABLE | SESSION, mcp_read_resource},
    {"completion/complete", ALWAYS, mcp_complete},
};

static int mark_stateless(const struct method *method, json_t *result, struct error *err)
{
    /* Every answer depends on the key, and no notice comes when it changes. */
    if ((method->traits & CACHEABLE) &&
        mcp_fill(result, json_pack("{s:i, s:s}", "ttlMs", 0, "cacheScope", "private"), err) < 0)
        return -1;
    cleanup_json json_t *marks = json_pack("{s:s, s:{s:o}}", "resultType", "complete", "_meta",
                                           MCP_META("serverInfo"), server_info());
    return json_object_update_recursive(result, marks) < 0 ? error_no_memory(err) : 0;
}

static const struct method *find_method(const char *name, unsigned era)
{
    for (size_t i = 0; i < ARRAY_SIZE(methods); i++)
        if ((methods[i].traits & era) && strcmp(methods[i].name, name) == 0)
            return &methods[i];
    return NULL;
}

int mcp_dispatch(struct mcp_request *request, json_t *result, struct error *err)
{
    bool stateless = mcp_speaks(request, MCP_STATELESS);
    const struct method *method = find_method(request->method, stateless ? STATELESS : HANDSHAKE);
    if (!method || ((method->traits & SESSION) && !scope_has_sandbox(&request->scope))) {
        /* An earlier client would take a 404 for the end of its session. */
        request->status = stateless ? 404 : 200;
        return mcp_fail(request, RPC_NO_SUCH_METHOD, err, "there is no method \"%.100s\" %s%s",
                        request->method, method ? "without a session: " : "here in revision ",
                        method ? "use /mcp/NAME, and a key whose role has \"run\""
                               : request->revision);
    }
    if (method->run(request, result, err) < 0)
        return -1;
    return stateless ? mark_stateless(method, result, err) : 0;
}
