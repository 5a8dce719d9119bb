/* Ranges of host user ids, for a service started as root. Range n starts at base + n * 65536.
 * Range 0 is the service's own; each jail, and the zygote, claims another. A claim holds against
 * every Berth on the host, and ends with its descriptor, so a crash leaves none behind. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

#define ID_RANGE_SIZE 65536
#define ID_RANGE_COUNT 4090

struct id_ranges;

int id_ranges_open(uid_t base, struct id_ranges **out, struct error *err);
void id_ranges_close(struct id_ranges *ranges);

/* Claims the lowest free range and gives its first id. Any thread may call. */
int id_ranges_claim(struct id_ranges *ranges, uid_t *first, struct error *err);
void id_ranges_release(struct id_ranges *ranges, uid_t first);
