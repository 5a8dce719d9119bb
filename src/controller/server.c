/* Answering the service. Each create and delete has a thread, so a slow one delays no other. */
#include "controller/server.h"

#include <string.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/packet.h"
#include "base/thread.h"
#include "base/util.h"
#include "controller/local.h"
#include "controller/protocol.h"

struct entry {
    struct entry *next;
    char name[WORKER_NAME_SIZE];
    struct local_worker *worker; /* NULL until it is built */
    bool busy;                   /* one thread is creating or deleting it */
};

struct inventory {
    struct local *local;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct entry *entries;
};

struct job {
    struct inventory *inventory;
    struct request request;
    int reply;
    struct entry *entry; /* for a create */
};

static struct entry **find(struct inventory *inventory, const char *name)
{
    struct entry **link = &inventory->entries;
    while (*link && strcmp((*link)->name, name) != 0)
        link = &(*link)->next;
    return link;
}

static int reserve(struct inventory *inventory, const char *name, struct entry **out,
                   struct error *err)
{
    SCOPED_LOCK(&inventory->mutex);
    struct entry **end = find(inventory, name);
    if (*end)
        return error_set(err, ERROR_CONFLICT, "a worker named %s exists", name);
    if (!(*end = calloc(1, sizeof **end)))
        return error_no_memory(err);
    memcpy((*end)->name, name, WORKER_NAME_SIZE);
    (*end)->busy = true;
    *out = *end;
    return 0;
}

/* Waits until nobody else is at work on the name. Returns NULL if there is no such worker. */
static struct entry *claim(struct inventory *inventory, const char *name)
{
    SCOPED_LOCK(&inventory->mutex);
    struct entry *entry;
    while ((entry = *find(inventory, name)) && entry->busy)
        pthread_cond_wait(&inventory->changed, &inventory->mutex);
    if (entry)
        entry->busy = true;
    return entry;
}

/* Ends a reservation or a claim. An entry with no worker leaves the inventory. */
static void settle(struct inventory *inventory, struct entry *entry)
{
    SCOPED_LOCK(&inventory->mutex);
    entry->busy = false;
    if (!entry->worker) {
        *find(inventory, entry->name) = entry->next;
        free(entry);
    }
    pthread_cond_broadcast(&inventory->changed);
}

static int create(const struct job *job, struct packet_fds *answer, struct error *err)
{
    int channel = local_create(job->inventory->local, &job->request, &job->entry->worker, err);
    settle(job->inventory, job->entry);
    if (channel >= 0)
        answer->fd[answer->count++] = channel;
    return channel;
}

static int delete_worker(const struct job *job, struct error *err)
{
    struct entry *entry = claim(job->inventory, job->request.name);
    if (!entry)
        return 0;
    int result = local_destroy(entry->worker, err);
    if (result == 0)
        entry->worker = NULL;
    settle(job->inventory, entry);
    return result;
}

static void *job_main(void *argument)
{
    cleanup_free struct job *job = argument;
    cleanup_close int reply = job->reply;
    cleanup_fds struct packet_fds answer = {0};
    struct error err;
    int result = job->entry ? create(job, &answer, &err) : delete_worker(job, &err);
    packet_send_outcome(reply, result < 0 ? &err : NULL, &answer);
    return NULL;
}

/* Takes *reply on success. */
static int start_job(struct inventory *inventory, const struct request *request, int *reply,
                     struct error *err)
{
    bool creating = request->type == REQUEST_CREATE;
    if (!memchr(request->template, '\0', sizeof request->template))
        return error_set(err, ERROR_INVALID, "the template's name is too long");
    if (worker_check_name(request->name, err) < 0 ||
        (creating && template_check_name(request->template, err) < 0))
        return -1;
    cleanup_free struct job *job = malloc(sizeof *job);
    if (!job)
        return error_no_memory(err);
    *job = (struct job){inventory, *request, *reply, NULL};

    /* Here, not on the job's thread, so that a later list cannot overtake the create. */
    if (creating && reserve(inventory, request->name, &job->entry, err) < 0)
        return -1;
    if (thread_start(NULL, job_main, job, err) < 0) {
        if (job->entry)
            settle(inventory, job->entry);
        return -1;
    }
    job = NULL;
    take_fd(reply);
    return 0;
}

static int answer_list(struct inventory *inventory, int reply, struct error *err)
{
    cleanup_buf struct buf names = {0};
    pthread_mutex_lock(&inventory->mutex);
    for (const struct entry *entry = inventory->entries; entry; entry = entry->next)
        buf_append(&names, entry->name, strlen(entry->name) + 1);
    pthread_mutex_unlock(&inventory->mutex);

    cleanup_close int file = memfd_create("workers", MFD_CLOEXEC);
    if (file < 0)
        return error_errno(err, "list the workers");
    if (buf_check(&names, err) < 0 || io_write_all(file, names.data, names.length, err) < 0)
        return -1;
    lseek(file, 0, SEEK_SET);
    packet_send_outcome(reply, NULL, &(struct packet_fds){1, {file}});
    local_tidy(inventory->local); /* A pool asks for the list at intervals. */
    return 0;
}

void controller_serve(int socket, struct local *local)
{
    /* Static, because jobs use it until the process is gone. */
    static struct inventory inventory = {.mutex = PTHREAD_MUTEX_INITIALIZER,
                                         .changed = PTHREAD_COND_INITIALIZER};
    inventory.local = local;
    for (;;) {
        struct request request;
        struct error err;
        cleanup_fds struct packet_fds passed = {0};
        if (packet_receive(socket, &request, sizeof request, &passed, NO_DEADLINE, &err) < 0) {
            if (err.errnum == EMFILE)
                continue; /* The asker sees its socket close. */
            return;
        }
        if (passed.count != 1 || request.type >= REQUEST_TYPE_COUNT)
            return;
        if ((request.type == REQUEST_LIST ? answer_list(&inventory, passed.fd[0], &err)
                                          : start_job(&inventory, &request, passed.fd, &err)) < 0)
            packet_send_outcome(passed.fd[0], &err, NULL);
    }
}
