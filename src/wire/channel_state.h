/* What channel.c and stream.c share.
 *
 * One reader thread per channel takes frames off the socket and queues them on their streams. It
 * never waits for a stream's owner: the window guarantees room. Owners write to the socket
 * themselves, one frame at a time. */
#pragma once

#include <pthread.h>

#include "wire/channel.h"
#include "wire/frame.h"

#define CHANNEL_MAX_STREAMS 256

struct frame {
    struct frame *next;
    struct frame_header header;
    struct buf body; /* which its receiver may take, to save a copy */
};

void frame_free(struct frame **frame);
#define cleanup_frame __attribute__((cleanup(frame_free)))

struct wire_stream {
    struct wire_channel *channel;
    uint32_t id;
    int event_fd; /* readable while `head` or an ending is there to be seen */

    /* The owner's. */
    bool paced;
    int64_t patience_us; /* what is left of it */

    /* Under the channel's mutex. */
    struct wire_stream *next;
    pthread_cond_t changed;
    struct frame *head, *tail;
    size_t send_room;    /* what we may still send */
    size_t receive_room; /* what the peer may still send */
    size_t consumed;     /* taken from the queue, and not yet credited to the peer */
    bool signalled;      /* `event_fd` is readable */
    bool peer_closed;
    bool cut;
};

struct wire_channel {
    int fd;
    pthread_t reader;
    void (*on_lost)(void *context);
    void (*on_stream)(void *context, struct wire_stream *stream); /* set on the guest's end */
    void *context;

    pthread_mutex_t write_mutex; /* keeps frames whole */
    pthread_mutex_t open_mutex;  /* keeps OPEN frames in the order of their numbers */

    pthread_mutex_t mutex;
    struct wire_stream *streams;
    size_t stream_count;
    uint32_t last_id;
    size_t unfreed_streams; /* also those in the middle of being closed */
    pthread_cond_t stream_freed;
    bool outlived; /* its end is to each stream as if the peer had closed that */
    bool closing;
    bool lost;
    struct error why_lost;
};

/* Marks the channel lost, keeping the first reason, and wakes everybody. */
void channel_fail(struct wire_channel *channel, const struct error *why);

int channel_write(struct wire_channel *channel, const struct frame_header *header, const void *data,
                  struct error *err);

/* These two need the channel's mutex. */
int stream_create(struct wire_channel *channel, uint32_t id, struct wire_stream **out,
                  struct error *err);
void stream_wake(struct wire_stream *stream);
