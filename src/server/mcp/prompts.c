/* Skills, as MCP's prompts. */
#include "server/mcp/mcp.h"
#include "tools/skills/skills.h"

int mcp_list_prompts(struct mcp_request *request, json_t *result, struct error *err)
{
    cleanup_json json_t *skills = json_array();
    cleanup_json json_t *prompts = json_array();
    if (mcp_refuse_cursor(request, err) < 0 || skills_list(&request->scope, skills, err) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(skills); i++) {
        json_t *prompt = json_copy(json_array_get(skills, i));
        json_object_del(prompt, "tools");
        json_array_append_new(prompts, prompt);
    }
    return mcp_fill(result, json_pack("{s:O}", "prompts", prompts), err);
}

int mcp_get_prompt(struct mcp_request *request, json_t *result, struct error *err)
{
    const char *name;
    json_t *arguments = NULL;
    struct tool_scope *scope = &request->scope;
    cleanup_buf struct buf text = {0};
    cleanup_json json_t *skill = NULL;
    cleanup_json json_t *said = json_object();
    if (mcp_need_string(request->params, "name", &name, err) < 0 ||
        json_field(request->params, "arguments", JSON_OBJECT, &arguments, err) < 0 ||
        scope_begin(scope, err) < 0 ||
        scope_end(scope, skills_render(scope, name, arguments, &text, &skill, err), said, err) < 0)
        return -1;

    /* The session says each only once. */
    const json_t *notices = json_object_get(said, "notices");
    for (size_t i = 0; i < json_array_size(notices); i++)
        buf_printf(&text, "\n[%s]", json_string_value(json_array_get(notices, i)));
    if (buf_check(&text, err) < 0)
        return -1;
    return mcp_fill(result,
                    json_pack("{s:s, s:[{s:s, s:{s:s, s:o}}]}", "description",
                              json_get_text(skill, "description"), "messages", "role", "user",
                              "content", "type", "text", "text",
                              json_text(buf_text(&text), text.length)),
                    err);
}
