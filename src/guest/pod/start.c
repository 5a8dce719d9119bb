/* Starting in a pod, and starting anew. An exec leaves nothing of the last member in our memory,
 * and no thread that could write behind the wipe. */
#include "guest/pod/start.h"

#include <inttypes.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/io.h"
#include "guest/environment.h"
#include "guest/home.h"
#include "guest/pod/confine.h"
#include "guest/pod/pod.h"
#include "guest/pod/sweep.h"

enum argument {
    VERIFIER,
    MEMORY_BYTES,
    MILLICPUS,
    DISK_BYTES,
    PRELOAD,
    /* From the guest before. */
    NONCE,
    FENCE,
    KILLED,
    ARGUMENT_COUNT
};

static const char *const argument_names[ARGUMENT_COUNT] = {
    "--verifier=", "--memory-bytes=", "--millicpus=", "--disk-bytes=",
    "--preload=",  "--nonce=",        "--fence=",     "--killed=",
};

struct pod {
    const char *arguments[ARGUMENT_COUNT]; /* the values */
    struct environment environment;
    const struct door *door;
    json_t *steps;
    atomic_bool clean;
    atomic_bool used;
};

static int read_arguments(struct pod *pod, char **argv, struct error *err)
{
    for (size_t i = 0; i < ARGUMENT_COUNT; i++)
        pod->arguments[i] = "";
    for (; *argv; argv++) {
        size_t i = 0;
        while (i < ARGUMENT_COUNT &&
               strncmp(*argv, argument_names[i], strlen(argument_names[i])) != 0)
            i++;
        if (i == ARGUMENT_COUNT)
            return error_set(err, ERROR_INVALID,
                             "%.100s is no argument of this guest; use the worker image of the "
                             "controller's version",
                             *argv);
        pod->arguments[i] = *argv + strlen(argument_names[i]);
    }
    return 0;
}

static int read_limit(const struct pod *pod, enum argument which, int64_t *out, struct error *err)
{
    char *end;
    *out = strtoll(pod->arguments[which], &end, 10);
    if (*end || *out <= 0 || *out == INT64_MAX)
        return error_set(err, ERROR_INVALID, "%s needs a number above 0", argument_names[which]);
    return 0;
}

static int describe_worker(const struct pod *pod, struct guest_setup *setup, struct error *err)
{
    struct workload *workload = &setup->workload;
    size_t length = strlen(pod->arguments[PRELOAD]);
    if (length >= sizeof setup->preload)
        return error_set(err, ERROR_INVALID, "SANDBOX_PYTHON_PRELOAD is longer than %zu bytes",
                         sizeof setup->preload - 1);
    memcpy(setup->preload, pod->arguments[PRELOAD], length);
    workload->in_pod = true;
    if (read_limit(pod, MEMORY_BYTES, &workload->memory_bytes, err) < 0 ||
        read_limit(pod, MILLICPUS, &workload->millicpus, err) < 0 ||
        read_limit(pod, DISK_BYTES, &workload->disk_bytes, err) < 0)
        return -1;
    return door_verifier_parse(pod->arguments[VERIFIER], &setup->verifier, err);
}

/* Without SO_REUSEADDR or SO_REUSEPORT, and never closed, so nobody else can have the port. */
static int bind_door(struct error *err)
{
    const struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_port = htons(POD_PORT)};
    const struct sockaddr_in four = {.sin_family = AF_INET, .sin_port = htons(POD_PORT)};
    int result;
    int fd = socket(AF_INET6, SOCK_STREAM, 0);
    if (fd >= 0) {
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
        result = bind(fd, (const struct sockaddr *)&six, sizeof six);
    } else {
        fd = socket(AF_INET, SOCK_STREAM, 0);
        result = fd < 0 ? -1 : bind(fd, (const struct sockaddr *)&four, sizeof four);
    }
    if (result < 0)
        return error_errno(err, "bind port %d", POD_PORT);
    if (fd != POD_LISTENER_FD)
        return error_set(err, ERROR_INVALID, "descriptors 0, 1 and 2 must be open");
    return 0;
}

/* What the sweep found, judged as the service will judge it. */
static json_t *evidence_of(struct pod *pod)
{
    return json_pack("{s:s, s:b, s:O}", "nonce", pod->arguments[NONCE], "used", (int)pod->used,
                     "steps", pod->steps);
}

static int clean_up(struct pod *pod, struct error *err)
{
    pod->steps = sweep_all(strtoll(pod->arguments[KILLED], NULL, 10));
    cleanup_json json_t *evidence = evidence_of(pod);
    /* After a reset we stay, so that the service learns why. */
    if (reset_check_evidence(evidence, pod->arguments[NONCE], err) < 0)
        return *pod->arguments[NONCE] ? 0 : -1;
    if (mkdir(SANDBOX_HOME, 0755) < 0)
        return error_errno(err, "create " SANDBOX_HOME);
    pod->clean = true;
    return 0;
}

int pod_enter(struct guest *guest, struct door *door, char **argv, struct error *err)
{
    struct pod *pod = guest->pod = calloc(1, sizeof *pod);
    if (!pod)
        return error_no_memory(err);
    if (read_arguments(pod, argv, err) < 0 || describe_worker(pod, &guest->setup, err) < 0)
        return -1;
    bool is_first = !*pod->arguments[NONCE];
    umask(022);
    if (chdir("/") < 0 || close_range(POD_LISTENER_FD + !is_first, ~0U, 0) < 0)
        return error_errno(err, "let go of what was inherited");
    if (confine_check(err) < 0 || (is_first && (confine_pod(err) < 0 || bind_door(err) < 0)) ||
        clean_up(pod, err) < 0)
        return -1;

    environment_init(&pod->environment, guest->setup.workload.millicpus);
    environ = (char **)pod->environment.variables;
    pod->door = door;
    door->entrance = POD_LISTENER_FD;
    door->verifier = guest->setup.verifier;
    door->fence = strtoull(pod->arguments[FENCE], NULL, 10);
    guest->setup.python = pod->clean ? PYTHON_AHEAD : PYTHON_ON_DEMAND;
    guest->limits.counters = confine_open_counters();
    guest->inherited_cpu_ms = usage_of_reaped_ms();
    guest->workspace.layers =
        (struct layers){open("/home", O_RDONLY | O_DIRECTORY | O_CLOEXEC), .in_pod = true};
    return guest->workspace.layers.fd < 0 ? error_errno(err, "open /home") : 0;
}

int pod_listen(const struct door *door, struct error *err)
{
    return listen(door->entrance, SOMAXCONN) < 0 ? error_errno(err, "listen at the door") : 0;
}

void pod_report(const struct error *failure)
{
    struct error ignored;
    dprintf(STDERR_FILENO, "berth guest: %s\n", failure->message);
    io_write_control(AT_FDCWD, "/dev/termination-log", failure->message, &ignored);
}

int pod_admit(struct pod *pod, int type, struct error *err)
{
    if (type == MESSAGE_RESET || type == MESSAGE_EVIDENCE)
        return 0;
    pod->used = true;
    return pod->clean ? 0 : error_set(err, ERROR_DAMAGED, "the worker was not proved clean");
}

static int require_pod(const struct guest *guest, struct error *err)
{
    return guest->pod ? 0 : error_set(err, ERROR_INVALID, "a jail is not reset, but replaced");
}

int guest_evidence(struct guest *guest, struct wire_stream *stream, json_t *request,
                   struct error *err)
{
    (void)request;
    if (require_pod(guest, err) < 0)
        return -1;
    return message_send_json(stream, MESSAGE_DONE, evidence_of(guest->pod), NO_DEADLINE, err);
}

/* Returns only if it fails. */
static int start_anew(const struct pod *pod, const char *nonce, int64_t killed, struct error *err)
{
    cleanup_buf struct buf text = {0};
    for (size_t i = 0; i < NONCE; i++)
        buf_printf(&text, "%s%s%c", argument_names[i], pod->arguments[i], '\0');
    /* A knock that comes after this is not greeted before the exec, so its fence never counted. */
    buf_printf(&text, "%s%s%c%s%" PRIu64 "%c%s%" PRId64, argument_names[NONCE], nonce, '\0',
               argument_names[FENCE], (uint64_t)pod->door->fence, '\0', argument_names[KILLED],
               killed);
    if (buf_check(&text, err) < 0)
        return -1;
    const char *argv[ARGUMENT_COUNT + 3] = {POD_PROGRAM, "pod", text.data};
    for (size_t i = 3; i < ARGUMENT_COUNT + 2; i++)
        argv[i] = argv[i - 1] + strlen(argv[i - 1]) + 1;
    execve(POD_PROGRAM, (char *const *)argv, environ);
    return error_errno(err, "execute " POD_PROGRAM);
}

int guest_reset(struct guest *guest, struct wire_stream *stream, json_t *request, struct error *err)
{
    const char *nonce = json_get_text(request, "nonce");
    if (require_pod(guest, err) < 0)
        return -1;
    if (strlen(nonce) != RESET_NONCE_SIZE - 1)
        return error_set(err, ERROR_INVALID, "a reset needs a nonce");

    /* It keeps every other thread from starting a process. None may outlive us, since the new
     * guest can be traced until it has made itself undumpable. */
    SCOPED_LOCK(&guest->spawner.mutex);
    if (home_check_wanted(stream, err) < 0)
        return -1;
    int64_t killed = 0;
    guest->pod->clean = false;
    guest->pod->used = true;
    return sweep_processes(&killed, err) < 0 ? -1 : start_anew(guest->pod, nonce, killed, err);
}
