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

static size_t prefix_length(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? strlen(prefix) : 0;
}

bool url_is_loopback(const char *url)
{
    const char *host = url_authority(url);
    if (!host)
        return false;
    size_t length = prefix_length(host, "127.")
                        ? strspn(host, "0123456789.")
                        : prefix_length(host, "localhost") + prefix_length(host, "[::1]");
    return length && (!host[length] || host[length] == ':' || host[length] == '/');
}

void url_put_base(struct buf *out, const char *url)
{
    size_t length = strlen(url);
    buf_append(out, url, length - (length && url[length - 1] == '/'));
}
