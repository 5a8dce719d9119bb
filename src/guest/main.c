/* The guest's start, and the dispatch of streams to operations. */
#include <malloc.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "base/thread.h"
#include "base/util.h"
#include "guest/door.h"
#include "guest/guest.h"
#include "guest/pod/start.h"
#include "wire/reset.h"

static const struct {
    int type;
    guest_operation *perform;
} operations[] = {
    {MESSAGE_RUN, guest_run},
    {MESSAGE_PUT, guest_put},
    {MESSAGE_GET, guest_get},
    {MESSAGE_ATTACH, guest_attach},
    {MESSAGE_RESTORE, guest_restore},
    {MESSAGE_SNAPSHOT, guest_snapshot},
    {MESSAGE_WRITE, guest_write},
    {MESSAGE_READ, guest_read},
    {MESSAGE_REMOVE, guest_remove},
    {MESSAGE_TERMINAL, guest_terminal},
    {MESSAGE_USAGE, guest_usage},
    {MESSAGE_PROCESS, guest_process},
    {MESSAGE_FILESYSTEM, guest_filesystem},
    {MESSAGE_CONTEXT, guest_context},
    {MESSAGE_DIAL, guest_dial},
    {MESSAGE_APPLY, guest_apply},
    {MESSAGE_EGRESS, guest_egress},
    {MESSAGE_RESET, guest_reset},
    {MESSAGE_EVIDENCE, guest_evidence},
};

struct call {
    struct guest *guest;
    struct wire_stream *stream;
};

static int perform(const struct call *call, struct error *err)
{
    cleanup_buf struct buf message = {0};
    cleanup_json json_t *request = NULL;
    int type = wire_receive(call->stream, MESSAGE_REQUEST_MAX_BYTES, &message, NO_DEADLINE, err);
    if (type < 0 || json_parse_object(message.data, message.length, &request, err) < 0)
        return -1;
    buf_free(&message);
    if (call->guest->pod && pod_admit(call->guest->pod, type, err) < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_SIZE(operations); i++)
        if (operations[i].type == type)
            return operations[i].perform(call->guest, call->stream, request, err);
    return error_set(err, ERROR_INTERNAL, "the guest has no operation %d", type);
}

static void *call_main(void *argument)
{
    cleanup_free struct call *call = argument;
    struct error err;
    if (perform(call, &err) < 0)
        message_send_failure(call->stream, &err);
    wire_stream_close(&call->stream);
    return NULL;
}

static void on_stream(void *guest, struct wire_stream *stream)
{
    struct error err;
    struct call *call = malloc(sizeof *call);
    if (call)
        *call = (struct call){guest, stream};
    if (!call || thread_start(NULL, call_main, call, &err) < 0) {
        free(call);
        wire_stream_close(&stream);
    }
}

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
    return 0;
}

static void serve_pod(struct guest *guest, char **argv, struct error *err)
{
    static struct door door;
    if (prepare(guest, err) == 0 && pod_enter(guest, &door, argv, err) == 0 &&
        start_work(guest, err) == 0 && pod_listen(&door, err) == 0)
        door_serve(&door, on_stream, guest, err);
    pod_report(err);
}

static void serve_door(struct guest *guest, struct error *err)
{
    static struct door door = {.entrance = GUEST_CHANNEL_FD, .passed = true};
    door.verifier = guest->setup.verifier;
    door_serve(&door, on_stream, guest, err);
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
        wire_serve(GUEST_CHANNEL_FD, on_stream, &guest, &err);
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
