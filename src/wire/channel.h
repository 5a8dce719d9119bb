/* The channel between the service and one guest: numbered streams of typed messages over one
 * socket, with flow control per stream. The service opens streams and the guest accepts them.
 *
 * Neither end trusts the other. Memory per stream is bounded by the window, and a peer that
 * breaks a rule loses the whole channel: every call then fails with ERROR_LOST.
 *
 * Any thread may use a channel. A stream belongs to one thread at a time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"

struct wire_channel;
struct wire_stream;

/* The service's end. Takes `fd`, also on failure, and waits for the guest's greeting, which says
 * that the worker is ready. `on_lost` (or NULL) is called at most once, on the channel's own
 * thread, when the guest goes away; it must not call wire_close. */
int wire_connect(int fd, int64_t deadline_ms, void (*on_lost)(void *context), void *context,
                 struct wire_channel **out, struct error *err);

/* The guest's end. Takes `fd`, greets, and reads until the channel ends. `on_stream` owns each new
 * stream and must hand it to another thread. The process should exit when this returns. */
int wire_serve(int fd, void (*on_stream)(void *context, struct wire_stream *stream), void *context,
               struct error *err);

/* The same for a guest that outlives the channel. It borrows `fd`, which another thread may shut
 * down to end the channel, and returns when every stream has been closed too. */
void wire_serve_out(int fd, void (*on_stream)(void *context, struct wire_stream *stream),
                    void *context);

bool wire_alive(struct wire_channel *channel);

/* Fails the channel's streams, now and from now on, without freeing anything. */
void wire_abort(struct wire_channel *channel);

/* Fails the streams that are open now with ERROR_GONE. The channel goes on. */
void wire_cut_streams(struct wire_channel *channel);

/* Frees the channel, whose streams must be closed. Waits for a running `on_lost`, and none starts
 * afterwards. Accepts NULL. */
void wire_close(struct wire_channel *channel);

int wire_stream_open(struct wire_channel *channel, struct wire_stream **out, struct error *err);
/* Tells the peer, frees the stream and clears the pointer, which may already be NULL. */
void wire_stream_close(struct wire_stream **stream);
#define cleanup_stream __attribute__((cleanup(wire_stream_close)))

/* Fails the stream with ERROR_GONE. Another thread than its owner may call this. */
void wire_stream_cut(struct wire_stream *stream);

/* Bounds the whole of a transfer, which a deadline for each message does not. From now on the peer
 * may keep the stream waiting for `patience_ms` in all, and a second more for each MiB that passes.
 * Time that the owner spends elsewhere, as on a slow client or store, is not held against it. */
void wire_stream_pace(struct wire_stream *stream, int64_t patience_ms);

/* Sends one message of any length, waiting while the peer has no room. With a deadline of 0 it
 * sends only if there is room. Returns 0 also when the peer has closed the stream, so that the
 * caller goes on to read why. */
int wire_send(struct wire_stream *stream, uint8_t type, const void *data, size_t length,
              int64_t deadline_ms, struct error *err);

/* Replaces `out` with the next message and returns its type. One longer than `limit` is
 * ERROR_LOST, as is the end of the stream. */
int wire_receive(struct wire_stream *stream, size_t limit, struct buf *out, int64_t deadline_ms,
                 struct error *err);

/* For poll: readable when a message has begun to arrive or the stream has ended. */
int wire_stream_fd(const struct wire_stream *stream);
