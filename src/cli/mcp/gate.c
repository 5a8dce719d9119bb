/* The lock that windows share, and the turn that a killed one has left. */
#include "cli/mcp/gate.h"

#include <sys/file.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/util.h"
#include "cli/remote.h"

#define RETRY_MS 10
#define TURN_MAX_BYTES 256

static int end_abandoned_turn(int gate, const struct job *job, struct error *err)
{
    cleanup_borrowed struct connection connection = connection_borrow(job->connection);
    cleanup_json json_t *reply = NULL;
    if (io_read_all(gate, TURN_MAX_BYTES, &connection.turn, err) < 0 || !connection.turn.length) {
        buf_free(&connection.turn);
        return 0;
    }
    return gate_end_turn(gate, &connection, job->session, &reply, err);
}

int gate_pass(int dir, const char *name, const struct job *job, bool alone, int64_t deadline_ms,
              struct error *err)
{
    cleanup_close int gate = openat(dir, name, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (gate < 0)
        return error_errno(err, "open %s in the state folder", name);
    while (flock(gate, (alone ? LOCK_EX : LOCK_SH) | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK)
            return take_fd(&gate); /* Some file systems have no locks. */
        if (job->cancelled)
            return error_set(err, ERROR_CANCELLED, "cancelled");
        if (clock_now_ms() > deadline_ms)
            return error_set(err, ERROR_BUSY, "another window is still using this session");
        clock_poll(NULL, 0, clock_now_ms() + RETRY_MS);
    }
    struct error ignored; /* It may have timed out since, or gone with its service. */
    end_abandoned_turn(gate, job, &ignored);
    return take_fd(&gate);
}

static void note_turn(int gate, const struct buf *turn)
{
    struct error ignored;
    if (ftruncate(gate, 0) < 0 || io_write_all(gate, buf_text(turn), turn->length, &ignored) < 0)
        log_warn("a copy's turn could not be noted in the state folder");
}

int gate_begin_turn(int gate, struct connection *connection, const char *session, struct error *err)
{
    if (remote_begin_turn(connection, session, 0, err) < 0)
        return -1;
    note_turn(gate, &connection->turn);
    return 0;
}

int gate_end_turn(int gate, struct connection *connection, const char *session, json_t **reply,
                  struct error *err)
{
    int result = remote_end_turn(connection, session, true, reply, err);
    if (result == 0 || err->kind != ERROR_LOST)
        note_turn(gate, &(struct buf){0});
    return result;
}
