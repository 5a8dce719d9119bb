/* berth doctor: builds real jails, looks at the host, and gives a remedy for each finding. */
#include <glob.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/io.h"
#include "base/util.h"
#include "cli/command.h"
#include "controller/launch.h"
#include "sandbox/sandboxes.h"
#include "wire/door.h"

#define OLDEST_MAJOR 5
#define OLDEST_MINOR 15

enum verdict {
    FINE,
    WARNING,
    FAILURE
};

struct findings {
    struct buf text;
    bool failed;
};

/* Host switches that stand in the way of user namespaces. */
static const struct {
    const char *path;
    long bad_value;
    bool binds_root;
    const char *finding, *remedy;
} switches[] = {
    {"/proc/sys/kernel/apparmor_restrict_unprivileged_userns", 1, false,
     "AppArmor restricts user namespaces, as on Ubuntu 24.04",
     "run Berth as root; or allow them for this program in an AppArmor profile with `userns,` (see "
     "docs/hosts.md); or for all: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0"},
    {"/proc/sys/kernel/unprivileged_userns_clone", 0, false,
     "ordinary users may not make user namespaces",
     "run Berth as root, or: sudo sysctl kernel.unprivileged_userns_clone=1"},
    {"/proc/sys/user/max_user_namespaces", 0, true, "user namespaces are switched off",
     "sudo sysctl user.max_user_namespaces=16384"},
};

#define PYTHON_MODULE(name) "{/usr/lib,/usr/lib64,/usr/local/lib}/python3*/*-packages/" name

/* Sandboxes see only /usr, so a copy from pyenv, conda or nvm does not count. */
static const struct {
    const char *name, *pattern, *package, *without;
} programs[] = {
    {"bash", "/usr/bin/bash", "bash", "bash commands"},
    {"Python", "/usr/bin/python3", "python3", "Python cells"},
    {"IPython", PYTHON_MODULE("IPython"), "python3-ipython", "Python cells"},
    {"cloudpickle", PYTHON_MODULE("cloudpickle"), "python3-cloudpickle", "Python cells"},
    {"pandas", PYTHON_MODULE("pandas"), "python3-pandas", "import pandas"},
    {"matplotlib", PYTHON_MODULE("matplotlib"), "python3-matplotlib", "plots"},
    {"pip", PYTHON_MODULE("pip"), "python3-pip", "pip install"},
    {"Node", "/usr{,/local}/bin/node", "nodejs", "JavaScript cells"},
    {"acorn", "/usr/{share/nodejs,lib/node_modules,local/lib/node_modules}/acorn", "node-acorn",
     "JavaScript cells"},
    {"esbuild", "/usr{,/local}/bin/esbuild", "esbuild", "TypeScript cells"},
    {"sudo", "/usr/bin/sudo", "sudo", "sudo"},
};

PRINTF_LIKE(4, 5)
static void note(struct findings *findings, enum verdict verdict, const char *remedy,
                 const char *fmt, ...)
{
    static const char *const labels[] = {"ok", "warning", "FAILED"};
    char finding[2 * ERROR_MESSAGE_MAX];
    va_list args;
    va_start(args, fmt);
    vsnprintf(finding, sizeof finding, fmt, args);
    va_end(args);
    buf_printf(&findings->text, "%-9s%s\n", labels[verdict], finding);
    if (verdict != FINE)
        buf_printf(&findings->text, "%9sRemedy: %s\n", "", remedy);
    findings->failed |= verdict == FAILURE;
}

static void check_kernel(struct findings *findings)
{
    struct utsname host = {.release = ""};
    uname(&host);
    char *rest;
    long major = strtol(host.release, &rest, 10);
    long minor = *rest ? strtol(rest + 1, NULL, 10) : 0;
    bool recent = major > OLDEST_MAJOR || (major == OLDEST_MAJOR && minor >= OLDEST_MINOR);
    note(findings, recent ? FINE : WARNING, "use Linux 5.15 or later", "Linux %s", host.release);
}

static void explain_no_jail(struct findings *findings, const struct error *why)
{
    size_t before = findings->text.length;
    for (size_t i = 0; i < ARRAY_SIZE(switches); i++) {
        cleanup_buf struct buf value = {0};
        struct error absent;
        if ((switches[i].binds_root || geteuid() != 0) &&
            io_read_file(AT_FDCWD, switches[i].path, KIB, &value, &absent) == 0 &&
            strtol(buf_text(&value), NULL, 10) == switches[i].bad_value)
            note(findings, FAILURE, switches[i].remedy, "%s", switches[i].finding);
    }
    note(findings, FAILURE,
         findings->text.length > before
             ? "see above"
             : "Berth needs namespaces, overlayfs and seccomp. In a container, run it with "
               "--privileged; if that has few user ids, run it as an ordinary user",
         "no jail can be built: %s", why->message);
}

static void check_limits(struct findings *findings, const struct controller_report *report)
{
    const char *delegate = report->privileged
                               ? "systemd-run --scope -p Delegate=yes berth serve"
                               : "systemd-run --user --scope -p Delegate=yes berth serve (on a "
                                 "cgroup v1 host, run Berth as root)";
    if (!report->cgroup_version) {
        note(findings, WARNING, delegate,
             "limits fall back to rlimits, and CPU and the total are not bounded: %s",
             report->why_no_cgroup.message);
        return;
    }
    note(findings, FINE, NULL, "limits by cgroup v%d; all sandboxes together may use %.1f GiB",
         report->cgroup_version, (double)report->total_memory_bytes / (double)(KIB * MIB));
    if (!report->cpu_limited)
        note(findings, WARNING,
             "set Delegate=cpu memory pids with: sudo systemctl edit user@.service",
             "the cpu controller is not delegated, so SANDBOX_WORKER_CPUS is not enforced");
}

static void check_jail(struct findings *findings, const struct settings *given)
{
    struct settings settings = *given;
    settings.zygote = settings.require_cgroup = false;
    struct controller *controller;
    struct controller_report report;
    struct error why;
    if (controller_launch(&settings, -1, &controller, &report, &why) < 0) {
        explain_no_jail(findings, &why);
        return;
    }
    controller_stop(controller);

    note(findings, FINE, NULL,
         "a jail was built, with its own namespaces, root and seccomp filter");
    check_limits(findings, &report);
    if (report.features.sudo)
        note(findings, FINE, NULL, "each jail has its own user ids, and sudo works in it");
    else
        note(findings, WARNING,
             report.privileged ? "use Linux 5.19 or later, with /usr on ext4, XFS or Btrfs"
                               : "start Berth as root, if sandboxes need sudo",
             "sudo does not work in sandboxes: %s", report.features.why_no_sudo.message);
    if (!report.features.xattrs)
        note(findings, WARNING,
             "use Linux 6.6 or later (Debian 12: linux-image-6.12-amd64; Ubuntu 22.04: "
             "linux-generic-hwe-22.04), or put what sandboxes need in a template",
             "this kernel's tmpfs has no extended attributes, so sandboxes cannot remove the "
             "system's folders or rename a folder into one; `apt install` and `dpkg -i` fail for "
             "a package with a new folder, but `pip install` works");
    if (report.features.usr_mounts_left_out)
        note(findings, WARNING, "if sandboxes need it, move it onto /usr's own file system",
             "something is mounted below /usr, and sandboxes do not see it");
    if (!report.features.usr_writable)
        note(findings, WARNING, "start Berth as root; pip works either way",
             "something is mounted below /usr, so sandboxes cannot write to /usr/local");
}

static void check_programs(struct findings *findings)
{
    cleanup_buf struct buf present = {0};
    for (size_t i = 0; i < ARRAY_SIZE(programs); i++) {
        glob_t found = {0};
        cleanup_buf struct buf remedy = {0};
        buf_printf(&remedy, "sudo apt-get install %s", programs[i].package);
        if (glob(programs[i].pattern, GLOB_BRACE, NULL, &found) == 0)
            buf_printf(&present, "%s%s", present.length ? ", " : "", programs[i].name);
        else
            note(findings, WARNING, buf_text(&remedy), "%s is not in /usr, so %s will not work",
                 programs[i].name, programs[i].without);
        globfree(&found);
    }
    note(findings, FINE, NULL, "sandboxes have %s", buf_text(&present));
}

/* Nothing runs on this host then, so what it lacks does not matter. */
static void check_provider(struct findings *findings, const struct settings *settings)
{
    struct sandboxes *all = NULL;
    cleanup_buf struct buf cursor = {0};
    cleanup_buf struct buf paused = {0};
    struct error why;
    if (sandboxes_open(&(struct sandboxes_config){.settings = settings}, &all, &why) < 0 ||
        backend_list_paused(all, settings->deployment_id, &cursor, &paused, &why) < 0)
        note(findings, FAILURE, "check the SANDBOX_PROVIDER settings; see docs/providers.md", "%s",
             why.message);
    else
        note(findings, FINE, NULL, "sandboxes run at %s, which answers and takes the key",
             settings->provider_url);
    sandboxes_close(all);
}

static void report_survey(struct findings *findings, const struct settings *settings,
                          const struct controller_survey *survey)
{
    note(findings, FINE, NULL,
         "workers are made by the controller at %s, which takes the token and has %zu of them; "
         "this host builds no jails",
         settings->controller_url, survey->workers);
    if (strcmp(survey->revision, wire_revision()) != 0)
        note(findings, WARNING, "deploy the service, the controller and the worker image together",
             "the controller is at revision %s and this program at %s; workers of another "
             "revision are refused",
             survey->revision, wire_revision());
}

static void check_controller(struct findings *findings, const struct settings *settings)
{
    struct controller *controller = NULL;
    struct controller_survey survey;
    struct error why;
    if (controller_connect(settings, &controller, &why) < 0 ||
        controller_survey(controller, &survey, &why) < 0)
        note(findings, FAILURE,
             "start `berth controller`, and check SANDBOX_CONTROLLER_URL and its token; see "
             "docs/controller.md",
             "%s", why.message);
    else
        report_survey(findings, settings, &survey);
    controller_stop(controller);
}

static int run(const struct invocation *call, struct error *err)
{
    struct findings findings = {0};
    settings_warn_unknown(environ);
    int native = sandboxes_are_native(&call->settings, err);
    if (native < 0)
        return -1;
    if (native && *call->settings.controller_url) {
        check_controller(&findings, &call->settings);
    } else if (native) {
        check_kernel(&findings);
        check_jail(&findings, &call->settings);
        check_programs(&findings);
    } else {
        check_provider(&findings, &call->settings);
    }
    int result = command_print(&findings.text, err);
    buf_free(&findings.text);
    return result < 0 ? -1 : findings.failed;
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "Check this host, and give a remedy for each finding",
    .details = "It exits with 1 if Berth cannot run here.\n",
    .run = run,
};
