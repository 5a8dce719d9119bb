/* Reading settings. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include <sys/mman.h>

#include "base/io.h"
#include "base/settings.h"
#include "base/util.h"

#define cleanup_settings __attribute__((cleanup(settings_free)))

static int load(struct settings *settings, const char *env_file, const char *variable)
{
    struct error err;
    cleanup_close int file = memfd_create("env", MFD_CLOEXEC);
    cleanup_buf struct buf path = {0};
    assert_int_equal(io_write_all(file, env_file, strlen(env_file), &err), 0);
    buf_printf(&path, "/proc/self/fd/%d", file);
    return settings_load(settings, buf_text(&path), (char *const[]){(char *)variable, NULL}, &err);
}

static void sizes_take_units_in_powers_of_1024(void **state)
{
    (void)state;
    static const char *const sizes[] = {"1610612736", "1536M", "1.5G", "1.5gb", "1.5 GiB", "1.5Gi"};
    cleanup_settings struct settings settings = {0};
    struct error err;
    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
        settings.worker_disk_bytes = 0;
        assert_int_equal(settings_set(&settings, "SANDBOX_WORKER_DISK_BYTES", sizes[i], &err), 0);
        assert_int_equal(settings.worker_disk_bytes, 1536 * MIB);
    }
}

static void a_number_is_read_whole_or_refused(void **state)
{
    (void)state;
    static const char *const bad[] = {"1e9", "0x40000000", "-1G", "1,5G",  "1.2.3G", "G",
                                      "inf", "1GG",        "65T", "1023K", "."};
    cleanup_settings struct settings settings = {0};
    struct error err;
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
        assert_int_equal(settings_set(&settings, "SANDBOX_WORKER_DISK_BYTES", bad[i], &err), -1);
        assert_non_null(strstr(err.message, "SANDBOX_WORKER_DISK_BYTES"));
    }
}

static void the_environment_wins_over_the_file_and_that_over_the_default(void **state)
{
    (void)state;
    cleanup_settings struct settings settings = {0};
    assert_int_equal(load(&settings, "SANDBOX_WORKER_CPUS=0.5\nSANDBOX_WORKER_PIDS=20",
                          "SANDBOX_WORKER_PIDS=30"),
                     0);
    assert_int_equal(settings.worker_millicpus, 500);
    assert_int_equal(settings.worker_pids, 30);
    assert_int_equal(settings.cell_timeout_seconds, 120);
}

static void an_empty_number_counts_as_unset(void **state)
{
    (void)state;
    cleanup_settings struct settings settings = {0};
    assert_int_equal(load(&settings, "SANDBOX_WORKER_PIDS=20", "SANDBOX_WORKER_PIDS="), 0);
    assert_int_equal(settings.worker_pids, 20);
}

static void a_hash_begins_a_comment_only_after_a_space_and_outside_quotes(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"SANDBOX_STATE_DIR=a#b", "a#b"},
        {"SANDBOX_STATE_DIR=a=b # c", "a=b"},
        {"SANDBOX_STATE_DIR='a #b' # c", "a #b"},
        {"SANDBOX_STATE_DIR= # c", ""},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        cleanup_settings struct settings settings = {0};
        assert_int_equal(load(&settings, cases[i][0], NULL), 0);
        assert_string_equal(settings.state_dir, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_take_units_in_powers_of_1024),
        cmocka_unit_test(a_number_is_read_whole_or_refused),
        cmocka_unit_test(the_environment_wins_over_the_file_and_that_over_the_default),
        cmocka_unit_test(an_empty_number_counts_as_unset),
        cmocka_unit_test(a_hash_begins_a_comment_only_after_a_space_and_outside_quotes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
