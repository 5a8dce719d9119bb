/* What a controller says of its templates. `dir` is as in template/template.h. */
#pragma once

#include "controller/client.h"

/* As controller_describe_templates. */
int catalog_describe(int dir, const char *name, json_t **out, struct error *err);

/* The same where workers are pods, whose image stands in for the host. */
int catalog_describe_pods(const char *name, json_t **out, struct error *err);

/* The number by which pools and orders know a revision. It is 0 only for the host's. */
uint64_t catalog_revision(const char *digest, bool over_host);
bool catalog_revision_is_over_host(uint64_t revision);
