/* MCP's resources: the files of a session, and its digest. */
#include <string.h>

#include "base/base64.h"
#include "base/percent.h"
#include "base/utf8.h"
#include "base/util.h"
#include "server/mcp/mcp.h"
#include "server/mcp/workspace.h"
#include "tools/memory.h"

#define DIGEST_URI "berth://digest"
#define LISTED_MAX_FILES 1000
#define LISTED_MAX_FOLDERS 200
#define PAGE_FILES 250

static const struct {
    const char *suffix, *type;
} media_types[] = {
    {"css", "text/css"},
    {"csv", "text/csv"},
    {"gif", "image/gif"},
    {"gz", "application/gzip"},
    {"html", "text/html"},
    {"jpeg", "image/jpeg"},
    {"jpg", "image/jpeg"},
    {"js", "text/javascript"},
    {"json", "application/json"},
    {"jsonl", "application/jsonl"},
    {"md", "text/markdown"},
    {"mp3", "audio/mpeg"},
    {"pdf", "application/pdf"},
    {"png", "image/png"},
    {"py", "text/x-python"},
    {"svg", "image/svg+xml"},
    {"tsv", "text/tab-separated-values"},
    {"txt", "text/plain"},
    {"wav", "audio/wav"},
    {"webp", "image/webp"},
    {"xlsx", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"},
    {"xml", "application/xml"},
    {"yaml", "application/yaml"},
    {"yml", "application/yaml"},
    {"zip", "application/zip"},
};

/* NULL if the name does not tell. */
static const char *media_type_of(const char *path)
{
    const char *dot = strrchr(path, '.');
    for (size_t i = 0; dot && i < ARRAY_SIZE(media_types); i++)
        if (strcasecmp(dot + 1, media_types[i].suffix) == 0)
            return media_types[i].type;
    return NULL;
}

/* What nobody would pick from a menu. It can still be read by its URI. */
static bool is_noise(const char *folder, const json_t *entry)
{
    static const char *const installed[] = {"__pycache__", "node_modules", "site-packages", "venv"};
    const char *name = json_get_text(entry, "name");
    for (size_t i = 0; i < ARRAY_SIZE(installed); i++)
        if (strcmp(name, installed[i]) == 0)
            return true;
    return *name == '.' || (!*folder && strcmp(name, "plugins") == 0) ||
           json_object_get(entry, "escaped_name");
}

struct survey {
    json_t *folders;  /* paths that are empty or end in a slash, in the order found */
    struct buf files; /* of json_t *, each an MCP Resource */
    bool cut;
};

static void survey_free(struct survey *survey)
{
    for (size_t i = 0; i < BUF_COUNT(&survey->files, json_t *); i++)
        json_decref(BUF_ITEMS(&survey->files, json_t *)[i]);
    buf_free(&survey->files);
    json_decref(survey->folders);
}

static void note_entry(struct survey *survey, const char *folder, const json_t *entry)
{
    bool is_folder = strcmp(json_get_text(entry, "type"), "folder") == 0;
    if (is_noise(folder, entry) ||
        (!is_folder && strcmp(json_get_text(entry, "type"), "file") != 0))
        return;
    if (is_folder ? json_array_size(survey->folders) == LISTED_MAX_FOLDERS
                  : BUF_COUNT(&survey->files, json_t *) == LISTED_MAX_FILES) {
        survey->cut = true;
        return;
    }
    cleanup_buf struct buf path = {0};
    cleanup_buf struct buf uri = {0};
    buf_printf(&path, "%s%s%s", folder, json_get_text(entry, "name"), is_folder ? "/" : "");
    if (is_folder) {
        json_array_append_new(survey->folders, json_ctext(buf_text(&path)));
    } else if (buf_reserve(&survey->files, sizeof(json_t *))) {
        buf_puts(&uri, WORKSPACE_URI);
        percent_encode(&uri, buf_text(&path), "/");
        json_t *resource = json_pack("{s:s, s:s, s:s*, s:I}", "uri", buf_text(&uri), "name",
                                     buf_text(&path), "mimeType", media_type_of(buf_text(&path)),
                                     "size", (json_int_t)json_get_integer(entry, "size"));
        buf_append(&survey->files, &resource, sizeof(json_t *));
    }
}

/* Breadth first, so that what the limits leave out is what lies deepest. */
static int take_survey(const struct workspace *workspace, struct survey *survey, struct error *err)
{
    for (size_t i = 0; i < json_array_size(survey->folders); i++) {
        const char *folder = json_string_value(json_array_get(survey->folders, i));
        cleanup_json json_t *listing = NULL;
        if (workspace_read(workspace, folder, NULL, &listing, err) < 0) {
            /* One below the top may have gone meanwhile, be closed to us, or lie too deep. */
            if (!i || (err->kind != ERROR_NOT_FOUND && err->kind != ERROR_INVALID &&
                       err->kind != ERROR_FORBIDDEN))
                return -1;
            continue;
        }
        const json_t *entries = json_object_get(listing, "entries");
        survey->cut |= json_is_true(json_object_get(listing, "truncated"));
        for (size_t k = 0; k < json_array_size(entries); k++)
            note_entry(survey, folder, json_array_get(entries, k));
    }
    return buf_check(&survey->files, err);
}

static int by_uri(const void *a, const void *b)
{
    return strcmp(json_get_text(*(json_t *const *)a, "uri"),
                  json_get_text(*(json_t *const *)b, "uri"));
}

static bool is_file_uri(const char *uri)
{
    return starts_with(uri, WORKSPACE_URI);
}

static json_t *digest_resource(void)
{
    return json_pack("{s:s, s:s, s:s, s:s}", "uri", DIGEST_URI, "name", "digest", "mimeType",
                     "text/plain", "description",
                     "What earlier work has found and saved in this sandbox.");
}

/* A cursor is the last URI of its page, and so outlasts a change to the files. */
static int fill_page(struct survey *survey, const char *cursor, json_t *result, struct error *err)
{
    buf_sort(&survey->files, sizeof(json_t *), by_uri);
    json_t **files = BUF_ITEMS(&survey->files, json_t *);
    size_t count = BUF_COUNT(&survey->files, json_t *);
    size_t at = 0;
    while (at < count && strcmp(json_get_text(files[at], "uri"), cursor) <= 0)
        at++;

    json_t *page = *cursor ? json_array() : json_pack("[o]", digest_resource());
    for (size_t end = MIN(at + PAGE_FILES, count); at < end; at++)
        json_array_append(page, files[at]);
    return mcp_fill(result,
                    json_pack("{s:o, s:O*, s:o*}", "resources", page, "nextCursor",
                              at < count ? json_object_get(files[at - 1], "uri") : NULL, "_meta",
                              survey->cut ? json_pack("{s:b}", "berth/truncated", true) : NULL),
                    err);
}

int mcp_list_resources(struct mcp_request *request, json_t *result, struct error *err)
{
    const char *cursor = "";
    struct workspace workspace;
    __attribute__((cleanup(survey_free))) struct survey survey = {.folders = json_pack("[s]", "")};
    if (json_field_string(request->params, "cursor", &cursor, err) < 0)
        return -1;
    if (*cursor && !is_file_uri(cursor))
        return error_set(err, ERROR_INVALID, "that cursor is not one of this list's");
    if (workspace_open(request->api, &request->scope, &workspace, err) < 0 ||
        workspace_close(&workspace, take_survey(&workspace, &survey, err), err) < 0)
        return -1;
    return fill_page(&survey, cursor, result, err);
}

int mcp_list_templates(struct mcp_request *request, json_t *result, struct error *err)
{
    if (mcp_refuse_cursor(request, err) < 0)
        return -1;
    return mcp_fill(result,
                    json_pack("{s:[{s:s, s:s, s:s}]}", "resourceTemplates", "uriTemplate",
                              WORKSPACE_TEMPLATE, "name", "file", "description",
                              "A file in the sandbox, or the listing of a folder."),
                    err);
}

/* Sets *type, unless the bytes are all that tells it. */
static int read_file(struct mcp_request *request, const char *escaped, struct buf *bytes,
                     const char **type, struct error *err)
{
    const struct tool_scope *scope = &request->scope;
    struct workspace workspace;
    cleanup_buf struct buf path = {0};
    cleanup_json json_t *listing = NULL;
    if (percent_decode(&path, escaped, strlen(escaped), err) < 0 ||
        workspace_open(request->api, scope, &workspace, err) < 0)
        return -1;
    int result = workspace_read(&workspace, buf_text(&path), bytes, &listing, err);
    if (workspace_close(&workspace, result, err) < 0)
        return -1;
    *type = listing ? "application/json" : media_type_of(buf_text(&path));
    if (listing)
        json_append(bytes, listing);
    if (!workspace.view.has_sandbox)
        return 0;
    return session_touch(request->api->sessions, scope->caller.owner, scope->session, err);
}

static int read_uri(struct mcp_request *request, const char *uri, struct buf *bytes,
                    const char **type, struct error *err)
{
    if (is_file_uri(uri))
        return read_file(request, uri + strlen(WORKSPACE_URI), bytes, type, err);
    if (strcmp(uri, DIGEST_URI) != 0)
        return error_set(err, ERROR_NOT_FOUND, "a resource is %s or %s", WORKSPACE_URI "PATH",
                         DIGEST_URI);
    if (memory_digest(&request->scope, bytes, err) < 0)
        return -1;
    if (!bytes->length)
        buf_puts(bytes, "Nothing has been recorded in this session yet.");
    return 0;
}

int mcp_read_resource(struct mcp_request *request, json_t *result, struct error *err)
{
    const char *uri;
    const char *type = NULL;
    cleanup_buf struct buf bytes = {0};
    if (mcp_need_string(request->params, "uri", &uri, err) < 0)
        return -1;
    if (read_uri(request, uri, &bytes, &type, err) < 0 || buf_check(&bytes, err) < 0) {
        if (err->kind == ERROR_NOT_FOUND && !mcp_speaks(request, MCP_STATELESS))
            request->code = RPC_NO_SUCH_RESOURCE;
        request->error_data = json_pack("{s:s}", "uri", uri);
        return -1;
    }
    const char *data = buf_text(&bytes);
    bool is_text = strlen(data) == bytes.length && utf8_is_valid(data, bytes.length);
    if (!type)
        type = is_text ? "text/plain" : "application/octet-stream";
    return mcp_fill(
        result,
        json_pack("{s:[{s:s, s:s, s:o}]}", "contents", "uri", uri, "mimeType", type,
                  is_text ? "text" : "blob",
                  is_text ? json_text(data, bytes.length) : base64_encode(data, bytes.length)),
        err);
}
