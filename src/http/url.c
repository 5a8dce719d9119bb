/* Reading URLs. */
#include "http/url.h"

#include <string.h>

#include "base/util.h"

const char *url_authority(const char *url)
{
    static const char *const schemes[] = {"http://", "https://"};
    for (size_t i = 0; i < ARRAY_SIZE(schemes); i++) {
        size_t length = strlen(schemes[i]);
        if (strncmp(url, schemes[i], length) == 0 && strcspn(url + length, ":/?#"))
            return url + length;
    }
    return NULL;
}

bool url_is_loopback(const char *url)
{
    const char *host = strstr(url, "://");
    if (!host)
        return false;
    host += strlen("://");
    const char *user_end = memrchr(host, '@', strcspn(host, "/?#"));
    host = user_end ? user_end + 1 : host;
    if (starts_with(host, "[::1]"))
        return true;
    size_t length = strcspn(host, ":/?#");
    const char *dot = memrchr(host, '.', length);
    const char *label = dot ? dot + 1 : host;
    return (host + length == label + strlen("localhost") &&
            strncasecmp(label, "localhost", strlen("localhost")) == 0) ||
           (starts_with(host, "127.") && strspn(host, "0123456789.") == length);
}

void url_put_base(struct buf *out, const char *url)
{
    size_t length = strlen(url);
    buf_append(out, url, length - (length && url[length - 1] == '/'));
}
