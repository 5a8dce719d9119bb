/* A controller whose guests only greet. Its functions take the place of the client's at link time,
 * so that creates can be made to fail or hang. Include it in one file of a program. */
#pragma once

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/util.h"
#include "controller/catalog.h"
#include "wire/frame.h"

#define GUESTS_MAX 16
#define PATIENCE_MS 30000

#define AWAIT(condition)                                              \
    for (int64_t end = clock_now_ms() + PATIENCE_MS; !(condition);) { \
        assert_true(clock_now_ms() < end);                            \
        usleep(5000);                                                 \
    }

struct guest {
    char name[WORKER_NAME_SIZE]; /* empty for a free slot */
    char image[WORKER_IMAGE_SIZE];
    uint64_t fence;
    int fd;
};

struct controller {
    pthread_mutex_t mutex;
    bool shared, in_place;
    struct guest guests[GUESTS_MAX];
    atomic_int alive, most_alive, creates, dials, resets;
    atomic_bool refuse, mute, lose_one_reply, unreachable;
};

static struct guest *find_guest(struct controller *controller, const char *name)
{
    for (size_t i = 0; i < GUESTS_MAX; i++) {
        if (strcmp(controller->guests[i].name, name) == 0)
            return &controller->guests[i];
    }
    return NULL;
}

static int cut_off(struct error *err)
{
    return error_set(err, ERROR_LOST, "the cable is cut");
}

static int open_channel(struct controller *controller, struct guest *guest, uint64_t fence,
                        struct error *err)
{
    int fds[2];
    if (fence < guest->fence)
        return error_set(err, ERROR_CONFLICT, "the fence is too low");
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0)
        return error_errno(err, "socketpair");
    cleanup_close int ours = fds[0];
    close_fd(&guest->fd);
    guest->fd = fds[1];
    guest->fence = fence;

    uint8_t hello[FRAME_HEADER_BYTES + 4];
    frame_encode(&(struct frame_header){.length = 4, .type = FRAME_HELLO}, hello);
    frame_put_u32(hello + FRAME_HEADER_BYTES, WIRE_VERSION);
    if (!controller->mute && io_write_all(guest->fd, hello, sizeof hello, err) < 0)
        return -1;
    return take_fd(&ours);
}

int controller_create(struct controller *controller, const struct worker_order *order,
                      struct worker_address *address, struct error *err)
{
    snprintf(address->text, sizeof address->text, "%s", order->name);
    SCOPED_LOCK(&controller->mutex);
    struct guest *guest = find_guest(controller, "");
    if (controller->unreachable)
        return cut_off(err);
    if (strcmp(order->image, "missing") == 0)
        return error_set(err, ERROR_UNAVAILABLE, "the image is not in the registry");
    if (controller->refuse || !guest || strcmp(order->template, TEMPLATE_HOST) != 0)
        return error_set(err, ERROR_INTERNAL, "the disk is full");
    *guest = (struct guest){.fd = -1};
    snprintf(guest->name, sizeof guest->name, "%s", order->name);
    snprintf(guest->image, sizeof guest->image, "%s", order->image);
    if (++controller->alive > controller->most_alive)
        controller->most_alive++;

    cleanup_close int ours = open_channel(controller, guest, order->fence, err);
    controller->creates++;
    if (atomic_exchange(&controller->lose_one_reply, false))
        return error_set(err, ERROR_LOST, "no reply");
    return take_fd(&ours);
}

int controller_delete(struct controller *controller, const char *name, struct error *err)
{
    SCOPED_LOCK(&controller->mutex);
    if (controller->unreachable)
        return cut_off(err);
    struct guest *guest = find_guest(controller, name);
    if (guest) {
        close_fd(&guest->fd);
        guest->name[0] = '\0';
        controller->alive--;
    }
    return 0;
}

int controller_list(struct controller *controller, struct buf *names, struct error *err)
{
    SCOPED_LOCK(&controller->mutex);
    if (controller->unreachable)
        return cut_off(err);
    for (size_t i = 0; i < GUESTS_MAX; i++) {
        const char *name = controller->guests[i].name;
        buf_append(names, name, name[0] ? strlen(name) + 1 : 0);
    }
    return buf_check(names, err);
}

int controller_describe_templates(struct controller *controller, const char *name, json_t **out,
                                  struct error *err)
{
    (void)controller;
    return catalog_describe(-1, name, out, err);
}

bool controller_is_shared(const struct controller *controller)
{
    return controller->shared;
}

bool controller_resets_in_place(const struct controller *controller)
{
    return controller->in_place;
}

static int knock(struct controller *controller, const char *name,
                 const struct worker_address *address, uint64_t fence, struct error *err)
{
    SCOPED_LOCK(&controller->mutex);
    struct guest *guest = find_guest(controller, name);
    if (controller->unreachable)
        return cut_off(err);
    if (!guest || strcmp(address->text, name) != 0)
        return error_set(err, ERROR_GONE, "there is no such worker");
    return open_channel(controller, guest, fence, err);
}

int controller_dial(struct controller *controller, const char *name,
                    const struct worker_address *address, uint64_t fence, struct error *err)
{
    controller->dials++;
    return knock(controller, name, address, fence, err);
}

int controller_reset(struct controller *controller, const struct worker_order *order,
                     const struct worker_address *address, struct error *err)
{
    controller->resets++;
    return knock(controller, order->name, address, order->fence, err);
}

static void kill_guests(struct controller *controller)
{
    SCOPED_LOCK(&controller->mutex);
    for (size_t i = 0; i < GUESTS_MAX; i++) {
        if (controller->guests[i].name[0])
            close_fd(&controller->guests[i].fd);
    }
}
