/* The rules of egress, and the reading of requests to the proxy. Nothing here touches a network. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/util.h"
#include "egress/policy.h"
#include "egress/request.h"

#define PUBLIC "203.0.113.9"

struct verdict {
    const char *operators, *allow, *deny;
    const char *target, *resolved; /* the address of a name; NULL if it must not be looked up */
    const char *refusal;           /* a part of it; NULL if it is allowed */
    bool is_own;
};

static int judge(const struct verdict *given, struct error *err)
{
    cleanup_buf struct buf operators = {0};
    __attribute__((cleanup(terms_free))) struct terms terms = {.option = "allowOut"};
    struct target target;
    assert_int_equal(rules_add_list(&operators, given->operators, err), 0);
    assert_int_equal(rules_add_list(&terms.allow, given->allow, err), 0);
    assert_int_equal(rules_add_list(&terms.deny, given->deny, err), 0);
    assert_int_equal(target_parse(given->target, strlen(given->target), 443, &target, err), 0);
    const struct policy policy = {&operators, &terms};
    if (policy_judge_target(policy, &target, err) < 0)
        return -1;
    struct address address = target.address;
    assert_true(target.is_address || (given->resolved && address_parse(given->resolved, &address)));
    return policy_judge_address(policy, &target, &address, given->is_own, err);
}

static void check(const struct verdict *cases, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct error err;
        bool refused = judge(&cases[i], &err) < 0;
        if (refused != (cases[i].refusal != NULL) ||
            (refused && (err.kind != ERROR_FORBIDDEN || !strstr(err.message, cases[i].refusal))))
            fail_msg("%s (%s) under \"%s\": %s", cases[i].target, cases[i].resolved,
                     cases[i].operators, refused ? err.message : "allowed");
    }
}

static void a_name_is_judged_before_it_is_looked_up(void **state)
{
    (void)state;
    static const struct verdict cases[] = {
        {"", "", "", "a.org", NULL, "--allow a.org", false},
        {"A.org.", "", "", "a.ORG.:22", PUBLIC, NULL, false},
        {"a.org", "", "", "x.a.org", NULL, "SANDBOX_ALLOW", false},
        {"a.org", "", "", "a.org.evil.org", NULL, "SANDBOX_ALLOW", false},
        {"a.org", "", "", PUBLIC, NULL, "--allow " PUBLIC, false},
        {"*.a.org", "", "", "x.y.a.org", PUBLIC, NULL, false},
        {"*.a.org", "", "", "a.org", NULL, "SANDBOX_ALLOW", false},
        {"*.a.org", "", "", "xa.org", NULL, "SANDBOX_ALLOW", false},
        {"a.org:443", "", "", "a.org", PUBLIC, NULL, false},
        {"a.org:443", "", "", "a.org:80", NULL, "port 80", false},
        {" npm,\r\npypi ", "", "", "files.pythonhosted.org", PUBLIC, NULL, false},
        {"github", "", "", "github.com:22", NULL, "port 22", false},
        {"203.0.113.0/24", "", "", "a.org", NULL, "SANDBOX_ALLOW", false},
        {"203.0.113.8/29", "", "", PUBLIC, NULL, NULL, false},
        {"203.0.113.0/29", "", "", PUBLIC, NULL, "SANDBOX_ALLOW", false},
        {"[2001:db8::/32]:443", "", "", "[2001:db8::1]", NULL, NULL, false},
        {"::/0", "", "", PUBLIC, NULL, "SANDBOX_ALLOW", false},
        {"*,localhost,127.0.0.1", "", "", "localhost", NULL, "the sandbox itself", false},
        {"*", "", "", "x.localhost.", NULL, "the sandbox itself", false},
    };
    check(cases, ARRAY_SIZE(cases));
}

static void what_is_not_public_must_be_listed_as_an_address(void **state)
{
    (void)state;
    static const char *const special[] = {"0.0.0.0",
                                          "0.1.2.3",
                                          "10.255.255.255",
                                          "100.64.0.0",
                                          "100.127.255.255",
                                          "127.0.0.1",
                                          "127.255.0.1",
                                          "169.254.169.254",
                                          "168.63.129.16",
                                          "172.16.0.0",
                                          "172.31.255.255",
                                          "192.0.0.192",
                                          "192.168.1.1",
                                          "198.19.0.1",
                                          "224.0.0.1",
                                          "255.255.255.255",
                                          "::",
                                          "::1",
                                          "::127.0.0.1",
                                          "::ffff:127.0.0.1",
                                          "::ffff:a9fe:a9fe",
                                          "::ffff:0:10.0.0.1",
                                          "64:ff9b::10.0.0.1",
                                          "64:ff9b::a9fe:a9fe",
                                          "64:ff9b:1::1",
                                          "2002:7f00:1::",
                                          "2002:c0a8:101::1",
                                          "2001::1",
                                          "fc00::1",
                                          "fd00:ec2::254",
                                          "fe80::1",
                                          "fec0::1",
                                          "ff02::1"};
    static const char *const public[] = {
        "9.255.255.255",        "11.0.0.0",         "100.63.255.255",
        "100.128.0.0",          "172.15.255.255",   "172.32.0.0",
        "223.255.255.255",      "2001:db8::1",      "::ffff:203.0.113.9",
        "64:ff9b::203.0.113.9", "2002:cb00:7109::1"};
    for (size_t i = 0; i < ARRAY_SIZE(special); i++) {
        cleanup_buf struct buf listed = {0};
        buf_printf(&listed, "a.org,%s", special[i]);
        const struct verdict cases[] = {
            {"*,a.org,0.0.0.0/1,128.0.0.0/1,::/0", "", "", "a.org", special[i], "--allow", false},
            {"*", listed.data, "", "a.org", special[i], "--allow", false},
            {listed.data, "", "", "a.org", special[i], NULL, false},
        };
        check(cases, ARRAY_SIZE(cases));
    }
    for (size_t i = 0; i < ARRAY_SIZE(public); i++)
        check(&(struct verdict){"*", "", "", "a.org", public[i], NULL, false}, 1);
}

static void a_range_opens_its_own_kind_but_not_the_host(void **state)
{
    (void)state;
    static const struct verdict cases[] = {
        {"10.0.0.0/8", "", "", "10.1.2.3", NULL, NULL, false},
        {"10.0.0.0/8", "", "", "[::ffff:10.1.2.3]", NULL, NULL, false},
        {"*,10.0.0.0/8", "", "", "[64:ff9b::10.1.2.3]", NULL, "private", false},
        {"*,64:ff9b::/96", "", "", "[64:ff9b::10.1.2.3]", NULL, "private", false},
        {"*,10.1.2.3:80", "", "", "10.1.2.3:443", NULL, "private", false},
        {"10.0.0.0/8", "", "", "10.1.2.3", NULL, "own host", true},
        {"*", "", "", "a.org", PUBLIC, "own host", true},
        {"10.1.2.3", "", "", "10.1.2.3", NULL, NULL, true},
    };
    check(cases, ARRAY_SIZE(cases));
}

static void a_sandboxs_terms_only_narrow(void **state)
{
    (void)state;
    static const struct verdict cases[] = {
        {"*", "", "0.0.0.0/0", "a.org", NULL, "allowOut", false},
        {"*", "", "0.0.0.0/0", "[2001:db8::1]", NULL, "allowOut", false},
        {"*", "a.org", "0.0.0.0/0", "a.org", PUBLIC, NULL, false},
        {"*", PUBLIC, "*", PUBLIC, NULL, NULL, false},
        {"*", PUBLIC, "*", "a.org", NULL, "allowOut", false},
        {"*", "", "203.0.113.0/24", "a.org", PUBLIC, "allowOut", false},
        {"*", "", "203.0.113.0/24", "[64:ff9b::" PUBLIC "]", NULL, "allowOut", false},
        {"*", PUBLIC, "203.0.113.0/24", "a.org", PUBLIC, NULL, false},
        {"*", "", "198.51.100.0/24", "a.org", PUBLIC, NULL, false},
        {"b.org", "*", "*", "a.org", NULL, "SANDBOX_ALLOW", false},
        {"a.org,10.0.0.1", "a.org", "*", "a.org", "10.0.0.1", NULL, false},
    };
    check(cases, ARRAY_SIZE(cases));
}

static void terms_that_could_never_apply_are_refused_ahead(void **state)
{
    (void)state;
    static const struct {
        const char *operators, *entry;
        int result;
    } cases[] = {
        {"", "a.org", -1},
        {"", "*", 0},
        {"pypi", "pypi.org", 0},
        {"pypi.org", "pypi", 0},
        {"pypi", "npm", -1},
        {"pypi", "pypi.org:22", -1},
        {"*.a.org", "*.b.a.org", 0},
        {"*.a.org", "a.org", -1},
        {"a.org", "*.a.org", -1},
        {"10.0.0.0/8", "10.1.0.0/16", 0},
        {"10.1.0.1", "10.0.0.0/8", 0},
        {"10.0.0.0/8", "11.0.0.1", -1},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        cleanup_buf struct buf operators = {0};
        cleanup_json json_t *terms = json_pack("{s:[s]}", "allow", cases[i].entry);
        struct error err;
        assert_int_equal(rules_add_list(&operators, cases[i].operators, &err), 0);
        if (policy_check_terms(&operators, terms, &err) != cases[i].result)
            fail_msg("%s under \"%s\"", cases[i].entry, cases[i].operators);
    }
}

static void malformed_entries_and_odd_numbers_are_refused(void **state)
{
    (void)state;
    static const char *const texts[] = {"",
                                        ".",
                                        "a..org",
                                        "a.org:",
                                        "a.org:0",
                                        "a.org:65536",
                                        "a.org:8x",
                                        "a.*.org",
                                        "*a.org",
                                        "127.1",
                                        "2130706433",
                                        "0x7f000001",
                                        "0177.0.0.1",
                                        "127.0.0.0x1",
                                        "1.2.3.4.5",
                                        "010.0.0.1",
                                        "[::1",
                                        "[::1]x",
                                        "[fe80::1%eth0]",
                                        "10.0.0.0/33",
                                        "10.0.0.0/",
                                        "a.org/path",
                                        "a b",
                                        "https://a.org",
                                        "user:secret@a.org",
                                        "b\303\274cher.org",
                                        "*.10.0.0.1"};
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        cleanup_buf struct buf rules = {0};
        struct target target;
        struct error err;
        if (target_parse(texts[i], strlen(texts[i]), 80, &target, &err) == 0 ||
            rules_add(&rules, texts[i], strlen(texts[i]), &err) == 0)
            fail_msg("\"%s\" was accepted", texts[i]);
        assert_null(strstr(err.message, "secret"));
    }
}

/* `text` has | for each line break. */
static int read_request(const char *text, struct buf *out)
{
    cleanup_buf struct buf lines = {0};
    for (const char *at = text; *at; at++)
        buf_append(&lines, *at == '|' ? "" : at, 1);
    struct proxy_request request;
    struct error err;
    if (request_read(&lines, &request, &err) < 0)
        return err.kind == ERROR_INVALID ? -1 : -2;
    request_write_head(&request, out);
    return 0;
}

static void a_request_that_could_be_read_in_two_ways_is_refused(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "",
        "GET|",
        "GET / HTTP/1.1|Host: a.org|",
        "GET https://a.org/ HTTP/1.1|",
        "GET http://a.org/ x HTTP/1.1|",
        "GET http://a.org/ HTTP/2.0|",
        "GET http://a.org@b.org/ HTTP/1.1|",
        "GET http://a.org\\@b.org/ HTTP/1.1|",
        "GET http://a.org#b.org HTTP/1.1|",
        "GET http://a.org/ HTTP/1.1|Host: b.org|",
        "GET http://a.org/ HTTP/1.1|Host: a.org:81|",
        "GET http://a.org/ HTTP/1.1|Host: a.org|Host: b.org|",
        "GET http://a.org/ HTTP/1.1|Host : b.org|",
        "GET http://a.org/ HTTP/1.1|A: b| Host: b.org|",
        "PUT http://a.org/ HTTP/1.1|Content-Length: 1|Content-Length: 2|",
        "PUT http://a.org/ HTTP/1.1|Content-Length: -1|",
        "PUT http://a.org/ HTTP/1.1|Content-Length: 1|Transfer-Encoding: chunked|",
        "PUT http://a.org/ HTTP/1.1|Transfer-Encoding: gzip, chunked|",
        "PUT http://a.org/ HTTP/1.0|Transfer-Encoding: chunked|",
        "CONNECT a.org HTTP/1.1|",
    };
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        cleanup_buf struct buf head = {0};
        if (read_request(texts[i], &head) != -1)
            fail_msg("\"%s\" was accepted", texts[i]);
    }
}

static void connection_cannot_strip_the_framing(void **state)
{
    (void)state;
    cleanup_buf struct buf head = {0};
    assert_int_equal(read_request("PUT http://a.org:81?q HTTP/1.1|Connection: Content-Length, Host|"
                                  "Connection: A|A: 1|Upgrade: h2c|B: 2|Content-Length: 5|",
                                  &head),
                     0);
    assert_string_equal(head.data, "PUT /?q HTTP/1.1\r\nHost: a.org:81\r\nB: 2\r\n"
                                   "Content-Length: 5\r\nConnection: close\r\n\r\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_is_judged_before_it_is_looked_up),
        cmocka_unit_test(what_is_not_public_must_be_listed_as_an_address),
        cmocka_unit_test(a_range_opens_its_own_kind_but_not_the_host),
        cmocka_unit_test(a_sandboxs_terms_only_narrow),
        cmocka_unit_test(terms_that_could_never_apply_are_refused_ahead),
        cmocka_unit_test(malformed_entries_and_odd_numbers_are_refused),
        cmocka_unit_test(a_request_that_could_be_read_in_two_ways_is_refused),
        cmocka_unit_test(connection_cannot_strip_the_framing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
