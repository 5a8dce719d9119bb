/* Text that others write: skills, .gitignore files, an object store's XML, and settings. */
#include <sys/mman.h>

#include "base/settings.h"
#include "base/util.h"
#include "cli/mcp/ignore.h"
#include "egress/rules.h"
#include "fuzz.h"
#include "store/blobs/s3/reply.h"
#include "tools/skills/front_matter.h"
#include "tools/skills/template.h"
#include "valkey/connection.h"

void fuzz_skill(struct span input)
{
    struct error err;
    cleanup_json json_t *fields = NULL;
    cleanup_buf struct buf body = {0}, rendered = {0};
    if (front_matter_read(input.data, input.length, &fields, &body, &err) < 0) {
        REQUIRE(err.kind == ERROR_INVALID || err.kind == ERROR_TOO_LARGE);
        return;
    }
    REQUIRE(json_is_object(fields) && !memchr(buf_text(&body), '\r', body.length));

    /* A value is never expanded in its turn. */
    cleanup_json json_t *declared = json_pack("[{s:s, s:b}]", "name", "a", "required", false);
    cleanup_json json_t *given = json_pack("{s:s}", "a", "<${HERE}>");
    cleanup_json json_t *constants = json_pack("{s:s}", "HERE", "/here");
    REQUIRE(template_render(buf_text(&body), declared, given, constants, &rendered, &err) == 0);
    REQUIRE(strstr(buf_text(&rendered), "<${HERE}>"));
}

static unsigned verdicts(const struct ignore *ignore)
{
    static const char *const names[] = {"a", "b.c", "a", "[x] y"};
    unsigned found = 0;
    for (size_t count = 2; count <= ARRAY_SIZE(names); count++)
        found = found << 2 | (unsigned)ignore_matches(ignore, names, count, true) << 1 |
                ignore_matches(ignore, names, count, false);
    return found;
}

void fuzz_gitignore(struct span input)
{
    struct error err;
    cleanup_buf struct buf text = fuzz_text(input);
    __attribute__((cleanup(ignore_free))) struct ignore ignore = {0};
    if (ignore_add(&ignore, 0, &text, &err) < 0) {
        REQUIRE(err.kind == ERROR_INVALID);
        return;
    }
    unsigned at_the_top = verdicts(&ignore);
    REQUIRE(ignore_add(&ignore, 1, &text, &err) == 0);
    verdicts(&ignore);
    ignore_leave(&ignore, 1);
    REQUIRE(verdicts(&ignore) == at_the_top);
    ignore_leave(&ignore, 0);
    REQUIRE(verdicts(&ignore) == 0);
}

void fuzz_s3_reply(struct span input)
{
    cleanup_buf struct buf text = fuzz_text(input), value = {0};
    const char *at = buf_text(&text);
    for (const char *next; (next = s3_xml_text(at, "Key", &value)); at = next) {
        REQUIRE(next > at && value.length < (size_t)(next - at));
        REQUIRE(strlen(buf_text(&value)) == value.length);
    }
    REQUIRE(!value.length);
}

static void check_rules(const char *list)
{
    struct error err;
    cleanup_buf struct buf rules = {0};
    if (rules_add_list(&rules, list, &err) < 0)
        return;
    REQUIRE(BUF_COUNT(&rules, struct rule) <= RULES_MAX);
    for (size_t i = 0; i < BUF_COUNT(&rules, struct rule); i++) {
        const struct rule *rule = &BUF_ITEMS(&rules, struct rule)[i];
        uint16_t port = rule->port ? rule->port : 443;
        REQUIRE(rules_overlap(&rules, rule));
        REQUIRE(rule->kind != RULE_NAME || rules_have_name(&rules, rule->name, port));
        REQUIRE(rule->kind != RULE_RANGE || rules_have_address(&rules, &rule->range.base, port, 0));
    }
}

void fuzz_addresses(struct span input)
{
    struct error err;
    cleanup_buf struct buf text = fuzz_text(input);
    check_rules(buf_text(&text));
    __attribute__((cleanup(valkey_address_free))) struct valkey_address address = {0};
    if (valkey_address_parse(buf_text(&text), &address, &err) == 0)
        REQUIRE(address.host.length && address.port > 0 && address.database >= 0);
    else
        REQUIRE(err.kind == ERROR_INVALID);
}

void fuzz_env_file(struct span input)
{
    struct error err;
    cleanup_close int fd = memfd_create("env", MFD_CLOEXEC);
    cleanup_buf struct buf path = {0};
    REQUIRE(fd >= 0 && write(fd, input.data, input.length) == (ssize_t)input.length);
    buf_printf(&path, "/proc/self/fd/%d", fd);
    __attribute__((cleanup(settings_free))) struct settings settings = {0};
    if (settings_load(&settings, path.data, (char *[]){NULL}, &err) == 0)
        REQUIRE(settings.cell_timeout_seconds > 0 && settings.workspace_max_bytes > 0);
    else
        REQUIRE(err.kind == ERROR_INVALID);
}
