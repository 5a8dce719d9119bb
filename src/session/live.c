/* Sessions in use: who is visiting each, and the line for its turn. */
#include "session/live.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/utf8.h"
#include "base/util.h"
#include "replica/home.h"

#define LINE_MAX_VISITS 256
#define CANCEL_CHECK_MS 100

int session_check_name(const char *name, struct error *err)
{
    size_t length = strlen(name);
    bool plain = length <= SESSION_NAME_MAX && utf8_is_valid(name, length) &&
                 (length > 2 || strspn(name, ".") < length);
    for (size_t i = 0; i < length; i++)
        plain = plain && (unsigned char)name[i] >= ' ' && name[i] != '\x7f' && name[i] != '/';
    return plain ? 0
                 : error_set(err, ERROR_INVALID,
                             "a session's name is 1 to %d bytes of UTF-8, with no slash or control "
                             "character, and is not . or ..",
                             SESSION_NAME_MAX);
}

int sessions_refuse_closing(struct error *err)
{
    return error_set(err, ERROR_UNAVAILABLE, "the service is shutting down; try again later");
}

int live_refuse_deleted(const struct live *live, struct error *err)
{
    if (live->moved)
        return error_set(err, ERROR_UNAVAILABLE,
                         "another replica took the session over during this call, which may or may "
                         "not have taken effect");
    return error_set(err, ERROR_GONE, "the session was deleted during this call");
}

struct live *live_find(struct sessions *sessions, const char *id)
{
    struct live *live = LIST_FIRST(&sessions->lives);
    while (live && strcmp(live->id, id) != 0)
        live = LIST_NEXT(live, entry);
    return live;
}

bool session_is_busy(struct sessions *sessions, const struct session_record *record)
{
    struct error ignored;
    if (home_is_elsewhere(sessions->replicas, session_subject(record->owner, record->name).text,
                          &ignored))
        return true;
    SCOPED_LOCK(&sessions->mutex);
    return live_find(sessions, record->id) != NULL;
}

void visit_join(struct visit *visit, struct sessions *sessions, struct live *live)
{
    *visit =
        (struct visit){.sessions = sessions, .live = live, .cancel_fd = -1, .kind = VISIT_FILES};
    TAILQ_INSERT_TAIL(&live->visits, visit, entry);
}

void visit_part(struct visit *visit)
{
    struct live *live = visit->live;
    TAILQ_REMOVE(&live->visits, visit, entry);
    if (visit->inside)
        live->turn.used_ms = clock_now_ms();
    pthread_cond_broadcast(&live->changed);
    if (!TAILQ_EMPTY(&live->visits) || live->turn.open)
        return;
    LIST_REMOVE(live, entry);
    pthread_cond_destroy(&live->changed);
    free(live);
}

struct live *live_find_or_add(struct sessions *sessions, const char *owner,
                              const struct session_record *record)
{
    struct live *live = live_find(sessions, record->id);
    if (live || !(live = calloc(1, sizeof *live)))
        return live;
    live->sessions = sessions;
    memcpy(live->id, record->id, sizeof live->id);
    memcpy(live->name, record->name, sizeof live->name);
    snprintf(live->owner, sizeof live->owner, "%s", owner);
    TAILQ_INIT(&live->visits);
    clock_cond_init(&live->changed);
    LIST_INSERT_HEAD(&sessions->lives, live, entry);
    return live;
}

static int record_use(struct sessions *sessions, const char *owner, const char *name,
                      bool must_exist, struct session_record *record, struct error *err)
{
    if ((must_exist ? records_session_touch : records_session_use)(
            sessions->records, owner, name, clock_wall_ms(), record, err) >= 0)
        return 0;
    /* With a full disk, a user must still reach the live state that a failed commit has kept. */
    struct error ignored;
    struct sandbox_info info;
    return err->kind == ERROR_INTERNAL &&
                   records_session_get(sessions->records, owner, name, record, &ignored) > 0 &&
                   !record->retiring &&
                   backend_describe(sessions->sandboxes, record->sandbox_id, &info, &ignored) ==
                       0 &&
                   info.state == SANDBOX_RUNNING
               ? 0
               : -1;
}

int session_touch(struct sessions *sessions, const char *owner, const char *name, struct error *err)
{
    struct session_record record;
    if (session_check_name(name, err) < 0)
        return -1;
    /* A full disk must not keep a user from their files. */
    return records_session_touch(sessions->records, owner, name, clock_wall_ms(), &record, err) <
                       0 &&
                   err->kind != ERROR_INTERNAL
               ? -1
               : 0;
}

int visit_begin(struct sessions *sessions, const char *name, bool must_exist,
                const struct caller *caller, struct visit **out, struct session_record *record,
                struct error *err)
{
    if (session_check_name(name, err) < 0 ||
        record_use(sessions, caller->owner, name, must_exist, record, err) < 0)
        return -1;
    cleanup_free struct visit *visit = malloc(sizeof *visit);
    SCOPED_LOCK(&sessions->mutex);
    if (sessions->closing)
        return sessions_refuse_closing(err);
    struct live *live = visit ? live_find_or_add(sessions, caller->owner, record) : NULL;
    if (!live)
        return error_no_memory(err);
    visit_join(visit, sessions, live);
    visit->cancel_fd = caller->cancel_fd;
    *out = TAKE(visit);
    return 0;
}

void visit_end(struct visit **pointer)
{
    cleanup_free struct visit *visit = TAKE(*pointer);
    if (!visit)
        return;
    SCOPED_LOCK(&visit->sessions->mutex);
    visit_part(visit);
}

bool live_has_calls(const struct live *live)
{
    const struct visit *visit = TAILQ_FIRST(&live->visits);
    while (visit && !visit->inside)
        visit = TAILQ_NEXT(visit, entry);
    return visit != NULL;
}

static bool is_among(const struct visit *visit, enum interruption whom)
{
    switch (whom) {
    case INTERRUPT_CODE:
        return visit->inside && visit->kind == VISIT_CODE;
    case INTERRUPT_TERMINALS:
        return visit->inside && visit->kind == VISIT_TERMINAL;
    case INTERRUPT_INSIDE:
        return visit->inside;
    default:
        return true;
    }
}

int live_interrupt(struct live *live, enum interruption whom)
{
    int count = 0;
    for (struct visit *visit = TAILQ_FIRST(&live->visits); visit;
         visit = TAILQ_NEXT(visit, entry)) {
        if (!is_among(visit, whom))
            continue;
        visit->interrupted = true;
        count += shutdown(visit->cancel_fd, visit->sending ? SHUT_RDWR : SHUT_RD) == 0;
    }
    pthread_cond_broadcast(&live->changed);
    return count;
}

static size_t count_ahead(const struct visit *visit)
{
    size_t count = 0;
    for (const struct visit *other = TAILQ_FIRST(&visit->live->visits); other != visit;
         other = TAILQ_NEXT(other, entry))
        count += other->waiting;
    return count;
}

/* Returns 1 if the turn is the visit's to take, and 0 if it should wait on. */
static int check_line(const struct visit *visit, int64_t deadline_ms, struct error *err)
{
    const struct turn *turn = &visit->live->turn;
    size_t ahead = count_ahead(visit);
    if (visit->live->deleted)
        return live_refuse_deleted(visit->live, err);
    if (visit->sessions->closing)
        return sessions_refuse_closing(err);
    if (!turn->open && !ahead)
        return 1;
    if (turn->open && !turn->ending && turn->is_terminal)
        return error_set(err, ERROR_CONFLICT,
                         "a terminal is using the session; leave its shell, or suspend the session "
                         "with \"force\"");
    if (turn->open && !turn->ending && *turn->id)
        return error_set(err, ERROR_CONFLICT,
                         "the session has an open turn; name it in \"turn\", end it, try again "
                         "shortly, or suspend the session with \"force\"");
    if (ahead >= LINE_MAX_VISITS)
        return error_set(err, ERROR_BUSY, "%d calls are already waiting for this session",
                         LINE_MAX_VISITS);
    if (clock_now_ms() >= deadline_ms)
        return error_set(
            err, ERROR_BUSY,
            "the session's earlier calls did not end within SANDBOX_SESSION_WAIT_SECONDS");
    if (clock_poll(&(struct pollfd){.fd = visit->cancel_fd, .events = POLLRDHUP}, 1, 0) > 0)
        return error_set(err, ERROR_CANCELLED, "the caller left while it waited for the session");
    return 0;
}

int visit_take_turn(struct visit *visit, struct error *err)
{
    struct sessions *sessions = visit->sessions;
    struct live *live = visit->live;
    int64_t deadline = clock_now_ms() + sessions->settings->session_wait_seconds * 1000;
    SCOPED_LOCK(&sessions->mutex);
    visit->waiting = true;
    int ours;
    while ((ours = check_line(visit, deadline, err)) == 0)
        clock_cond_wait(&live->changed, &sessions->mutex,
                        MIN(deadline, clock_now_ms() + CANCEL_CHECK_MS));
    visit->waiting = false;
    if (ours < 0)
        return -1;
    live->turn = (struct turn){.open = true,
                               .is_terminal = visit->kind == VISIT_TERMINAL,
                               .began_ms = clock_now_ms(),
                               .deadline_ms = NO_DEADLINE};
    visit->own_turn = visit->inside = true;
    return 0;
}
