/* Choosing where the keys come from, and renewing them. */
#include "store/blobs/s3/credentials.h"

#include <ctype.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/util.h"

#define FETCH_PAUSE_MS 1000 /* at least, between two fetches */
#define RENEW_MAX_MS (INT64_C(3600) * 1000)

struct source {
    const char *name;
    const char *value;
    s3_key_source *load;
    enum {
        FIXED,
        REREAD, /* for each request */
        FETCHED
    } kind;
};

struct s3_credentials {
    const struct settings *settings;
    struct source source;

    pthread_mutex_t mutex;
    pthread_cond_t renewed;
    struct s3_keys keys;
    int64_t renew_at;     /* on the wall clock, as the keys' end is */
    int64_t paused_until; /* on the monotonic one */
    bool renewing;
    bool failing;
    struct error failure;
};

void s3_keys_free(struct s3_keys *keys)
{
    buf_free(&keys->id);
    buf_free(&keys->secret);
    buf_free(&keys->token);
}

static bool fits_a_header(const struct buf *text)
{
    for (size_t i = 0; i < text->length; i++)
        if (!isprint((unsigned char)text->data[i]))
            return false;
    return !text->failed;
}

static int load(const struct s3_credentials *credentials, struct s3_keys *keys, struct error *err)
{
    if (credentials->source.load(credentials->settings, credentials->source.value, keys, err) < 0)
        return -1;
    if (!keys->id.length || !keys->secret.length)
        return error_set(err, ERROR_INVALID, "they need both an access key id and its secret");
    if (!fits_a_header(&keys->id) || !fits_a_header(&keys->secret) || !fits_a_header(&keys->token))
        return error_set(err, ERROR_INVALID, "they may hold only printable ASCII");
    if (keys->expires_at && keys->expires_at <= clock_wall_ms())
        return error_set(err, ERROR_INVALID, "they have expired, or this machine's clock is wrong");
    return 0;
}

/* Lets go of the mutex meanwhile, so that others go on with the old keys. */
static void renew(struct s3_credentials *credentials)
{
    cleanup_keys struct s3_keys fresh = {0};
    struct error why;
    credentials->renewing = true;
    pthread_mutex_unlock(&credentials->mutex);
    bool failed = load(credentials, &fresh, &why) < 0;
    pthread_mutex_lock(&credentials->mutex);
    credentials->renewing = false;
    pthread_cond_broadcast(&credentials->renewed);
    if (credentials->source.kind == FETCHED)
        credentials->paused_until = clock_now_ms() + FETCH_PAUSE_MS;

    if (failed) {
        error_prefix(&why, "the credentials from %s", credentials->source.name);
        if (!credentials->failing && credentials->keys.id.length)
            log_warn("renew %s", why.message);
        credentials->failure = why;
    } else {
        struct s3_keys old = credentials->keys;
        credentials->keys = fresh;
        fresh = old;
        int64_t now = clock_wall_ms(), end = credentials->keys.expires_at;
        if (credentials->source.kind != REREAD)
            credentials->renew_at = now + (end ? MIN((end - now) / 2, RENEW_MAX_MS) : RENEW_MAX_MS);
    }
    credentials->failing = failed;
}

static bool are_valid(const struct s3_keys *keys)
{
    return keys->id.length && (!keys->expires_at || keys->expires_at > clock_wall_ms());
}

int s3_credentials_get(struct s3_credentials *credentials, struct s3_keys *keys, struct error *err)
{
    SCOPED_LOCK(&credentials->mutex);
    const struct s3_keys *held = &credentials->keys;
    while (credentials->renewing && !are_valid(held))
        pthread_cond_wait(&credentials->renewed, &credentials->mutex);
    bool may_ask =
        clock_now_ms() >= credentials->paused_until || (!are_valid(held) && !credentials->failing);
    if (!credentials->renewing && may_ask && clock_wall_ms() >= credentials->renew_at)
        renew(credentials);
    if (!are_valid(held))
        return error_set(err, ERROR_UNAVAILABLE, "%s",
                         credentials->failing ? credentials->failure.message
                                              : "the credentials have expired");
    buf_puts(&keys->id, buf_text(&held->id));
    buf_puts(&keys->secret, buf_text(&held->secret));
    buf_puts(&keys->token, buf_text(&held->token));
    return keys->id.failed || keys->secret.failed || keys->token.failed ? error_no_memory(err) : 0;
}

bool s3_credentials_refused(struct s3_credentials *credentials)
{
    SCOPED_LOCK(&credentials->mutex);
    credentials->renew_at = 0;
    return credentials->source.kind != FIXED;
}

const char *s3_credentials_source(const struct s3_credentials *credentials)
{
    return credentials->source.name;
}

#define VARIABLE(name) name, s3_variable(name)

int s3_credentials_open(const struct settings *settings, struct s3_credentials **out,
                        struct error *err)
{
    const struct source sources[] = {
        {"SANDBOX_OBJECT_STORE_ACCESS_KEY_ID", settings->object_store_access_key_id,
         s3_keys_of_settings, FIXED},
        {"SANDBOX_OBJECT_STORE_CREDENTIALS_FILE", settings->object_store_credentials_file,
         s3_keys_of_file, REREAD},
        {VARIABLE("AWS_ACCESS_KEY_ID"), s3_keys_of_environment, FIXED},
        {VARIABLE("AWS_WEB_IDENTITY_TOKEN_FILE"), s3_keys_of_web_identity, FETCHED},
        {VARIABLE("AWS_SHARED_CREDENTIALS_FILE"), s3_keys_of_file, REREAD},
        {VARIABLE("AWS_CONTAINER_CREDENTIALS_FULL_URI"), s3_keys_of_container, FETCHED},
    };
    for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
        if (!*sources[i].value)
            continue;
        if (!(*out = malloc(sizeof **out)))
            return error_no_memory(err);
        **out = (struct s3_credentials){.settings = settings,
                                        .source = sources[i],
                                        .mutex = PTHREAD_MUTEX_INITIALIZER,
                                        .renewed = PTHREAD_COND_INITIALIZER};
        return 0;
    }
    return error_set(err, ERROR_INVALID,
                     "the object store needs credentials: set SANDBOX_OBJECT_STORE_ACCESS_KEY_ID "
                     "and SANDBOX_OBJECT_STORE_SECRET_ACCESS_KEY, "
                     "SANDBOX_OBJECT_STORE_CREDENTIALS_FILE, or the AWS_ variables of a role");
}

void s3_credentials_close(struct s3_credentials *credentials)
{
    if (credentials)
        s3_keys_free(&credentials->keys);
    free(credentials);
}
