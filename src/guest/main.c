/* The guest's start. */
#include <malloc.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "base/util.h"
#include "guest/dispatch.h"
#include "guest/door.h"
#include "guest/pod/start.h"

/* Has the zygote fork a kernel into this jail. If it cannot, Python starts on demand. */
static int adopt_forked_python(struct guest *guest, struct error *err)
{
    struct process *process = &guest->kernels[KERNEL_PYTHON].process;
    cleanup_fds struct packet_fds theirs = {0};
    pid_t pid;
    if (process_connect(process, true, &theirs, err) < 0)
        return -1;
    packet_send_outcome(GUEST_SETUP_FD, NULL, &theirs);
    if (packet_receive(GUEST_SETUP_FD, &pid, sizeof pid, NULL, NO_DEADLINE, err) < 0)
        return -1;
    if (pid > 0)
        process_adopt(&guest->spawner, process, pid);
    else
        process_release(&guest->spawner, process);
    return 0;
}

static int prepare(struct guest *guest, struct error *err)
{
    /* Or the first call would pay for an arena and for jansson's seed. */
    mallopt(M_ARENA_MAX, 1);
    json_object_seed(0);
    prctl(PR_SET_NAME, "berth-guest", 0, 0, 0);
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return error_errno(err, "make the guest undumpable");

    spawner_init(&guest->spawner, &guest->setup);
    if (!(guest->commands = commands_new()) || !(guest->watchers = watchers_new()))
        return error_no_memory(err);
    guest->limits.workload = &guest->setup.workload;
    guest->workspace = (struct workspace){.mutex = PTHREAD_MUTEX_INITIALIZER,
                                          .layers = {.fd = GUEST_LAYERS_FD},
                                          .freezer = FREEZER_INITIALIZER};
    kernels_init(guest->kernels);
    guest->contexts = CONTEXTS_INITIALIZER;
    return 0;
}

static int enter_jail(struct guest *guest, struct error *err)
{
    struct packet_fds passed = {0};
    struct guest_setup *setup = &guest->setup;
    if (packet_receive(GUEST_SETUP_FD, setup, sizeof *setup, &passed, NO_DEADLINE, err) < 0)
        return -1;
    for (size_t i = 0; i < passed.count; i++) {
        struct packet_fds *to =
            i < setup->join_count ? &guest->spawner.cgroup : &guest->limits.counters;
        to->fd[to->count++] = passed.fd[i];
    }
    if (*setup->variables) {
        setup_list_variables(setup, guest->variables);
        environ = guest->variables;
    }

    if (setup->python == PYTHON_FORKED) {
        if (adopt_forked_python(guest, err) < 0)
            return -1;
    } else {
        packet_send_outcome(GUEST_SETUP_FD, NULL, NULL);
    }
    close(GUEST_SETUP_FD);
    return 0;
}

/* Last, or we could reap the forked kernel before we know its pid. */
static int start_work(struct guest *guest, struct error *err)
{
    if (spawner_start_reaping(&guest->spawner, err) < 0 || egress_listen(&guest->egress, err) < 0)
        return -1;
    if (guest->setup.python != PYTHON_ON_DEMAND)
        kernel_prepare(&guest->kernels[KERNEL_PYTHON], &guest->spawner, guest->setup.preload);
    return dispatch_start(guest, err);
}

static void serve_pod(struct guest *guest, char **argv, struct error *err)
{
    static struct door door;
    if (prepare(guest, err) == 0 && pod_enter(guest, &door, argv, err) == 0 &&
        start_work(guest, err) == 0 && pod_listen(&door, err) == 0)
        door_serve(&door, dispatch_stream, guest, err);
    pod_report(err);
}

static void serve_door(struct guest *guest, struct error *err)
{
    static struct door door = {.entrance = GUEST_CHANNEL_FD, .passed = true};
    door.verifier = guest->setup.verifier;
    door_serve(&door, dispatch_stream, guest, err);
}

int main(int argc, char **argv)
{
    /* Static, because other threads use it until the process is gone. */
    static struct guest guest;
    struct error err;
    if (argc > 1 && strcmp(argv[1], "pod") == 0)
        serve_pod(&guest, argv + 2, &err);
    else if (prepare(&guest, &err) < 0 || enter_jail(&guest, &err) < 0 ||
             start_work(&guest, &err) < 0)
        packet_send_outcome(GUEST_SETUP_FD, &err, NULL);
    else if (*guest.setup.verifier.text)
        serve_door(&guest, &err);
    else
        wire_serve(GUEST_CHANNEL_FD, dispatch_stream, &guest, &err);
    /* The end of PID 1 is the end of every process in the jail. */
    _exit(1);
}

#ifdef __SANITIZE_ADDRESS__
/* PID 1 is immune only to signals for which it has no handler. */
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "handle_segv=0:handle_sigbus=0:handle_sigfpe=0";
}
#endif
