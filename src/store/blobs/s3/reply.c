/* Replies of object stores. */
#include "store/blobs/s3/reply.h"

#include <string.h>

#include "base/util.h"

#define REFUSAL_MAX_BYTES (16 * KIB)

static int on_head(void *context, int status, const char *head, struct error *err)
{
    (void)head, (void)err;
    ((struct s3_reply *)context)->status = status;
    return 0;
}

static int on_data(void *context, const char *data, size_t length, struct error *err)
{
    struct s3_reply *reply = context;
    if (reply->status / 100 != 2)
        length = MIN(length, REFUSAL_MAX_BYTES - reply->body.length);
    else if (length > reply->limit - reply->body.length)
        return error_set(err, ERROR_TOO_LARGE, "the reply is larger than %zu bytes", reply->limit);
    buf_append(&reply->body, data, length);
    return buf_check(&reply->body, err);
}

int s3_exchange(struct http_client *client, struct http_request request, struct s3_reply *reply,
                struct error *err)
{
    reply->status = 0;
    buf_truncate(&reply->body, 0);
    request.cancel_fd = -1;
    request.on_head = on_head;
    request.on_data = on_data;
    request.context = reply;
    return http_perform(client, &request, err) < 0 ? -1 : 0;
}

/* `text` is at an ampersand. Returns where to go on. */
static const char *put_entity(const char *text, struct buf *out)
{
    static const char *const names[] = {"&amp;", "&lt;", "&gt;", "&quot;", "&apos;"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (strncmp(text, names[i], strlen(names[i])) == 0) {
            buf_append(out, &"&<>\"'"[i], 1);
            return text + strlen(names[i]);
        }
    char *end = NULL;
    long code = 0;
    if (text[1] == '#')
        code = text[2] == 'x' ? strtol(text + 3, &end, 16) : strtol(text + 2, &end, 10);
    bool ascii = code > 0 && code < 128 && *end == ';';
    buf_append(out, &(char){(char)(ascii ? code : '&')}, 1);
    return ascii ? end + 1 : text + 1;
}

const char *s3_xml_text(const char *xml, const char *name, struct buf *out)
{
    size_t length = strlen(name);
    buf_truncate(out, 0);
    while ((xml = strchr(xml, '<')) && (strncmp(++xml, name, length) != 0 || xml[length] != '>'))
        continue;
    if (!xml)
        return NULL;
    for (xml += length + 1; *xml && *xml != '<';) {
        size_t plain = strcspn(xml, "<&");
        buf_append(out, xml, plain);
        xml = xml[plain] == '&' ? put_entity(xml + plain, out) : xml + plain;
    }
    return xml;
}
