/* Editing the pool's policy, and keeping edits across restarts. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "base/settings.h"
#include "base/util.h"
#include "pool/policy.h"
#include "scratch.h"

struct fixture {
    struct scratch scratch;
    struct pool_policy policy;
    struct error err;
};

/* As a service that starts with this one variable, or none. */
static int load(struct fixture *f, const char *variable)
{
    struct settings settings;
    char *const environment[] = {(char *)variable, NULL};
    assert_int_equal(settings_load(&settings, NULL, environment, &f->err), 0);
    int result = policy_load(f->scratch.records, &settings, &f->policy, &f->err);
    settings_free(&settings);
    return result;
}

static int edit(struct fixture *f, const char *text)
{
    cleanup_json json_t *object = json_loads(text, 0, NULL);
    assert_non_null(object);
    return policy_edit(&f->policy, object, &f->policy, &f->err);
}

static void assert_error(const struct fixture *f, enum error_kind kind, const char *part)
{
    assert_int_equal(f->err.kind, kind);
    if (!strstr(f->err.message, part))
        fail_msg("\"%s\" is not in \"%s\"", part, f->err.message);
}

static void save_text(struct fixture *f, const char *text)
{
    assert_int_equal(records_document_put(f->scratch.records, POLICY_DOCUMENT, text, &f->err), 1);
}

static void the_defaults_are_version_one(void **state)
{
    struct fixture *f = *state;
    cleanup_json json_t *object = policy_to_json(&f->policy);
    cleanup_buf struct buf text = {0};
    json_append(&text, object);
    assert_string_equal(buf_text(&text),
                        "{\"version\":1,\"warm_pool_min\":3,\"pool_max_allocated\":32,"
                        "\"pool_target_idle\":1,\"burst_idle_ttl_seconds\":300,"
                        "\"max_concurrent_creates\":3,\"acquire_wait_seconds\":30,"
                        "\"acquire_queue_max\":256,\"max_concurrent_per_member\":2}");
}

static void an_edit_of_several_fields_is_judged_whole_and_makes_one_version(void **state)
{
    struct fixture *f = *state;
    assert_int_equal(edit(f, "{\"version\":1,\"pool_max_allocated\":1,\"warm_pool_min\":1}"), 0);
    assert_int_equal(f->policy.version, 2);
    assert_int_equal(f->policy.pool_max_allocated, 1);
    assert_int_equal(f->policy.acquire_queue_max, 256);
}

static void a_bad_edit_names_its_fault_and_changes_nothing(void **state)
{
    static const struct {
        const char *edit;
        enum error_kind kind;
        const char *names;
    } cases[] = {
        {"{\"version\":2,\"warm_pool_min\":1}", ERROR_CONFLICT, "version 1"},
        {"{\"version\":\"1\"}", ERROR_INVALID, "version"},
        {"{\"warm_pool_min\":1,\"ceiling\":4}", ERROR_INVALID, "ceiling"},
        {"{\"warm_pool_min\":33}", ERROR_INVALID, "pool_max_allocated"},
        {"{\"warm_pool_min\":1,\"pool_target_idle\":33}", ERROR_INVALID, "pool_target_idle"},
        {"{\"warm_pool_min\":0,\"pool_max_allocated\":0}", ERROR_INVALID, "pool_max_allocated"},
        {"{\"acquire_wait_seconds\":-1}", ERROR_INVALID, "acquire_wait_seconds"},
        {"{\"acquire_queue_max\":1.5}", ERROR_INVALID, "acquire_queue_max"},
        {"[]", ERROR_INVALID, "object"},
    };
    struct fixture *f = *state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(edit(f, cases[i].edit), -1);
        assert_error(f, cases[i].kind, cases[i].names);
        assert_int_equal(f->policy.version, 1);
        assert_int_equal(f->policy.warm_pool_min, 3);
    }
}

static void a_ceiling_below_the_default_minimum_names_both_variables(void **state)
{
    struct fixture *f = *state;
    assert_int_equal(load(f, "SANDBOX_POOL_MAX_ALLOCATED=2"), -1);
    assert_error(f, ERROR_INVALID, "SANDBOX_WARM_POOL_MIN");
    assert_error(f, ERROR_INVALID, "SANDBOX_POOL_MAX_ALLOCATED");
}

static void after_a_restart_edits_win_and_other_fields_follow_the_environment(void **state)
{
    struct fixture *f = *state;
    assert_int_equal(edit(f, "{\"warm_pool_min\":5}"), 0);
    assert_int_equal(policy_save(f->scratch.records, &f->policy, NULL, &f->err), 0);
    assert_int_equal(load(f, NULL), 0);
    assert_int_equal(edit(f, "{\"acquire_queue_max\":9}"), 0);
    assert_int_equal(policy_save(f->scratch.records, &f->policy, NULL, &f->err), 0);

    assert_int_equal(load(f, "SANDBOX_WARM_POOL_MIN=7"), 0);
    assert_int_equal(f->policy.version, 3);
    assert_int_equal(f->policy.warm_pool_min, 5);
    assert_int_equal(load(f, "SANDBOX_POOL_MAX_ALLOCATED=6"), 0);
    assert_int_equal(f->policy.pool_max_allocated, 6);
    assert_int_equal(f->policy.acquire_queue_max, 9);
}

static void saved_edits_that_contradict_the_environment_are_named(void **state)
{
    struct fixture *f = *state;
    save_text(f, "{\"format\":1,\"edits\":{\"version\":2,\"warm_pool_min\":9}}");
    assert_int_equal(load(f, "SANDBOX_POOL_MAX_ALLOCATED=4"), -1);
    assert_error(f, ERROR_INVALID, "saved edits");
}

static void newer_or_damaged_edits_are_refused(void **state)
{
    struct fixture *f = *state;
    save_text(f, "{\"format\":2,\"edits\":[]}");
    assert_int_equal(load(f, NULL), -1);
    assert_error(f, ERROR_INVALID, "format 2");

    static const char *const damaged[] = {"", "{", "{}", "{\"format\":1}", "{\"edits\":{}}"};
    for (size_t i = 0; i < ARRAY_SIZE(damaged); i++) {
        save_text(f, damaged[i]);
        assert_int_equal(load(f, NULL), -1);
        assert_error(f, ERROR_INVALID, "saved edits");
    }
}

static int set_up(void **state)
{
    struct fixture *f = *state = calloc(1, sizeof *f);
    return !f || scratch_open(&f->scratch) < 0 ? -1 : load(f, NULL);
}

static int tear_down(void **state)
{
    cleanup_free struct fixture *f = *state;
    return scratch_close(&f->scratch);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_defaults_are_version_one),
        TEST(an_edit_of_several_fields_is_judged_whole_and_makes_one_version),
        TEST(a_bad_edit_names_its_fault_and_changes_nothing),
        TEST(a_ceiling_below_the_default_minimum_names_both_variables),
        TEST(after_a_restart_edits_win_and_other_fields_follow_the_environment),
        TEST(saved_edits_that_contradict_the_environment_are_named),
        TEST(newer_or_damaged_edits_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
