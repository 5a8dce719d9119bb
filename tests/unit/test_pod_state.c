/* Pods' states that a test cluster does not produce on demand. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/util.h"
#include "controller/kubernetes/pod_state.h"

/* Takes `state`. */
static json_t *status_with_guest(const char *phase, json_t *state)
{
    return json_pack("{ss s[{ss so}]}", "phase", phase, "containerStatuses", "name", "guest",
                     "state", state);
}

/* Takes `status`. */
static int check(json_t *status, struct worker_address *address, struct error *err)
{
    cleanup_json json_t *pod = json_pack("{s{s[{ss ss}]} so}", "spec", "containers", "name",
                                         "guest", "image", "worker:1", "status", status);
    assert_non_null(pod);
    return pod_check_start(pod, address, err);
}

static void check_failure(json_t *status, const char *cause)
{
    struct worker_address address;
    struct error err;
    assert_int_equal(check(status, &address, &err), -1);
    assert_int_equal(err.kind, ERROR_UNAVAILABLE);
    assert_non_null(strstr(err.message, cause));
}

static json_t *waiting(const char *reason)
{
    return status_with_guest("Pending", json_pack("{s{ss}}", "waiting", "reason", reason));
}

static json_t *ended(const char *reason, const char *message)
{
    return status_with_guest("Failed", json_pack("{s{ss ss si}}", "terminated", "reason", reason,
                                                 "message", message, "exitCode", 1));
}

static void a_fault_of_the_image_names_the_image_and_the_fault(void **state)
{
    (void)state;
    static const char *const reasons[] = {"ErrImagePull", "ImagePullBackOff", "InvalidImageName",
                                          "ErrImageNeverPull", "CreateContainerConfigError"};
    for (size_t i = 0; i < ARRAY_SIZE(reasons); i++) {
        check_failure(waiting(reasons[i]), reasons[i]);
        check_failure(waiting(reasons[i]), "worker:1");
    }
}

static void a_guest_that_ends_is_reported_in_its_own_words(void **state)
{
    (void)state;
    check_failure(ended("Error", "/tmp is not empty"), "exited with 1");
    check_failure(ended("Error", "/tmp is not empty"), "/tmp is not empty");
    check_failure(ended("OOMKilled", ""), "SANDBOX_WORKER_MEMORY_BYTES");
}

static void an_eviction_is_not_blamed_on_the_guest(void **state)
{
    (void)state;
    json_t *status = ended("Error", "");
    json_object_set_new(status, "reason", json_string("Evicted"));
    check_failure(status, "the node gave up the worker's pod (Evicted");
}

static json_t *running(const char *host, const char *ready)
{
    return json_pack("{ss ss s[{ss ss}]}", "phase", "Running", "podIP", host, "conditions", "type",
                     "Ready", "status", ready);
}

static void a_pod_has_an_address_only_once_it_is_ready(void **state)
{
    (void)state;
    struct worker_address address;
    struct error err;
    assert_int_equal(check(json_object(), &address, &err), 0);
    assert_int_equal(check(waiting("ContainerCreating"), &address, &err), 0);
    assert_int_equal(check(running("10.0.0.2", "False"), &address, &err), 0);
    assert_int_equal(check(running("10.0.0.2", "True"), &address, &err), 1);
    assert_string_equal(address.text, "10.0.0.2:49900");
    assert_int_equal(check(running("fd00::2", "True"), &address, &err), 1);
    assert_string_equal(address.text, "[fd00::2]:49900");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fault_of_the_image_names_the_image_and_the_fault),
        cmocka_unit_test(a_guest_that_ends_is_reported_in_its_own_words),
        cmocka_unit_test(an_eviction_is_not_blamed_on_the_guest),
        cmocka_unit_test(a_pod_has_an_address_only_once_it_is_ready),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
