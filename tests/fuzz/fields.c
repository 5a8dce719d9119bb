/* Short values from headers and queries, each against a second statement of its grammar. */
#include <regex.h>

#include "base/timestamp.h"
#include "base/util.h"
#include "fuzz.h"
#include "server/e2b/files/range.h"
#include "server/e2b/routing.h"

#define GROUPS 10

struct pattern {
    const char *source;
    bool compiled;
    regex_t regex;
};

/* In any case. A group that took no part is empty, and so is each if there is no match. */
static bool match(struct pattern *pattern, const char *text, struct span groups[GROUPS])
{
    if (!pattern->compiled)
        REQUIRE(regcomp(&pattern->regex, pattern->source, REG_EXTENDED | REG_ICASE) == 0);
    pattern->compiled = true;
    regmatch_t found[GROUPS];
    bool matched = text && regexec(&pattern->regex, text, GROUPS, found, 0) == 0;
    for (size_t i = 0; i < GROUPS; i++)
        groups[i] =
            matched && found[i].rm_so >= 0
                ? (struct span){text + found[i].rm_so, (size_t)(found[i].rm_eo - found[i].rm_so)}
                : span_of_text("");
    return matched;
}

/* One that is too large is the largest. */
static int64_t number(struct span digits)
{
    int64_t value = 0;
    for (size_t i = 0; i < digits.length; i++) {
        int digit = digits.data[i] - '0';
        value = value > (INT64_MAX - digit) / 10 ? INT64_MAX : value * 10 + digit;
    }
    return value;
}

void fuzz_range(struct span input)
{
    static struct pattern one_span = {.source = "^bytes=([0-9]*)-([0-9]*)$"};
    cleanup_buf struct buf text = fuzz_text(input);
    struct span ends[GROUPS];
    match(&one_span, buf_text(&text), ends);
    int64_t first = number(ends[1]), last = ends[2].length ? number(ends[2]) : INT64_MAX;

    struct byte_range range = byte_range_parse(buf_text(&text));
    REQUIRE(range.given == ((ends[1].length || ends[2].length) && first <= last));
    if (!range.given)
        REQUIRE(range.first == 0 && range.last == INT64_MAX);
    else if (ends[1].length)
        REQUIRE(range.first == first && range.last == last);
    else /* The last 0 bytes begin beyond any file's end. */
        REQUIRE(range.first == (last ? -last : INT64_MAX) && range.last == INT64_MAX);
}

static int64_t port_of(struct span digits)
{
    return digits.length <= 5 && number(digits) <= UINT16_MAX ? number(digits) : 0;
}

static void check_id(const struct e2b_target *target, struct span expected)
{
    REQUIRE(strnlen(target->id, sizeof target->id) == expected.length);
    REQUIRE(strspn(target->id, "0123456789abcdef") == expected.length);
    REQUIRE(strncasecmp(target->id, expected.data, expected.length) == 0);
}

/* A host that names a sandbox wins, whatever the other headers say. */
static void check_routing(const char *host, const char *id, const char *port)
{
    static struct pattern host_form = {.source = "^([0-9]+)-([0-9a-f]{20})([.:]|$)"};
    static struct pattern id_form = {.source = "^[0-9a-f]{20}$"};
    static struct pattern port_form = {.source = "^[0-9]+$"};
    struct span groups[GROUPS];
    struct e2b_target target = e2b_target_parse(host, id, port);
    REQUIRE(target.by_host == match(&host_form, host, groups));
    REQUIRE(target.named == (target.by_host || id));
    if (target.by_host) {
        REQUIRE(target.port == port_of(groups[1]));
        check_id(&target, groups[2]);
        return;
    }
    match(&id_form, id, groups);
    check_id(&target, groups[0]);
    match(&port_form, port, groups);
    REQUIRE(target.port == (!id ? 0 : port ? port_of(groups[0]) : E2B_DAEMON_PORT));
}

/* Its lines are the values of Host, E2b-Sandbox-Id and E2b-Sandbox-Port. */
void fuzz_routing(struct span input)
{
    cleanup_buf struct buf text = fuzz_text(input);
    char *rest = text.data;
    const char *host = strsep(&rest, "\n");
    const char *id = strsep(&rest, "\n");
    const char *port = strsep(&rest, "\n");
    check_routing(host, id, port);
    check_routing(host, NULL, port);
    check_routing(NULL, id, port);
}

/* Since 1970. Years begin in March, so that a leap day is the last, and 400 of them are added so
 * that none is negative. */
static int64_t count_days(int64_t year, int64_t month, int64_t day)
{
    year += 400 - (month <= 2);
    int64_t in_year = (153 * ((month + 9) % 12) + 2) / 5 + day - 1;
    return year * 365 + year / 4 - year / 100 + year / 400 + in_year - 146097 - 719468;
}

/* More is accepted than RFC 3339 has, but what it has must have its value. */
static void check_strict_time(const char *text, int64_t parsed)
{
    static struct pattern strict = {
        .source = "^([0-9]{4})-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])T([01][0-9]|2[0-3]):"
                  "([0-5][0-9]):([0-5][0-9]|60)(\\.[0-9]+)?(Z|[+-][0-2][0-9]:[0-5][0-9])$"};
    struct span part[GROUPS];
    if (!match(&strict, text, part) || strpbrk(text, "tz"))
        return;
    int64_t days = count_days(number(part[1]), number(part[2]), number(part[3]));
    int64_t minutes = (days * 24 + number(part[4])) * 60 + number(part[5]);
    const char *zone = part[8].data;
    if (*zone != 'Z')
        minutes += (*zone == '-' ? 1 : -1) *
                   (number((struct span){zone + 1, 2}) * 60 + number((struct span){zone + 4, 2}));
    char ms[] = "000";
    if (part[7].length)
        memcpy(ms, part[7].data + 1, MIN(part[7].length - 1, sizeof ms - 1));
    REQUIRE(parsed == (minutes * 60 + number(part[6])) * 1000 + number(span_of_text(ms)));
}

void fuzz_timestamp(struct span input)
{
    cleanup_buf struct buf text = fuzz_text(input);
    const char *rest = NULL;
    int64_t whole = timestamp_parse(buf_text(&text), NULL);
    int64_t leading = timestamp_parse(buf_text(&text), &rest);
    check_strict_time(buf_text(&text), whole);
    if (leading == TIMESTAMP_INVALID) {
        REQUIRE(whole == TIMESTAMP_INVALID);
        return;
    }
    REQUIRE(rest > text.data && rest <= text.data + strlen(text.data));
    REQUIRE(whole == (*rest ? TIMESTAMP_INVALID : leading));
    /* Callers add to it, and a zone moves it by at most 100 hours. */
    int64_t days = leading / 86400000;
    REQUIRE(days > count_days(0, 1, 1) - 6 && days < count_days(10000, 1, 1) + 6);
    buf_truncate(&text, (size_t)(rest - text.data));
    REQUIRE(timestamp_parse(buf_text(&text), NULL) == leading);
}
