/* Looking at the sessions of every owner. The records have it all, so any replica can answer. */
#include <inttypes.h>
#include <string.h>

#include "auth/identity.h"
#include "base/util.h"
#include "sandbox/path.h"
#include "server/admin/admin.h"
#include "server/api/api.h"
#include "store/ledger.h"

#define PAGE_DEFAULT 50
#define PAGE_MAX 1000

static void name_owner(json_t *accounts, const char *account)
{
    char owner[OWNER_SIZE];
    identity_owner(account, "", owner);
    json_object_set_new(accounts, owner, json_ctext(account));
}

/* Accounts by their owner. An owner is a hash, and members' names are kept nowhere, so only those
 * without a member can be told. */
static int find_accounts(const struct api *api, json_t *accounts, struct error *err)
{
    cleanup_json json_t *keys = json_array();
    if (records_key_find(api->records, NULL, 0, keys, err) < 0)
        return -1;
    name_owner(accounts, DEFAULT_ACCOUNT);
    for (size_t i = 0; i < json_array_size(keys); i++)
        name_owner(accounts, json_get_text(json_array_get(keys, i), "account"));
    return 0;
}

static json_t *describe(const struct session_view *view, const json_t *accounts)
{
    cleanup_json json_t *session = session_view_json(view);
    json_t *whose = json_pack("{s:s, s:O?}", "owner", view->record.owner, "account",
                              json_object_get(accounts, view->record.owner));
    return json_object_update_new(session, whose) < 0 ? NULL : TAKE(session);
}

/* A cursor is "UPDATED_AT-ID" of the last session of a page. */
static int read_cursor(const char *cursor, struct session_search *search, struct error *err)
{
    char *end;
    search->before = strtoll(cursor, &end, 10);
    if (end == cursor || *end != '-' || strlen(end + 1) != RECORD_ID_SIZE - 1)
        return error_set(err, ERROR_INVALID, "\"after\" must be the \"next\" of an earlier page");
    search->before_id = end + 1;
    return 0;
}

static int read_search(const struct http_call *call, char owner[OWNER_SIZE],
                       struct session_search *search, struct error *err)
{
    const char *account = api_query_text(call, "account");
    const char *member = api_query_text(call, "member");
    const char *cursor = api_query_text(call, "after");
    *search = (struct session_search){.owner = owner,
                                      .name_part = api_query_text(call, "name"),
                                      .before = INT64_MAX,
                                      .before_id = "",
                                      .limit = PAGE_DEFAULT};
    if (strlen(member) > MEMBER_MAX_BYTES)
        return error_set(err, ERROR_INVALID, "\"member\" is longer than %d bytes",
                         MEMBER_MAX_BYTES);
    if (*account || *member)
        identity_owner(*account ? account : DEFAULT_ACCOUNT, member, owner);
    if (*cursor && read_cursor(cursor, search, err) < 0)
        return -1;
    return api_query_number(call, "limit", 10, 1, PAGE_MAX, &search->limit, err);
}

int admin_list_sessions(void *context, struct http_call *call, struct error *err)
{
    const struct api *api = context;
    char owner[OWNER_SIZE] = "";
    struct session_search search;
    cleanup_json json_t *accounts = json_object();
    cleanup_buf struct buf page = {0};
    if (api_need_records(api, err) < 0 || read_search(call, owner, &search, err) < 0)
        return -1;
    size_t limit = (size_t)search.limit++; /* One more tells whether there is a next page. */
    if (find_accounts(api, accounts, err) < 0 ||
        records_session_search(api->records, &search, &page, err) < 0)
        return -1;

    const struct session_record *records = BUF_ITEMS(&page, struct session_record);
    size_t count = BUF_COUNT(&page, struct session_record);
    cleanup_json json_t *list = json_array();
    for (size_t i = 0; i < MIN(count, limit); i++) {
        struct session_view view = {.record = records[i]};
        if (session_complete_view(api->sessions, &view, err) < 0)
            return -1;
        if (json_array_append_new(list, describe(&view, accounts)) < 0)
            return error_no_memory(err);
    }
    json_t *next = count > limit ? json_sprintf("%" PRId64 "-%s", records[limit - 1].updated_at,
                                                records[limit - 1].id)
                                 : json_null();
    cleanup_json json_t *reply = json_pack("{s:O, s:o}", "sessions", list, "next", next);
    return reply ? http_reply_json(call, 200, reply, err) : error_no_memory(err);
}

static int look(const struct api *api, const struct http_call *call, struct session_view *view,
                struct error *err)
{
    return api_need_records(api, err) < 0 ? -1
                                          : session_look(api->sessions, http_param(call, "owner"),
                                                         http_param(call, "name"), view, err);
}

static int add_ledger(const struct api *api, const struct session_record *record,
                      enum ledger_kind kind, json_t *entries, struct error *err)
{
    cleanup_json json_t *notes = json_array();
    if (records_ledger_list(api->records, record->id, kind, notes, err) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(notes); i++) {
        const json_t *note = json_array_get(notes, i);
        json_t *entry = json_object_get(note, "entry");
        /* The file has been moved or deleted, or went with an earlier sandbox. */
        if (kind == LEDGER_RECEIPT &&
            strcmp(json_get_text(entry, "sandbox_id"), record->sandbox_id) != 0)
            continue;
        if ((kind == LEDGER_SKILL &&
             json_object_set(entry, "name", json_object_get(note, "key")) < 0) ||
            json_array_append(entries, entry) < 0)
            return error_no_memory(err);
    }
    return 0;
}

int admin_get_session(void *context, struct http_call *call, struct error *err)
{
    static const char *const kinds[] = {[LEDGER_RECEIPT] = "receipts",
                                        [LEDGER_EPISODE] = "episodes",
                                        [LEDGER_SKILL] = "skills",
                                        [LEDGER_TRACE] = "traces"};
    const struct api *api = context;
    struct session_view view;
    cleanup_json json_t *accounts = json_object();
    if (look(api, call, &view, err) < 0 || find_accounts(api, accounts, err) < 0)
        return -1;
    cleanup_json json_t *reply = json_pack("{s:o}", "session", describe(&view, accounts));
    for (enum ledger_kind kind = LEDGER_RECEIPT; kind < ARRAY_SIZE(kinds); kind++) {
        if (json_object_set_new(reply, kinds[kind], json_array()) < 0)
            return error_no_memory(err);
        if (add_ledger(api, &view.record, kind, json_object_get(reply, kinds[kind]), err) < 0)
            return -1;
    }
    return http_reply_json(call, 200, reply, err);
}

int admin_get_file(void *context, struct http_call *call, struct error *err)
{
    const struct api *api = context;
    const char *given = http_param(call, "path");
    cleanup_buf struct buf path = {0};
    struct session_view view;
    if (sandboxes_need_native(api->sandboxes, "files that can be read without a sandbox", err) <
            0 ||
        sandbox_path_clean(*given ? given : ".", &path, err) < 0 || look(api, call, &view, err) < 0)
        return -1;
    if (!api->settings->workspace_persist)
        return error_set(err, ERROR_CONFLICT,
                         "SANDBOX_WORKSPACE_PERSIST is off, so files are only in their worker, "
                         "where only the session's owner can read them");
    const struct file_sink sink = api_file_sink(call);
    return sandbox_read_stored(api->sandboxes, view.has_sandbox ? view.sandbox.id : "", path.data,
                               &sink, err);
}
