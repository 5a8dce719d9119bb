/* The zygotes of templates. A zygote may enter every jail, so only a template that the operator has
 * named in SANDBOX_TRUSTED_TEMPLATES gets one. Any thread may call. */
#pragma once

#include "controller/recipe.h"
#include "controller/zygote.h"

struct nursery;

/* NULL without memory. It lasts as long as the process. */
struct nursery *nursery_new(struct jail_host *host);

/* Lends the zygote of the recipe's revision, and starts it at the first use. */
int nursery_borrow(struct nursery *nursery, const struct recipe *recipe, struct zygote **out,
                   struct error *err);
void nursery_return(struct nursery *nursery, const struct zygote *zygote);

/* Ends those that have long been unused, or whose template has been replaced or removed. */
void nursery_tidy(struct nursery *nursery);
