/* Reading keys from each of their sources. No error quotes what a source holds. */
#include <ctype.h>
#include <string.h>

#include "base/io.h"
#include "base/json.h"
#include "base/percent.h"
#include "base/timestamp.h"
#include "base/util.h"
#include "store/blobs/s3/credentials.h"
#include "store/blobs/s3/reply.h"

#define DOCUMENT_MAX_BYTES (256 * KIB)
#define FETCH_TIMEOUT_MS 10000
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

const char *s3_variable(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

static void set_trimmed(struct buf *out, const char *text, size_t length)
{
    while (length && isspace((unsigned char)*text))
        text++, length--;
    while (length && isspace((unsigned char)text[length - 1]))
        length--;
    buf_truncate(out, 0);
    buf_append(out, text, length);
}

static int set_keys(struct s3_keys *keys, const char *id, const char *secret, const char *token)
{
    set_trimmed(&keys->id, id, strlen(id));
    set_trimmed(&keys->secret, secret, strlen(secret));
    set_trimmed(&keys->token, token, strlen(token));
    return 0;
}

int s3_keys_of_settings(const struct settings *settings, const char *value, struct s3_keys *keys,
                        struct error *err)
{
    (void)err;
    return set_keys(keys, value, settings->object_store_secret_access_key,
                    settings->object_store_session_token);
}

int s3_keys_of_environment(const struct settings *settings, const char *value, struct s3_keys *keys,
                           struct error *err)
{
    (void)settings, (void)err;
    return set_keys(keys, value, s3_variable("AWS_SECRET_ACCESS_KEY"),
                    s3_variable("AWS_SESSION_TOKEN"));
}

static int read_text(const char *path, struct buf *out, struct error *err)
{
    cleanup_buf struct buf file = {0};
    if (io_read_file(AT_FDCWD, path, DOCUMENT_MAX_BYTES, &file, err) < 0)
        return err->errnum == EACCES ? error_wrap(err, "as the user %u", geteuid()) : -1;
    if (strncmp(buf_text(&file), BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        buf_consume(&file, strlen(BYTE_ORDER_MARK));
    set_trimmed(out, buf_text(&file), file.length);
    return buf_check(out, err);
}

static int set_expiry(struct s3_keys *keys, const char *text, struct error *err)
{
    const char *ignored;
    if (*text && (keys->expires_at = timestamp_parse(text, &ignored)) < 0)
        return error_set(err, ERROR_INVALID, "Expiration is not a time like 2030-01-02T03:04:05Z");
    return 0;
}

static int parse_json(const struct buf *text, struct s3_keys *keys, struct error *err)
{
    cleanup_json json_t *object = NULL;
    if (json_parse_object(buf_text(text), text->length, &object, err) < 0)
        return error_set(err, ERROR_INVALID, "they are not a JSON object");
    set_keys(keys, json_get_text(object, "AccessKeyId"), json_get_text(object, "SecretAccessKey"),
             json_get_text(object, json_object_get(object, "Token") ? "Token" : "SessionToken"));
    return set_expiry(keys, json_get_text(object, "Expiration"), err);
}

static struct buf *field_of(struct s3_keys *keys, const char *name)
{
    if (strcasecmp(name, "aws_access_key_id") == 0)
        return &keys->id;
    if (strcasecmp(name, "aws_secret_access_key") == 0)
        return &keys->secret;
    return strcasecmp(name, "aws_session_token") == 0 ? &keys->token : NULL;
}

static int parse_profiles(const char *text, struct s3_keys *keys, struct error *err)
{
    cleanup_buf struct buf heading = {0};
    cleanup_buf struct buf name = {0};
    buf_printf(&heading, "[%s]",
               *s3_variable("AWS_PROFILE") ? s3_variable("AWS_PROFILE") : "default");
    for (bool wanted = false; *text;) {
        size_t length = strcspn(text, "\r\n"), equals = strcspn(text, "=\r\n");
        set_trimmed(&name, text, equals);
        struct buf *field = field_of(keys, buf_text(&name));
        if (*buf_text(&name) == '[')
            wanted = strncmp(name.data, buf_text(&heading), heading.length) == 0;
        else if (wanted && field && equals < length)
            set_trimmed(field, text + equals + 1, length - equals - 1);
        text += length + strspn(text + length, "\r\n");
    }
    if (!keys->id.length)
        return error_set(err, ERROR_INVALID, "the file has no aws_access_key_id under %s",
                         buf_text(&heading));
    return buf_check(&heading, err);
}

int s3_keys_of_file(const struct settings *settings, const char *value, struct s3_keys *keys,
                    struct error *err)
{
    (void)settings;
    cleanup_buf struct buf text = {0};
    if (read_text(value, &text, err) < 0)
        return -1;
    return *buf_text(&text) == '{' ? parse_json(&text, keys, err)
                                   : parse_profiles(buf_text(&text), keys, err);
}

static int fetch(struct http_request request, struct buf *body, struct error *err)
{
    if (strncmp(request.url, "http://", 7) != 0 && strncmp(request.url, "https://", 8) != 0)
        return error_set(err, ERROR_INVALID, "their address must start with http:// or https://");
    struct http_client *client;
    if (http_client_open(&client, err) < 0)
        return -1;
    struct s3_reply reply = {.limit = DOCUMENT_MAX_BYTES};
    request.timeout_ms = FETCH_TIMEOUT_MS;
    int result = s3_exchange(client, request, &reply, err);
    http_client_close(client);
    *body = reply.body;
    if (result < 0 || reply.status == 200)
        return result;
    cleanup_buf struct buf code = {0};
    s3_xml_text(buf_text(body), "Code", &code);
    return error_set(err, ERROR_UNAVAILABLE, "their endpoint answered %d %.64s", reply.status,
                     buf_text(&code));
}

static void put_sts_url(const struct settings *settings, struct buf *url)
{
    const char *region = settings->object_store_region;
    buf_puts(url, s3_variable("AWS_ENDPOINT_URL_STS"));
    if (!url->length)
        buf_printf(url, "https://sts.%s.amazonaws.com%s/", region,
                   strncmp(region, "cn-", 3) == 0 ? ".cn" : "");
}

int s3_keys_of_web_identity(const struct settings *settings, const char *value,
                            struct s3_keys *keys, struct error *err)
{
    cleanup_buf struct buf text = {0};
    cleanup_buf struct buf url = {0};
    cleanup_buf struct buf form = {0};
    cleanup_buf struct buf reply = {0};
    const char *role = s3_variable("AWS_ROLE_ARN"), *session = s3_variable("AWS_ROLE_SESSION_NAME");
    if (!*role)
        return error_set(err, ERROR_INVALID, "AWS_ROLE_ARN must be set too");
    if (read_text(value, &text, err) < 0)
        return -1;
    put_sts_url(settings, &url);
    buf_puts(&form, "Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn=");
    percent_encode(&form, role, "");
    buf_puts(&form, "&RoleSessionName=");
    percent_encode(&form, *session ? session : "berth", "");
    buf_puts(&form, "&WebIdentityToken=");
    percent_encode(&form, buf_text(&text), "");
    struct http_request request = {
        .method = "POST", .url = url.data, .headers = (const char *[]){NULL}, .body = &form};
    if (buf_check(&url, err) < 0 || buf_check(&form, err) < 0 || fetch(request, &reply, err) < 0)
        return -1;
    s3_xml_text(buf_text(&reply), "AccessKeyId", &keys->id);
    s3_xml_text(buf_text(&reply), "SecretAccessKey", &keys->secret);
    s3_xml_text(buf_text(&reply), "SessionToken", &keys->token);
    s3_xml_text(buf_text(&reply), "Expiration", &text);
    return set_expiry(keys, buf_text(&text), err);
}

int s3_keys_of_container(const struct settings *settings, const char *value, struct s3_keys *keys,
                         struct error *err)
{
    (void)settings;
    cleanup_buf struct buf token = {0};
    cleanup_buf struct buf header = {0};
    cleanup_buf struct buf reply = {0};
    const char *file = s3_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    buf_puts(&token, s3_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN"));
    if (*file && read_text(file, &token, err) < 0)
        return -1;
    if (strpbrk(buf_text(&token), "\r\n"))
        return error_set(err, ERROR_INVALID, "the authorization token must be one line");
    if (token.length)
        buf_printf(&header, "Authorization: %s", token.data);
    /* A proxy would see the keys, and could not reach a node's own agent. */
    struct http_request request = {.method = "GET",
                                   .url = value,
                                   .direct = true,
                                   .headers = (const char *[]){header.data, NULL}};
    if (buf_check(&header, err) < 0 || fetch(request, &reply, err) < 0)
        return -1;
    return parse_json(&reply, keys, err);
}
