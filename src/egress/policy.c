/* The decisions. */
#include "egress/policy.h"

#include <stdio.h>
#include <string.h>

#include "base/util.h"

int policy_read_operator(const struct settings *settings, struct buf *rules, struct error *err)
{
    if (rules_add_list(rules, settings->allow, err) < 0 ||
        (settings->allow_internet && rules_add_list(rules, "*", err) < 0))
        return error_wrap(err, "SANDBOX_ALLOW");
    return 0;
}

static int read_entries(const json_t *entries, struct buf *rules, struct error *err)
{
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const char *entry = json_c_string(json_array_get(entries, i));
        if (!entry)
            return error_set(err, ERROR_INVALID, "each entry must be a string");
        if (rules_add(rules, entry, strlen(entry), err) < 0)
            return -1;
    }
    return 0;
}

int terms_read(const json_t *given, struct terms *out, struct error *err)
{
    *out = (struct terms){0};
    snprintf(out->option, sizeof out->option, "%s", json_get_text(given, "option"));
    if (read_entries(json_object_get(given, "allow"), &out->allow, err) < 0)
        return error_wrap(err, "in \"%s\"", out->option);
    if (read_entries(json_object_get(given, "deny"), &out->deny, err) < 0)
        return error_wrap(err, "in \"denyOut\"");
    return 0;
}

void terms_free(struct terms *terms)
{
    buf_free(&terms->allow);
    buf_free(&terms->deny);
}

static bool is_within_reach(const struct buf *operators, const struct buf *rules)
{
    for (size_t i = 0; i < BUF_COUNT(rules, struct rule); i++) {
        const struct rule *rule = &BUF_ITEMS(rules, struct rule)[i];
        if (rule->kind == RULE_ALL || rules_overlap(operators, rule))
            return true;
    }
    return false;
}

int policy_check_terms(const struct buf *operators, const json_t *given, struct error *err)
{
    __attribute__((cleanup(terms_free))) struct terms terms;
    if (terms_read(given, &terms, err) < 0)
        return -1;
    const json_t *entries = json_object_get(given, "allow");
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const char *entry = json_string_value(json_array_get(entries, i));
        cleanup_buf struct buf rules = {0};
        if (rules_add(&rules, entry, strlen(entry), err) < 0)
            return -1;
        if (!is_within_reach(operators, &rules))
            return error_set(err, ERROR_INVALID,
                             "\"%s\" can only narrow what the operator allows, and %s is not among "
                             "that; it needs `berth serve --allow %s` (SANDBOX_ALLOW)",
                             terms.option, entry, entry);
    }
    return 0;
}

static bool is_listed(const struct buf *rules, const struct target *target)
{
    return target->is_address ? rules_have_address(rules, &target->address, target->port, 0)
                              : rules_have_name(rules, target->host, target->port);
}

static int refuse_by_terms(const struct terms *terms, const struct target *target,
                           struct error *err)
{
    return error_set(err, ERROR_FORBIDDEN,
                     "Berth refused %s, port %u: this sandbox's own rules leave it out; add it to "
                     "\"%s\"",
                     target->host, target->port, terms->option);
}

int policy_judge_target(struct policy policy, const struct target *target, struct error *err)
{
    if (strcmp(target->host, "localhost") == 0 || name_is_below(target->host, "localhost"))
        return error_set(err, ERROR_FORBIDDEN,
                         "Berth refused %s: that is the sandbox itself, so connect without the "
                         "proxy (NO_PROXY)",
                         target->host);
    if (!is_listed(policy.operators, target))
        return error_set(err, ERROR_FORBIDDEN,
                         "Berth refused %s, port %u: the operator can allow it with `berth serve "
                         "--allow %s` (SANDBOX_ALLOW)",
                         target->host, target->port, target->host);
    if (is_listed(&policy.terms->deny, target) && !is_listed(&policy.terms->allow, target))
        return refuse_by_terms(policy.terms, target, err);
    return 0;
}

static bool terms_deny(const struct terms *terms, const struct target *target,
                       const struct address *address)
{
    struct address behind = address_behind(address);
    if (is_listed(&terms->allow, target) ||
        rules_have_address(&terms->allow, address, target->port, 0))
        return false;
    return rules_have_address(&terms->deny, address, target->port, 0) ||
           rules_have_address(&terms->deny, &behind, target->port, 0);
}

int policy_judge_address(struct policy policy, const struct target *target,
                         const struct address *address, bool is_own, struct error *err)
{
    /* A range opens such an address only if all of it is of that kind: 0.0.0.0/1 does not. */
    unsigned bits;
    const char *kind = address_kind(address, &bits);
    if (is_own) {
        kind = "an address of the service's own host";
        bits = 128;
    }
    char text[INET6_ADDRSTRLEN];
    address_format(address, text);
    if (kind && !rules_have_address(policy.operators, address, target->port, bits))
        return error_set(err, ERROR_FORBIDDEN,
                         "Berth refused %s, port %u: %s is %s, which the operator can allow with "
                         "`berth serve --allow %s` (SANDBOX_ALLOW)",
                         target->host, target->port, text, kind, text);
    return terms_deny(policy.terms, target, address) ? refuse_by_terms(policy.terms, target, err)
                                                     : 0;
}
