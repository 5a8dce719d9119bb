/* Lists of hosts, and whether they name a target. No I/O.
 *
 *     example.org   *.example.org   *   192.0.2.1   10.0.0.0/8   2001:db8::/32   pypi
 *
 * All but a preset may end in :PORT, for which an IPv6 address or range goes in brackets. A list is
 * a buffer of struct rule. */
#pragma once

#include "base/buf.h"
#include "egress/address.h"

#define RULES_MAX 1000

enum rule_kind {
    RULE_ALL,   /* `*`, and 0.0.0.0/0, which is how E2B's clients say it */
    RULE_NAME,  /* this name alone */
    RULE_BELOW, /* every name below it, at any depth */
    RULE_RANGE,
};

struct rule {
    enum rule_kind kind;
    char name[HOST_NAME_SIZE];
    struct range range;
    uint16_t port; /* 0 is every port */
};

/* Adds one entry, or each in a setting's list. The error quotes the entry. */
int rules_add(struct buf *rules, const char *entry, size_t length, struct error *err);
int rules_add_list(struct buf *rules, const char *list, struct error *err);

bool rules_have_name(const struct buf *rules, const char *name, uint16_t port);
/* Only a range of at least `bits` counts, so RULE_ALL does only with 0. */
bool rules_have_address(const struct buf *rules, const struct address *address, uint16_t port,
                        unsigned bits);

/* Whether some target is named by both. */
bool rules_overlap(const struct buf *rules, const struct rule *rule);
