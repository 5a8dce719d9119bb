/* Making a worker out of a jail. */
#include "controller/local.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/socket.h"
#include "base/util.h"
#include "controller/catalog.h"
#include "controller/nursery.h"
#include "guest/environment.h"
#include "guest/setup.h"

#define GUEST_PATIENCE_MS 30000

_Static_assert((int)COUNTER_OOM_KILLS == CGROUP_OOM_KILLS &&
                   (int)COUNTER_MEMORY_FULL == CGROUP_MEMORY_FULL &&
                   (int)COUNTER_PIDS_FULL == CGROUP_PIDS_FULL &&
                   (int)COUNTER_THROTTLED == CGROUP_THROTTLED,
               "the guest reads the counters in the order that the jail opens them");

extern const struct embedded_file guest_program[];
extern const struct embedded_file kernel_files[];

struct local {
    const struct settings *settings;
    struct nursery *nursery;
    struct jail_host *host;
    struct zygote *zygote; /* or NULL */
    struct guest_setup setup;
    int null_fd;
    struct environment environment;
};

struct local_worker {
    struct jail *jail;
    struct recipe
        *recipe; /* NULL on the host's /usr; it holds the layers that the jail has mounted */
};

/* How one jail differs from another. */
struct makings {
    const struct guest_setup *setup;
    struct jail_layers layers;
    struct zygote *zygote; /* or NULL */
};

static int describe_workers(struct local *local, const struct settings *settings, bool privileged,
                            struct error *err)
{
    size_t length = strlen(settings->python_preload);
    if (length >= sizeof local->setup.preload)
        return error_set(err, ERROR_INVALID, "SANDBOX_PYTHON_PRELOAD is longer than %zu bytes",
                         sizeof local->setup.preload - 1);
    memcpy(local->setup.preload, settings->python_preload, length);
    local->setup.python = settings->zygote ? PYTHON_FORKED
                          : length         ? PYTHON_AHEAD
                                           : PYTHON_ON_DEMAND;
    local->setup.workload = (struct workload){.has_root = privileged,
                                              .memory_bytes = settings->worker_memory_bytes,
                                              .millicpus = settings->worker_millicpus,
                                              .pids = settings->worker_pids,
                                              .disk_bytes = settings->worker_disk_bytes};
    environment_init(&local->environment, settings->worker_millicpus);
    return 0;
}

int local_open(const struct local_config *given, struct local **out, struct error *err)
{
    const struct settings *settings = given->settings;
    bool privileged = given->privileged;
    cleanup_close int templates = given->templates; /* It would lead off the stage. */
    cleanup_free struct local *local = calloc(1, sizeof *local);
    if (!local)
        return error_no_memory(err);
    struct jail_host_config config = {
        .privileged = privileged,
        .id_base = (uid_t)settings->id_base,
        .limits = {settings->worker_memory_bytes, settings->worker_millicpus, settings->worker_pids,
                   settings->worker_disk_bytes},
        .cgroups = given->cgroups,
        .program = guest_program,
        .extras = kernel_files,
        .templates = templates,
    };
    if (describe_workers(local, settings, privileged, err) < 0 ||
        jail_host_open(&config, &local->host, err) < 0)
        return -1;
    local->setup.workload.sudo = local_features(local)->sudo;

    if ((local->null_fd = open("/dev/null", O_RDWR | O_CLOEXEC)) < 0)
        return error_errno(err, "open /dev/null");
    struct zygote_spec zygote = {.python = PYTHON_PATH,
                                 .preload = local->setup.preload,
                                 .environment = (char *const *)local->environment.variables};
    if (settings->zygote && zygote_open(local->host, &zygote, &local->zygote, err) < 0)
        return -1;
    if (!(local->nursery = nursery_new(local->host)))
        return error_no_memory(err);
    local->settings = settings;
    *out = TAKE(local);
    return 0;
}

const struct jail_features *local_features(const struct local *local)
{
    return jail_host_features(local->host);
}

static int brief_guest(const struct makings *makings, const struct jail *jail,
                       const struct cgroup_access *cgroup, const struct door_verifier *verifier,
                       int socket, struct error *err)
{
    struct guest_setup setup = *makings->setup;
    if (makings->zygote)
        setup.python = PYTHON_FORKED;
    setup.verifier = *verifier;
    struct packet_fds given = cgroup->join_workload;
    setup.join_count = given.count;
    for (size_t i = 0; i < cgroup->counters.count; i++)
        given.fd[given.count++] = cgroup->counters.fd[i];

    cleanup_fds struct packet_fds kernel = {0};
    if (packet_send(socket, &setup, sizeof setup, &given, err) < 0 ||
        packet_receive_outcome(socket, &kernel, clock_now_ms() + GUEST_PATIENCE_MS, err) < 0)
        return error_wrap(err, "start the guest");
    if (setup.python != PYTHON_FORKED)
        return 0;

    pid_t pid;
    if (zygote_fork(makings->zygote, jail, &setup.workload, &kernel, &cgroup->join_workload, &pid,
                    err) < 0)
        return -1;
    return packet_send(socket, &pid, sizeof pid, NULL, err);
}

static int build(struct local *local, const struct request *request, const struct makings *makings,
                 struct jail **jail, struct error *err)
{
    const struct door_verifier *verifier = &request->verifier;
    int type = *verifier->text ? SOCK_SEQPACKET : SOCK_STREAM;
    cleanup_close int for_service = -1;
    cleanup_close int for_guest = -1;
    cleanup_close int setup_ours = -1;
    cleanup_close int setup_theirs = -1;
    if (socket_pair(type, &for_service, &for_guest, err) < 0 ||
        packet_pair(&setup_ours, &setup_theirs, err) < 0)
        return -1;

    const char *const argv[] = {"berth", "guest", NULL};
    const int fds[] = {
        local->null_fd, local->null_fd,
        local->null_fd, [GUEST_CHANNEL_FD] = for_guest, [GUEST_SETUP_FD] = setup_theirs};
    struct jail_program program = {(char *const *)argv, (char *const *)local->environment.variables,
                                   GUEST_CAPS,          fds,
                                   ARRAY_SIZE(fds),     makings->layers};
    __attribute__((cleanup(cgroup_access_close))) struct cgroup_access cgroup = {0};
    if (jail_start(local->host, request->name, &program, &cgroup, jail, err) < 0)
        return -1;
    close_fd(&setup_theirs);
    return brief_guest(makings, *jail, &cgroup, verifier, setup_ours, err) < 0
               ? -1
               : take_fd(&for_service);
}

static int build_on_template(struct local *local, const struct request *request,
                             struct local_worker *worker, struct error *err)
{
    if (recipe_open(jail_host_templates(local->host), request->template, &local->setup,
                    local->environment.variables, &worker->recipe, err) < 0)
        return -1;
    const struct recipe *recipe = worker->recipe;
    if (request->revision &&
        request->revision != catalog_revision(recipe->info.revision, recipe->info.over_host))
        return error_set(err, ERROR_NOT_FOUND, "the template %s has been replaced meanwhile",
                         recipe->info.name);

    struct makings makings = {&recipe->setup, recipe->layers, NULL};
    if (local->zygote && *recipe->setup.programs[PROGRAM_PYTHON] &&
        template_is_trusted(local->settings->trusted_templates, recipe->info.name) &&
        nursery_borrow(local->nursery, recipe, &makings.zygote, err) < 0)
        return -1;
    int channel = build(local, request, &makings, &worker->jail, err);
    if (makings.zygote)
        nursery_return(local->nursery, makings.zygote);
    return channel;
}

static int means_host(const struct local *local, const char *name, struct error *err)
{
    if (strcmp(name, TEMPLATE_DEFAULT) != 0)
        return strcmp(name, TEMPLATE_HOST) == 0;
    cleanup_template struct template_info info = {0};
    if (template_read(jail_host_templates(local->host), name, &info, err) < 0)
        return -1;
    return strcmp(info.name, TEMPLATE_HOST) == 0;
}

int local_create(struct local *local, const struct request *request, struct local_worker **worker,
                 struct error *err)
{
    int on_host = means_host(local, request->template, err);
    if (on_host < 0)
        return -1;
    if (!(*worker = calloc(1, sizeof **worker)))
        return error_no_memory(err);
    const struct makings usual = {.setup = &local->setup, .zygote = local->zygote};
    int channel = on_host ? build(local, request, &usual, &(*worker)->jail, err)
                          : build_on_template(local, request, *worker, err);
    if (channel >= 0)
        return channel;

    struct error ignored;
    bool is_gone = !on_host && !(*worker)->jail && err->kind == ERROR_NOT_FOUND;
    if (local_destroy(*worker, &ignored) == 0)
        *worker = NULL;
    if (is_gone)
        return -1;
    err->kind = *worker ? ERROR_TIMEOUT : ERROR_INTERNAL;
    return error_wrap(err, "create a worker");
}

int local_destroy(struct local_worker *worker, struct error *err)
{
    if (worker->jail && jail_destroy(worker->jail, err) < 0)
        return -1;
    recipe_free(&worker->recipe);
    free(worker);
    return 0;
}

void local_tidy(struct local *local)
{
    nursery_tidy(local->nursery);
}
