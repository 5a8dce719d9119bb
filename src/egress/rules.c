/* Reading and matching lists of hosts. */
#include "egress/rules.h"

#include <stdio.h>
#include <string.h>

#include "base/list.h"
#include "base/util.h"

/* Each host on the ports 80 and 443. */
static const struct {
    const char *name, *hosts;
} presets[] = {
    {"pypi", "pypi.org files.pythonhosted.org"},
    {"npm", "registry.npmjs.org registry.yarnpkg.com"},
    {"apt", "deb.debian.org security.debian.org archive.ubuntu.com *.archive.ubuntu.com "
            "security.ubuntu.com ports.ubuntu.com"},
    {"github", "github.com api.github.com codeload.github.com *.githubusercontent.com"},
};

static int read_port(const char *suffix, struct rule *rule, struct error *err)
{
    char text[16];
    struct target target;
    int length = snprintf(text, sizeof text, "x%s", suffix);
    if ((*suffix && *suffix != ':') || length >= (int)sizeof text)
        return error_set(err, ERROR_INVALID, "only :PORT may follow the host");
    if (target_parse(text, (size_t)length, 0, &target, err) < 0)
        return -1;
    rule->port = target.port;
    return 0;
}

static int read_host(const char *host, struct rule *rule, struct error *err)
{
    struct target target;
    if (strcmp(host, "*") == 0 || strcmp(host, "0.0.0.0/0") == 0) {
        rule->kind = RULE_ALL;
        return 0;
    }
    if (range_parse(host, &rule->range)) {
        rule->kind = RULE_RANGE;
        return 0;
    }
    rule->kind = strncmp(host, "*.", 2) == 0 ? RULE_BELOW : RULE_NAME;
    host += rule->kind == RULE_BELOW ? 2 : 0;
    if (target_parse(host, strlen(host), 0, &target, err) < 0 || target.is_address || target.port)
        return error_set(err, ERROR_INVALID,
                         "write a name, *.name, an address or a range, each perhaps with :PORT, or "
                         "one of the presets pypi, npm, apt and github");
    memcpy(rule->name, target.host, sizeof rule->name);
    return 0;
}

static int read_rule(const char *entry, size_t length, struct rule *rule, struct error *err)
{
    cleanup_free char *text = strndup(entry, length);
    if (!text)
        return error_no_memory(err);
    if (strstr(text, "://"))
        return error_set(err, ERROR_INVALID, "write the host alone, not a URL");
    bool bracketed = *text == '[' && strchr(text, ']');
    char *colon = strchrnul(text, ':');
    bool is_bare_six = *colon && strchr(colon + 1, ':');
    char *end = bracketed ? strchr(text, ']') : is_bare_six ? text + strlen(text) : colon;
    *rule = (struct rule){0};
    if (read_port(end + bracketed, rule, err) < 0)
        return -1;
    *end = '\0';
    return read_host(text + bracketed, rule, err);
}

static int append(struct buf *rules, const struct rule *rule, struct error *err)
{
    if (BUF_COUNT(rules, struct rule) == RULES_MAX)
        return error_set(err, ERROR_INVALID, "a list holds at most %d hosts", RULES_MAX);
    buf_append(rules, rule, sizeof *rule);
    return buf_check(rules, err);
}

static int add_preset(struct buf *rules, const char *hosts, struct error *err)
{
    static const uint16_t ports[] = {80, 443};
    size_t length;
    for (const char *host; (host = list_next(&hosts, &length));) {
        struct rule rule;
        if (read_rule(host, length, &rule, err) < 0)
            return -1;
        for (size_t i = 0; i < ARRAY_SIZE(ports); i++) {
            rule.port = ports[i];
            if (append(rules, &rule, err) < 0)
                return -1;
        }
    }
    return 0;
}

int rules_add(struct buf *rules, const char *entry, size_t length, struct error *err)
{
    for (size_t i = 0; i < ARRAY_SIZE(presets); i++)
        if (strlen(presets[i].name) == length && strncasecmp(entry, presets[i].name, length) == 0)
            return add_preset(rules, presets[i].hosts, err);
    struct rule rule;
    if (read_rule(entry, length, &rule, err) == 0)
        return append(rules, &rule, err);
    /* What stands before an @ may be a password. */
    const char *at = memrchr(entry, '@', length);
    const char *shown = at ? at : entry;
    return error_wrap(err, "\"%.*s\"", (int)MIN(length - (size_t)(shown - entry), 100), shown);
}

int rules_add_list(struct buf *rules, const char *list, struct error *err)
{
    size_t length;
    for (const char *entry; (entry = list_next(&list, &length));)
        if (rules_add(rules, entry, length, err) < 0)
            return -1;
    return 0;
}

static bool has_name(const struct rule *rule, const char *name)
{
    return rule->kind == RULE_ALL || (rule->kind == RULE_NAME && strcmp(rule->name, name) == 0) ||
           (rule->kind == RULE_BELOW && name_is_below(name, rule->name));
}

bool rules_have_name(const struct buf *rules, const char *name, uint16_t port)
{
    for (size_t i = 0; i < BUF_COUNT(rules, struct rule); i++) {
        const struct rule *rule = &BUF_ITEMS(rules, struct rule)[i];
        if ((!rule->port || rule->port == port) && has_name(rule, name))
            return true;
    }
    return false;
}

static bool has_address(const struct rule *rule, const struct address *address, unsigned bits)
{
    if (rule->kind != RULE_RANGE)
        return rule->kind == RULE_ALL && !bits;
    /* ::/0 holds the mapped addresses, but whoever writes it means IPv6. */
    return rule->range.bits >= bits && range_has(&rule->range, address) &&
           address_is_four(&rule->range.base) == address_is_four(address);
}

bool rules_have_address(const struct buf *rules, const struct address *address, uint16_t port,
                        unsigned bits)
{
    for (size_t i = 0; i < BUF_COUNT(rules, struct rule); i++) {
        const struct rule *rule = &BUF_ITEMS(rules, struct rule)[i];
        if ((!rule->port || rule->port == port) && has_address(rule, address, bits))
            return true;
    }
    return false;
}

static bool covers_a_host_of(const struct rule *wide, const struct rule *narrow)
{
    if (narrow->kind == RULE_RANGE)
        return has_address(wide, &narrow->range.base, 0);
    if (narrow->kind == RULE_BELOW && wide->kind != RULE_ALL)
        return wide->kind == RULE_BELOW &&
               (has_name(wide, narrow->name) || strcmp(wide->name, narrow->name) == 0);
    return has_name(wide, narrow->name);
}

bool rules_overlap(const struct buf *rules, const struct rule *rule)
{
    for (size_t i = 0; i < BUF_COUNT(rules, struct rule); i++) {
        const struct rule *other = &BUF_ITEMS(rules, struct rule)[i];
        if ((!rule->port || !other->port || rule->port == other->port) &&
            (covers_a_host_of(other, rule) || covers_a_host_of(rule, other)))
            return true;
    }
    return false;
}
