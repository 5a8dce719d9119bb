/* Listing a deployment's paused sandboxes, for the reaper. */
#include <stdlib.h>
#include <string.h>

#include "base/percent.h"
#include "base/util.h"
#include "sandbox/e2b/call.h"

#define LIST_PAGE 100
#define LIST_MAX_BYTES (8 * MIB)
#define LIST_MAX_PAGES 1000
#define CURSOR_MAX_BYTES KIB

static int keep_next_token(void *next, const char *head, struct error *err)
{
    http_head_text(head, "X-Next-Token", next);
    return ((struct buf *)next)->length > CURSOR_MAX_BYTES
               ? remote_malformed(err, "too long a token for the next page")
               : buf_check(next, err);
}

static void write_list_path(const char *deployment, const char *token, struct buf *path)
{
    /* The filter is itself a query, each side of which E2B decodes twice. */
    cleanup_buf struct buf once = {0};
    cleanup_buf struct buf filter = {0};
    percent_encode(&once, deployment, "");
    buf_puts(&filter, REMOTE_TAG_DEPLOYMENT "=");
    percent_encode(&filter, buf_text(&once), "");
    buf_printf(path, "/v2/sandboxes?state=paused&limit=%d&metadata=", LIST_PAGE);
    percent_encode(path, buf_text(&filter), "");
    buf_puts(path, *token ? "&nextToken=" : "");
    percent_encode(path, token, "");
    path->failed |= once.failed || filter.failed;
}

static int read_page(const struct buf *text, const char *deployment, struct buf *out,
                     struct error *err)
{
    cleanup_json json_t *page = json_loadb(buf_text(text), text->length, JSON_ALLOW_NUL, NULL);
    if (!json_is_array(page) || json_array_size(page) > LIST_PAGE)
        return remote_malformed(err, "something other than a page of sandboxes");
    for (size_t i = 0; i < json_array_size(page); i++) {
        /* What is listed here may be killed, so the filter is not taken on trust. */
        const json_t *listed = json_array_get(page, i);
        const char *tag = json_c_string(
            json_object_get(json_object_get(listed, "metadata"), REMOTE_TAG_DEPLOYMENT));
        struct sandbox_info info;
        if (!tag || strcmp(tag, deployment) != 0)
            continue;
        if (remote_read_info(listed, &info, err) < 0)
            return -1;
        if (info.state == SANDBOX_PARKED)
            buf_append(out, &info, sizeof info);
    }
    return buf_check(out, err);
}

/* The cursor is the count of pages so far, which bounds a listing that never ends, and the token.
 */
int remote_list_paused(struct sandboxes *all, const char *deployment, struct buf *cursor,
                       struct buf *out, struct error *err)
{
    char *token;
    long pages = strtol(buf_text(cursor), &token, 10);
    if (pages == LIST_MAX_PAGES)
        return error_set(err, ERROR_TOO_LARGE, "the e2b provider lists more than %d pages",
                         LIST_MAX_PAGES);
    cleanup_buf struct buf path = {0};
    cleanup_buf struct buf text = {0};
    cleanup_buf struct buf next = {0};
    write_list_path(deployment, *token ? token + 1 : "", &path);
    struct remote_call call = {.remote = remote_of(all),
                               .method = "GET",
                               .path = path.data,
                               .repeatable = true,
                               .on_head = keep_next_token,
                               .context = &next,
                               .reply = &text,
                               .reply_limit = LIST_MAX_BYTES};
    if (buf_check(&path, err) < 0 || remote_call(&call, err) < 0 ||
        read_page(&text, deployment, out, err) < 0)
        return -1;
    buf_truncate(cursor, 0);
    buf_printf(cursor, "%ld %s", pages + 1, buf_text(&next));
    return buf_check(cursor, err) < 0 ? -1 : next.length > 0;
}
