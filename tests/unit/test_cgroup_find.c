/* Finding our cgroup in what /proc says. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "jail/cgroup_find.h"

#define V2(root, point) "30 24 0:26 " root " " point " rw shared:4 - cgroup2 cgroup2 rw\n"
#define V1(point, options) "31 24 0:27 / " point " rw - cgroup cgroup rw," options "\n"

/* A NULL `expected` means that it is not found. */
static void check(const char *cgroups, const char *mounts, const char *controller,
                  const char *expected)
{
    cleanup_buf struct buf path = {0};
    assert_int_equal(cgroup_find(cgroups, mounts, controller, &path), expected != NULL);
    assert_string_equal(buf_text(&path), expected ? expected : "");
}

static void the_folder_is_the_mount_point_and_our_path(void **state)
{
    (void)state;
    check("0::/a/b:c.scope\n", V2("/", "/cg"), NULL, "/cg/a/b:c.scope");
    check("0::/\n", V2("/", "/my\\040cg"), NULL, "/my cg");
}

static void a_controller_is_matched_by_its_whole_name(void **state)
{
    (void)state;
    const char *cgroups = "3:cpuset:/a\n2:cpu,cpuacct:/b\n0::/c\n";
    const char *mounts = V1("/set", "cpuset") V1("/cpu", "cpu,cpuacct") V2("/", "/unified");
    check(cgroups, mounts, "cpu", "/cpu/b");
    check(cgroups, mounts, NULL, "/unified/c");
    check(cgroups, mounts, "memory", NULL);
}

static void a_mount_of_a_subtree_counts_only_if_we_are_in_it(void **state)
{
    (void)state;
    check("0::/box/a\n", V2("/other", "/no") V2("/box", "/cg"), NULL, "/cg/a");
    check("0::/box\n", V2("/box", "/cg"), NULL, "/cg");
    check("0::/box2\n", V2("/box", "/cg"), NULL, NULL);
    check("0::/../a\n", V2("/", "/cg"), NULL, NULL);
}

static void text_of_another_form_finds_nothing(void **state)
{
    (void)state;
    check("", "", NULL, NULL);
    check("0\n0:\n", V2("/", "/cg"), NULL, NULL);
    check("0::/\n", "x\n - \n1 2 - cgroup2 a b\n", NULL, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_folder_is_the_mount_point_and_our_path),
        cmocka_unit_test(a_controller_is_matched_by_its_whole_name),
        cmocka_unit_test(a_mount_of_a_subtree_counts_only_if_we_are_in_it),
        cmocka_unit_test(text_of_another_form_finds_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
