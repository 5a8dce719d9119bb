/* E2B's control plane, for the files of this folder. */
#pragma once

#include "rental/rental.h"
#include "server/e2b/e2b.h"

#define DEFAULT_TIMEOUT_SECONDS 300
#define PAGE_MAX 100

http_handler control_create, control_connect, control_describe, control_kill, control_set_timeout,
    control_pause, control_set_network, control_metrics;
http_handler control_list, control_list_running;
http_handler control_fork, control_snapshot, control_list_snapshots, control_delete_snapshot;

const char *control_owner(const struct http_call *call);

/* order.c: reading requests. */

/* As http_body_json, but refuses an option that is not in the list `known`. */
int order_read_body(struct http_call *call, const char *known, json_t **body, struct error *err);
/* Fills `terms`, and *seconds. */
int order_read(const struct settings *settings, json_t *body, json_t *terms, int64_t *seconds,
               struct error *err);
/* Leaves *seconds alone if the body has no timeout, but for keeping it within the operator's limit.
 */
int order_read_timeout(const struct settings *settings, const json_t *body, int64_t *seconds,
                       struct error *err);
/* Sets internet and network in `terms`. `network` may be NULL. */
int order_read_egress(const struct settings *settings, const json_t *body, json_t *network,
                      json_t *terms, struct error *err);

/* Returns 1 if `name` is a template's or an alias of the default, for which *template is NULL. */
int template_resolve(const struct e2b *e2b, const char *name, const char **template,
                     struct error *err);
/* ERROR_NOT_FOUND, with those that are known. */
int template_refuse(const struct settings *settings, const char *name, struct error *err);
/* A snapshot's name in full, as NAME:TAG. */
void snapshot_qualify(const char *name, struct buf *out);

/* views.c: replies, which the caller owns. */
json_t *view_access(const struct e2b *e2b, const struct http_call *call,
                    const struct rental_record *rental);
json_t *view_listed(const struct e2b *e2b, const struct rental_record *rental);
json_t *view_detail(const struct e2b *e2b, const struct http_call *call,
                    const struct rental_record *rental);
json_t *view_sample(const struct e2b *e2b, const struct usage_sample *sample);
