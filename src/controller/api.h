/* What `berth controller` (front.c) and its client (front_client.c, shared.c) agree on.
 * docs/controller.md has the API. */
#pragma once

#include "base/settings.h"
#include "wire/door.h"

#define API_WORKERS "/v1/workers"
#define API_TEMPLATES "/v1/templates"
#define API_DOOR_PROTOCOL "berth-door"
#define API_STATUS_STALE_STAMP 412
#define API_STAMP_SIZE 40

/* The address of a worker whose door is reached through the controller. */
#define API_ADDRESS_CARRIED "controller"

int api_check_token(const struct settings *settings, struct error *err);

/* HMAC-SHA256, by the token, of the deployment, a NUL and the worker's name. */
int api_secret_of(const struct settings *settings, const char *worker, struct door_secret *out,
                  struct error *err);
