/* From the settings to a model's address and headers. */
#include <curl/curl.h>
#include <string.h>

#include "base/utf8.h"
#include "base/util.h"
#include "delegate/models/internal.h"
#include "http/url.h"

static const struct model_provider *const providers[] = {&openai_provider, &anthropic_provider};

static void free_url(CURLU **url)
{
    curl_url_cleanup(*url);
}

/* Appends a part of the URL, and says whether it has one. */
static bool url_part(CURLU *url, CURLUPart part, struct buf *out)
{
    char *text = NULL;
    if (curl_url_get(url, part, &text, 0) != CURLUE_OK)
        return false;
    buf_puts(out, text);
    curl_free(text);
    return true;
}

static bool ends_with(const struct buf *text, const char *end)
{
    size_t length = strlen(end);
    return text->length >= length && strcmp(buf_text(text) + text->length - length, end) == 0;
}

/* People give a server's root, its /v1, or the whole endpoint. */
static void complete_path(const struct model_provider *provider, struct buf *path)
{
    while (ends_with(path, "/"))
        buf_truncate(path, path->length - 1);
    if (ends_with(path, provider->endpoint))
        return;
    if (!path->length || (!provider->base_has_version && !ends_with(path, "/v1")))
        buf_puts(path, "/v1");
    buf_puts(path, provider->endpoint);
}

/* Errors do not quote the URL, which may hold a secret. */
static int set_address(struct model *model, const char *base, struct error *err)
{
    __attribute__((cleanup(free_url))) CURLU *url = curl_url();
    if (!url)
        return error_no_memory(err);
    if ((strncasecmp(base, "http://", 7) != 0 && strncasecmp(base, "https://", 8) != 0) ||
        curl_url_set(url, CURLUPART_URL, base, 0) != CURLUE_OK)
        return error_set(err, ERROR_INVALID,
                         "SANDBOX_LLM_BASE_URL must be an http:// or https:// URL, such as "
                         "http://127.0.0.1:11434/v1");
    cleanup_buf struct buf unwanted = {0}, host = {0}, path = {0};
    if (url_part(url, CURLUPART_USER, &unwanted) || url_part(url, CURLUPART_FRAGMENT, &unwanted))
        return error_set(err, ERROR_INVALID,
                         "SANDBOX_LLM_BASE_URL must have no user, password or #fragment; a key "
                         "goes in SANDBOX_LLM_API_KEY");

    url_part(url, CURLUPART_HOST, &host);
    model->local = url_is_loopback(base);
    /* OpenAI's newer models refuse max_tokens, and Ollama ignores its successor. */
    model->dialect.completion_tokens = ends_with(&host, "api.openai.com");

    url_part(url, CURLUPART_PATH, &path);
    complete_path(model->provider, &path);
    if (path.failed || curl_url_set(url, CURLUPART_PATH, path.data, 0) != CURLUE_OK ||
        !url_part(url, CURLUPART_URL, &model->url))
        return error_no_memory(err);
    buf_append(&model->address, buf_text(&model->url), strcspn(buf_text(&model->url), "?"));
    return buf_check(&model->url, err);
}

static int set_headers(struct model *model, struct error *err)
{
    for (const char *at = model->key; *at; at++)
        if ((unsigned char)*at <= ' ' || (unsigned char)*at > '~')
            return error_set(err, ERROR_INVALID,
                             "SANDBOX_LLM_API_KEY must be printable ASCII, with no space or line "
                             "break");
    buf_printf(&model->key_header, "%s%s", model->provider->key_header, model->key);

    const char **header = model->headers;
    *header++ = "Content-Type: application/json";
    *header++ = "Accept: application/json";
    *header++ = "User-Agent: berth/" BERTH_VERSION;
    *header++ = "Expect:"; /* or libcurl waits for leave to send a large body */
    if (*model->key)
        *header++ = buf_text(&model->key_header);
    *header = model->provider->version_header;
    return buf_check(&model->key_header, err);
}

static int configure(struct model *model, const struct settings *settings, struct error *err)
{
    const char *name = settings->llm_model, *base = settings->llm_base_url;
    model->key = settings->llm_api_key;
    model->dialect.model = name;
    model->dialect.max_output_tokens = settings->llm_max_output_tokens;
    if (!utf8_is_valid(name, strlen(name)))
        return error_set(err, ERROR_INVALID, "SANDBOX_LLM_MODEL is not UTF-8");
    /* Otherwise a forgotten address would send a local model's tasks to a stranger. */
    if (!*base && !*model->key)
        return error_set(err, ERROR_INVALID,
                         "SANDBOX_LLM_MODEL needs SANDBOX_LLM_BASE_URL for a server of your own, "
                         "or SANDBOX_LLM_API_KEY for %s",
                         model->provider->default_url);
    if (set_address(model, *base ? base : model->provider->default_url, err) < 0)
        return -1;
    return set_headers(model, err);
}

int model_open(const struct settings *settings, struct model **out, struct error *err)
{
    *out = NULL;
    const struct model_provider *provider = NULL;
    for (size_t i = 0; i < ARRAY_SIZE(providers); i++)
        if (strcmp(providers[i]->name, settings->llm_provider) == 0)
            provider = providers[i];
    if (!provider)
        return error_set(err, ERROR_INVALID,
                         "SANDBOX_LLM_PROVIDER is '%s', but must be openai (which covers vLLM, "
                         "Ollama and llama.cpp) or anthropic",
                         settings->llm_provider);
    if (!*settings->llm_model)
        return 0;

    struct model *model = calloc(1, sizeof *model);
    if (!model)
        return error_no_memory(err);
    model->provider = provider;
    if (configure(model, settings, err) < 0) {
        model_close(model);
        return -1;
    }
    *out = model;
    return 0;
}

void model_close(struct model *model)
{
    if (!model)
        return;
    buf_free(&model->url);
    buf_free(&model->address);
    buf_free(&model->key_header);
    free(model);
}

int model_line_open(const struct model *model, struct model_line **out, struct error *err)
{
    __attribute__((cleanup(model_line_close))) struct model_line *line = calloc(1, sizeof *line);
    if (!line || !(line->call_ids = json_object()))
        return error_no_memory(err);
    line->model = model;
    line->dialect = model->dialect;
    if (http_client_open(&line->client, err) < 0)
        return -1;
    *out = TAKE(line);
    return 0;
}

void model_line_close(struct model_line **line)
{
    if (!*line)
        return;
    http_client_close((*line)->client);
    json_decref((*line)->call_ids);
    free(TAKE(*line));
}
