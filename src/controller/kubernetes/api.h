/* Requests about the pods of one namespace, to Kubernetes' API server. */
#pragma once

#include "base/json.h"
#include "base/settings.h"
#include "http/client.h"

/* Where the server is, and who we are to it. It does not change, so threads may share it. */
struct kube_api {
    struct buf pods_url;
    struct buf token_file;
    struct buf ca_file;
};

/* Checks the settings and the account's files, and sends nothing. Free it whatever the result. */
int kube_api_init(struct kube_api *api, const struct settings *settings, struct error *err);
void kube_api_free(struct kube_api *api);

/* One thread's connection. Set `api`, and zero the rest. */
struct kube_link {
    const struct kube_api *api;
    struct http_client *client;
};

void kube_link_close(struct kube_link *link);
#define cleanup_link __attribute__((cleanup(kube_link_close)))

/* `suffix` follows the URL of the pods: "", "/NAME" or "?QUERY". `body` and `reply` may be NULL.
 * The caller owns *reply.
 *
 * After ERROR_LOST or ERROR_TIMEOUT the request may have taken effect. After any other it has not:
 * ERROR_NOT_FOUND is a pod that is not there, ERROR_CONFLICT a name in use, and ERROR_UNAVAILABLE
 * any other refusal, in the server's words, or a server that was not reached. */
int kube_request(struct kube_link *link, const char *method, const char *suffix, const json_t *body,
                 json_t **reply, struct error *err);
