/* Serving the files of page/, under the policies that confine them. */
#include <string.h>

#include "base/embed.h"
#include "base/util.h"
#include "server/admin/admin.h"

extern const struct embedded_file admin_page_files[];

/* Trusted types with no policy make every assignment of markup throw, so text cannot become it. */
#define PAGE_POLICY                                                                   \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; " \
    "connect-src 'self'; frame-src 'self'; base-uri 'none'; form-action 'none'; "     \
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

/* An empty document, into which the page puts a cell's HTML. It is a file because a frame made
 * with srcdoc would inherit the policy above, and lose the styles of a table. */
#define FRAME_FILE "frame.html"
#define FRAME_POLICY                                                                            \
    "sandbox allow-same-origin; default-src 'none'; style-src 'unsafe-inline'; img-src data:; " \
    "base-uri 'none'; form-action 'none'; frame-ancestors 'self'"

static const char *type_of(const char *path)
{
    static const struct {
        const char *ending, *type;
    } types[] = {{".html", "text/html; charset=utf-8"},
                 {".css", "text/css; charset=utf-8"},
                 {".mjs", "text/javascript; charset=utf-8"},
                 {".svg", "image/svg+xml"}};
    const char *ending = strrchr(path, '.');
    for (size_t i = 0; ending && i < ARRAY_SIZE(types); i++)
        if (strcmp(ending, types[i].ending) == 0)
            return types[i].type;
    return "application/octet-stream";
}

static int send_file(struct http_call *call, const char *path, struct error *err)
{
    const struct embedded_file *file = admin_page_files;
    while (file->path && strcmp(file->path, path) != 0)
        file++;
    if (!file->path)
        return error_set(err, ERROR_NOT_FOUND, "the admin page has no such file; open /admin");
    cleanup_buf struct buf body = {0};
    buf_append(&body, file->data, file->size);
    if (http_reply(call, 200, type_of(path), &body, err) < 0)
        return -1;

    bool is_frame = strcmp(path, FRAME_FILE) == 0;
    http_reply_header(call, "Content-Security-Policy", is_frame ? FRAME_POLICY : PAGE_POLICY);
    http_reply_header(call, "X-Frame-Options", is_frame ? "SAMEORIGIN" : "DENY");
    http_reply_header(call, "Cross-Origin-Opener-Policy", "same-origin");
    http_reply_header(call, "Referrer-Policy", "no-referrer");
    http_reply_header(call, "Cache-Control", "no-cache");
    return 0;
}

static int send_page(void *context, struct http_call *call, struct error *err)
{
    (void)context;
    return send_file(call, "index.html", err);
}

static int send_part(void *context, struct http_call *call, struct error *err)
{
    (void)context;
    const char *path = http_param(call, "file");
    if (*path && strcmp(path, "index.html") != 0)
        return send_file(call, path, err);
    /* The page's links are relative, so that it also works beneath a proxy's prefix. */
    if (http_reply_empty(call, 308, err) < 0)
        return -1;
    http_reply_header(call, "Location", "../admin");
    return 0;
}

static bool claims(void *context, const struct http_call *call)
{
    (void)context;
    const char *path = http_path(call);
    return strcmp(path, "/admin") == 0 || starts_with(path, "/admin/");
}

static const struct http_route routes[] = {
    {"GET", "/admin", HTTP_PUBLIC, send_page, HTTP_PLAIN},
    {"GET", "/admin/{file*}", HTTP_PUBLIC, send_part, HTTP_PLAIN},
    {0},
};

const struct http_face admin_page_face = {.claims = claims, .routes = routes};
