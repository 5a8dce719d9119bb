/* Putting a kit together, and routing its calls. */
#include "delegate/kit.h"

#include <string.h>

#include "base/list.h"
#include "base/utf8.h"
#include "base/util.h"
#include "delegate/binding.h"
#include "delegate/wording.h"
#include "session/ledger.h"
#include "tools/direct/cell.h"
#include "tools/direct/model_text.h"
#include "tools/memory.h"
#include "tools/results/preview.h"
#include "tools/results/spill.h"
#include "tools/skills/skills.h"
#include "tools/upstream/catalog.h"

#define MEMO_STUCK "stuck on"
#define ADVICE_MAX_BYTES 400
#define REMARKS_MAX_BYTES 300

static int run_bash(struct tool_scope *scope, json_t *arguments, struct tool_result *result,
                    struct error *err)
{
    if (json_object_set_new(arguments, "language", json_string("bash")) < 0)
        return error_no_memory(err);
    return cell_run(scope, arguments, result, err);
}

/* With read_file a model pulls back into its context what was put in a file to keep it out. */
static int preview_file(struct tool_scope *scope, json_t *arguments, struct tool_result *result,
                        struct error *err)
{
    const char *given = "";
    cleanup_buf struct buf path = {0}, data = {0};
    if (json_field_string(arguments, "path", &given, err) < 0 ||
        model_path_clean(given, &path, err) < 0 ||
        scope_read_file(scope, path.data, RESULT_FILE_MAX_BYTES, &data, err) < 0)
        return -1;
    const struct settings *settings = scope->box->settings;
    size_t limit = (size_t)MIN(settings->preview_max_bytes, settings->max_output_bytes / 2);
    if (data.length && data.length <= limit && strlen(data.data) == data.length &&
        utf8_is_valid(data.data, data.length))
        buf_puts(&result->text, data.data);
    else
        preview_describe(span_of(&data), limit, &result->text);
    return 0;
}

enum {
    ALWAYS = 1,
    READING = 2,
    PREVIEWING = 4,
    SEARCH = 8,
    SKILLS = 16,
};

static const struct {
    const char *name;
    unsigned when;
    tool_handler *run; /* NULL for call_tool, which only unwraps another call */
} own_tools[] = {
    {"run_python", ALWAYS, cell_run},        {"run_bash", ALWAYS, run_bash},
    {"read_file", READING, tool_read_file},  {"preview_file", PREVIEWING, preview_file},
    {"write_file", ALWAYS, tool_write_file}, {"list_files", ALWAYS, tool_list_files},
    {"find_tools", SEARCH, kit_find_tools},  {"find_skills", SKILLS, kit_find_skills},
    {"load_skill", SKILLS, kit_load_skill},  {"call_tool", SEARCH | SKILLS, NULL},
};

/* The union, with what is most surely wanted first. */
static int gather_patterns(struct kit *kit, json_t *named, json_t *patterns, struct error *err)
{
    json_array_extend(patterns, named);
    const char *core = kit->scope.box->settings->core_tools;
    size_t length;
    for (const char *pattern; (pattern = list_next(&core, &length));)
        json_array_append_new(patterns, json_text(pattern, length));
    cleanup_json json_t *for_turn = visit_memo_get(scope_visit(&kit->scope), MEMO_TURN_TOOLS);
    json_array_extend(patterns, for_turn);
    return memory_disclosed_tools(&kit->scope, patterns, err);
}

static void remark_on_missing(struct kit *kit, const json_t *named, size_t left_out)
{
    cleanup_buf struct buf names = {0};
    for (size_t i = 0; i < json_array_size(named); i++) {
        const char *pattern = json_string_value(json_array_get(named, i));
        if (!binding_covers(kit->tools, pattern))
            buf_printf(&names, "%s%s", names.length ? ", " : "", pattern);
    }
    if (names.length) {
        buf_puts(&kit->remarks, "\n[The sub-agent was not given: ");
        wording_quote(&kit->remarks, span_of(&names), REMARKS_MAX_BYTES);
        buf_puts(&kit->remarks, ". It can have only upstream tools that exist, that your role "
                                "allows, and that need no confirmation.]");
    }
    if (left_out)
        buf_printf(&kit->remarks, "\n[%zu of its tools were left out for lack of room.]", left_out);
}

int kit_open(struct kit *kit, const struct tool_scope *scope, json_t *named, struct error *err)
{
    const struct settings *settings = scope->box->settings;
    *kit = (struct kit){
        .scope = *scope, .tools = json_array(), .skills = json_array(), .declared = json_array()};
    kit->scope.reach = REACH_DELEGATE;
    kit->scope.inline_tokens = &kit->inline_tokens;

    cleanup_json json_t *patterns = json_array();
    cleanup_json json_t *bound = json_array();
    bool by_skills = settings->llm_progressive_disclosure;
    if (gather_patterns(kit, named, patterns, err) < 0 ||
        (by_skills && skills_list(&kit->scope, kit->skills, err) < 0))
        return -1;
    /* Listing may have to wait for a server to start. */
    bool needs_list = !by_skills || json_array_size(patterns) || json_array_size(kit->skills);
    if (needs_list && tools_list(&kit->scope, &kit->reachable, err) < 0)
        return -1;
    /* About half of a call's input, at three bytes a token. */
    size_t room = (size_t)settings->llm_context_max_tokens * 3 / 2;
    size_t left_out = binding_select(kit->reachable, patterns, room ? room : SIZE_MAX, bound);

    /* A tool that can find nothing is only a cost. */
    unsigned has = ALWAYS | (settings->preview_max_bytes ? PREVIEWING : READING);
    has |= json_array_size(kit->skills) ? SKILLS : 0;
    has |= !by_skills && json_array_size(kit->reachable) > json_array_size(bound) ? SEARCH : 0;
    for (size_t i = 0; i < ARRAY_SIZE(own_tools); i++) {
        cleanup_json json_t *definition = NULL;
        if ((own_tools[i].when & has) && wording_tool(own_tools[i].name, &definition, err) < 0)
            return -1;
        if (definition && json_array_append(kit->tools, definition) < 0)
            return error_no_memory(err);
    }
    if (json_array_extend(kit->tools, bound) < 0)
        return error_no_memory(err);
    remark_on_missing(kit, named, left_out);

    bool fetches =
        json_array_size(bound) || ((has & (SEARCH | SKILLS)) && json_array_size(kit->reachable));
    buf_puts(&kit->system, wording_prompt("system"));
    buf_puts(&kit->system, fetches ? wording_prompt("system_bound") : "");
    buf_puts(&kit->system, has & SEARCH ? wording_prompt("system_search") : "");
    buf_puts(&kit->system, has & SKILLS ? wording_prompt("system_skills") : "");
    return buf_check(&kit->system, err);
}

void kit_close(struct kit *kit)
{
    json_decref(kit->tools);
    json_decref(kit->reachable);
    json_decref(kit->skills);
    json_decref(kit->declared);
    json_decref(kit->repeats.settled);
    buf_free(&kit->system);
    buf_free(&kit->remarks);
}

/* Only advice: what was refused then may be what is needed now. */
void kit_advice(const struct kit *kit, struct buf *out)
{
    cleanup_json json_t *call = visit_memo_get(scope_visit(&kit->scope), MEMO_STUCK);
    if (!call)
        return;
    buf_puts(out, wording_prompt("advice"));
    wording_quote(out, span_of_string(call), ADVICE_MAX_BYTES);
    buf_puts(out, "\n\n");
}

/* The model reads only text. */
static void flatten(struct tool_result *result)
{
    size_t unseen = 0;
    for (size_t i = 0; i < json_array_size(result->blocks); i++) {
        const json_t *block = json_array_get(result->blocks, i);
        struct span text = span_of_field(json_object_get(block, "resource"), "text");
        if (!text.length)
            text = span_of_field(block, json_object_get(block, "uri") ? "uri" : "text");
        unseen += !text.length;
        model_text_end_line(&result->text);
        buf_append(&result->text, text.data, text.length);
    }
    if (unseen) {
        model_text_end_line(&result->text);
        buf_printf(&result->text, "[%zu image(s) or other media, which you cannot be shown]",
                   unseen);
    }
}

static int call_upstream(struct kit *kit, const char *name, const json_t *arguments,
                         struct kit_call *call, struct error *err)
{
    cleanup_buf struct buf key = {0};
    repeats_key(&key, name, arguments);
    if (buf_check(&key, err) < 0)
        return -1;
    call->repeated = repeats_answer(&kit->repeats, key.data, &call->result);
    if (call->repeated) {
        if (kit->repeats.in_a_row == REPEATS_BEFORE_NOTICE)
            visit_memo_set(scope_visit(&kit->scope), MEMO_STUCK, json_ctext(key.data));
        return 0;
    }
    if (tools_call(&kit->scope, name, arguments, &call->result, err) < 0)
        return -1;
    if (kit->scope.box->settings->llm_repeat_guard)
        repeats_learn(&kit->repeats, key.data, &call->result);
    return 0;
}

static int parse_arguments(const char *text, json_t **arguments, struct error *err)
{
    /* Some servers give nothing at all for a call without arguments. */
    if (!text[strspn(text, " \t\r\n")])
        text = "{}";
    if (json_parse_object(text, strlen(text), arguments, err) < 0)
        return error_wrap(err, "the call was not run, since its arguments must be one JSON object");
    return 0;
}

static int call_found(struct kit *kit, const json_t *wrapper, struct kit_call *call,
                      struct error *err)
{
    const char *name = "";
    json_t *arguments = NULL;
    cleanup_json json_t *parsed = NULL;
    /* Small models often put the inner object in a string. */
    const char *text = json_c_string(json_object_get(wrapper, "arguments"));
    if (json_only_fields(wrapper, (const char *const[]){"name", "arguments", NULL}, err) < 0 ||
        json_field_string(wrapper, "name", &name, err) < 0 ||
        (text ? parse_arguments(text, &parsed, err)
              : json_field(wrapper, "arguments", JSON_OBJECT, &arguments, err)) < 0)
        return -1;

    bool by_skills = kit->scope.box->settings->llm_progressive_disclosure;
    if (!binding_find(kit->reachable, name) ||
        (by_skills && !binding_find(kit->tools, name) && !patterns_match(kit->declared, name)))
        return error_set(
            err, ERROR_NOT_FOUND, "call_tool has no tool \"%.200s\"; it calls only %s", name,
            by_skills ? "what a skill that you have loaded declares" : "what find_tools finds");
    return call_upstream(kit, name, parsed ? parsed : arguments, call, err);
}

static int refuse_unknown(const struct kit *kit, const char *name, struct error *err)
{
    cleanup_buf struct buf names = {0};
    for (size_t i = 0; i < json_array_size(kit->tools); i++)
        buf_printf(&names, "%s%s", i ? ", " : "",
                   json_get_text(json_array_get(kit->tools, i), "name"));
    return error_set(err, ERROR_NOT_FOUND, "you have no tool \"%.100s\"%s. Yours are: %s", name,
                     binding_find(kit->tools, "call_tool")
                         ? "; one that you have found is called through call_tool"
                         : "",
                     buf_text(&names));
}

static int route(struct kit *kit, struct kit_call *call, struct error *err)
{
    const json_t *definition = binding_find(kit->tools, call->name);
    cleanup_json json_t *arguments = NULL;
    if (!definition)
        return refuse_unknown(kit, call->name, err);
    if (parse_arguments(call->arguments, &arguments, err) < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_SIZE(own_tools); i++)
        if (strcmp(own_tools[i].name, call->name) == 0)
            return own_tools[i].run ? tool_invoke(&kit->scope, definition, own_tools[i].run,
                                                  arguments, &call->result, err)
                                    : call_found(kit, arguments, call, err);
    return call_upstream(kit, call->name, arguments, call, err);
}

int kit_call(struct kit *kit, struct kit_call *call, struct error *err)
{
    bool failed = route(kit, call, err) < 0;
    if (failed) {
        tool_result_free(&call->result);
        buf_puts(&call->result.text, err->message);
        call->result.is_error = true;
    }
    flatten(&call->result);
    if (!call->repeated)
        kit->repeats.in_a_row = 0;
    if (backend_is_lost(visit_sandbox(scope_visit(&kit->scope))))
        return error_set(err, ERROR_LOST, "the sandbox's worker was lost");
    if (failed && (err->kind == ERROR_CANCELLED || err->kind == ERROR_UNAVAILABLE))
        return -1;
    return buf_check(&call->result.text, err);
}
