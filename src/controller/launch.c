/* The keeper and the controller, from fork to exit. */
#include "controller/launch.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/creds.h"
#include "base/log.h"
#include "base/util.h"
#include "controller/local.h"
#include "controller/protocol.h"
#include "controller/server.h"
#include "jail/libraries.h"

/* A cold /usr on a slow disk takes a while to scan for private files. */
#define START_PATIENCE_MS 300000

static int controller_main(int socket, const struct local_config *config)
{
    prctl(PR_SET_NAME, "berth-control", 0, 0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);

    libraries_withhold_from_children();

    struct error err;
    struct local *local;
    if (local_open(config, &local, &err) < 0) {
        packet_send_outcome(socket, &err, NULL);
        return 1;
    }
    /* Again, because the trial jail has changed this thread's uid, which clears it. */
    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    packet_send_outcome(socket, NULL, NULL);
    if (packet_send(socket, local_features(local), sizeof(struct jail_features), NULL, &err) == 0)
        controller_serve(socket, local);
    return 0;
}

_Noreturn static void keeper_main(int socket, const struct local_config *config)
{
    prctl(PR_SET_NAME, "berth-keeper", 0, 0, 0);
    /* A terminal or a supervisor signals the whole group. The service decides when we stop. */
    static const int ignored[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};
    for (size_t i = 0; i < ARRAY_SIZE(ignored); i++)
        signal(ignored[i], SIG_IGN);
    signal(SIGCHLD, SIG_DFL);

    struct error err;
    pid_t controller = -1;
    if (jail_host_prepare(config->privileged, &err) == 0 && (controller = fork()) < 0)
        error_format_errno(&err, "start the controller");
    if (controller == 0)
        _exit(controller_main(socket, config));
    if (controller < 0)
        packet_send_outcome(socket, &err, NULL);
    close(socket);

    if (controller > 0)
        TEMP_FAILURE_RETRY(waitpid(controller, NULL, 0));
    cgroup_tree_remove(config->cgroups);
    _exit(0);
}

static int open_cgroups(const struct settings *settings, struct cgroup_tree **cgroups,
                        struct controller_report *report, struct error *err)
{
    if (cgroup_tree_create(settings->total_memory_bytes, cgroups, &report->why_no_cgroup) < 0) {
        *err = report->why_no_cgroup;
        return settings->require_cgroup ? error_wrap(err, "SANDBOX_REQUIRE_CGROUP is set, but") : 0;
    }
    report->cgroup_version = cgroup_tree_version(*cgroups);
    report->cpu_limited = cgroup_tree_limits_cpu(*cgroups);
    report->total_memory_bytes = cgroup_tree_total_memory(*cgroups);
    return 0;
}

static int await_start(int socket, struct jail_features *features, struct error *err)
{
    int64_t deadline = clock_now_ms() + START_PATIENCE_MS;
    if (packet_receive_outcome(socket, NULL, deadline, err) < 0 ||
        packet_receive(socket, features, sizeof *features, NULL, deadline, err) < 0)
        return -1;
    return 0;
}

int controller_launch(const struct settings *settings, int templates, struct controller **out,
                      struct controller_report *report, struct error *err)
{
    *report = (struct controller_report){.privileged = geteuid() == 0};
    cleanup_close int folder = templates;
    cleanup_close int ours = -1;
    cleanup_close int theirs = -1;
    struct cgroup_tree *cgroups = NULL;
    if (packet_pair(&ours, &theirs, err) < 0 || open_cgroups(settings, &cgroups, report, err) < 0)
        return -1;

    pid_t keeper = fork();
    if (keeper == 0) {
        close(ours);
        keeper_main(theirs, &(struct local_config){settings, report->privileged, cgroups, folder});
    }
    if (keeper < 0) {
        error_format_errno(err, "start the controller");
        cgroup_tree_remove(cgroups);
        return -1;
    }
    cgroup_tree_forget(cgroups);
    close_fd(&theirs);

    struct controller *controller;
    if (controller_attach(take_fd(&ours), keeper, take_fd(&folder), &controller, err) < 0)
        return -1;
    if (await_start(controller_fd(controller), &report->features, err) < 0) {
        controller_stop(controller);
        return -1;
    }
    *out = controller;
    return 0;
}

static void log_weaknesses(const struct controller_report *report)
{
    if (!report->cgroup_version)
        log_warn(
            "no cgroup, so limits fall back to rlimits, and CPU and the total are not bounded: "
            "%s (`berth doctor` has the remedy)",
            report->why_no_cgroup.message);
    else if (!report->cpu_limited)
        log_warn("the cpu controller is not delegated, so SANDBOX_WORKER_CPUS is not enforced");
    if (report->privileged && !report->features.sudo)
        log_warn("sudo will not work in sandboxes: %s", report->features.why_no_sudo.message);
}

int controller_launch_aloud(const struct settings *settings, int templates, struct controller **out,
                            struct error *err)
{
    struct controller_report report;
    if (controller_launch(settings, templates, out, &report, err) < 0)
        return error_wrap(err, "cannot isolate code on this host (`berth doctor` has remedies)");
    log_weaknesses(&report);
    return 0;
}

void controller_prepare_process(void)
{
    /* Each connection and each worker takes a few descriptors. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    signal(SIGPIPE, SIG_IGN);
}

int controller_drop_root(const struct settings *settings, struct error *err)
{
    if (geteuid() == 0 && creds_become((uid_t)settings->id_base, err) < 0)
        return -1;
    if (creds_set_caps(0, 0, 0, err) < 0)
        return -1;
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ? error_errno(err, "set no_new_privs") : 0;
}
