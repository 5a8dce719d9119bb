/* Expanding gzip as it arrives, in constant memory. Pure. */
#pragma once

#include <stddef.h>

#include "base/error.h"

struct gunzip;

typedef int gunzip_sink(void *context, const char *data, size_t size, struct error *err);

/* NULL without memory. The sink must bound what it takes. */
struct gunzip *gunzip_new(gunzip_sink *sink, void *context);
void gunzip_free(struct gunzip **gunzip);
#define cleanup_gunzip __attribute__((cleanup(gunzip_free)))

int gunzip_feed(struct gunzip *gunzip, const char *data, unsigned size, struct error *err);
/* Fails unless the input was whole. */
int gunzip_finish(const struct gunzip *gunzip, struct error *err);
