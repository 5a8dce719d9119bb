/* Speaking to PostgreSQL through libpq's pipeline mode. */
#include "store/postgres/connection.h"

#include <endian.h>
#include <libpq-fe.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/util.h"

#define PREFIX "the records (PostgreSQL): "
#define REPLY_PATIENCE_MS 12000 /* past the statement_timeout of connect.sql */
#define PING_PATIENCE_MS 2000
#define TRUSTED_IDLE_MS 1000
#define QUEUE_MAX 512
#define QUEUE_MAX_BYTES MIB
#define MAX_VALUES 12
#define OID_BYTEA 17
#define OID_INT8 20

struct pgconn {
    PGconn *pq;
    const struct buf *statements;
    struct db_outcome queue[QUEUE_MAX + 3]; /* A preparation and a commit may go past the mark. */
    size_t queued, queued_bytes;
    size_t answered; /* of the last flush */
    bool refused;    /* The server said that the next one failed. */
    int64_t heard_at_ms;
    bool prepared[];
};

static int first_line(const char *text)
{
    return (int)strcspn(text, "\n");
}

static int lost(const struct pgconn *connection, struct error *err)
{
    const char *text = PQerrorMessage(connection->pq);
    return error_set(err, ERROR_UNAVAILABLE, PREFIX "%.*s", first_line(text), text);
}

/* SQLSTATEs, or their classes: connection, read-only, idle too long, deadlock, resources, lock,
 * and shutdown or timeout. */
static bool may_pass(const char *state)
{
    static const char *const passing[] = {"08", "25006", "25P03", "40", "53", "55P03", "57"};
    for (size_t i = 0; i < ARRAY_SIZE(passing); i++)
        if (strncmp(state, passing[i], strlen(passing[i])) == 0)
            return true;
    return false;
}

static int check_result(struct pgconn *connection, const PGresult *result, struct error *err)
{
    ExecStatusType status = PQresultStatus(result);
    if (status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK || status == PGRES_PIPELINE_SYNC)
        return 0;
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    if (!state)
        return lost(connection, err);
    connection->refused =
        strcmp(PQresultErrorField(result, PG_DIAG_SEVERITY_NONLOCALIZED) ?: "", "ERROR") == 0;
    return error_set(err, may_pass(state) ? ERROR_UNAVAILABLE : ERROR_INTERNAL, PREFIX "%s",
                     PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY) ?: state);
}

/* Sends and receives until PQgetResult would not block. */
static int await(struct pgconn *connection, int64_t patience_ms, struct error *err)
{
    for (;;) {
        int unsent = PQflush(connection->pq);
        if (unsent < 0)
            return lost(connection, err);
        if (!PQisBusy(connection->pq))
            return 0;
        struct pollfd socket = {PQsocket(connection->pq), unsent ? POLLIN | POLLOUT : POLLIN, 0};
        if (clock_poll(&socket, 1, clock_now_ms() + patience_ms) <= 0)
            return error_set(err, ERROR_UNAVAILABLE, PREFIX "the server was silent for %d s",
                             (int)(patience_ms / 1000));
        if (!PQconsumeInput(connection->pq))
            return lost(connection, err);
    }
}

static struct db_column column_of(const PGresult *result, int row, int column)
{
    if (PQgetisnull(result, row, column))
        return (struct db_column){.null = true};
    const char *data = PQgetvalue(result, row, column);
    size_t size = (size_t)PQgetlength(result, row, column);
    if (PQftype(result, column) == OID_BYTEA)
        return (struct db_column){.data = data, .size = size};
    /* An integer of any width, signed and big-endian. */
    uint64_t bits = size && (data[0] & 0x80) ? UINT64_MAX : 0;
    for (size_t i = 0; i < size; i++)
        bits = bits << 8 | (unsigned char)data[i];
    return (struct db_column){.integer = (int64_t)bits};
}

static void give(PGresult *result, struct db_outcome outcome)
{
    if (outcome.count)
        *outcome.count = (int)strtol(PQcmdTuples(result), NULL, 10);
    for (int i = 0; outcome.read && i < PQntuples(result); i++) {
        struct db_column row[DB_MAX_COLUMNS] = {0};
        for (int j = 0; j < MIN(PQnfields(result), DB_MAX_COLUMNS); j++)
            row[j] = column_of(result, i, j);
        outcome.read(row, outcome.out);
    }
}

/* Reads the results of one query, or the mark that ends a flush. */
static int receive(struct pgconn *connection, struct db_outcome outcome, int64_t patience_ms,
                   struct error *err)
{
    for (bool any = false;; any = true) {
        if (await(connection, patience_ms, err) < 0)
            return -1;
        PGresult *result = PQgetResult(connection->pq);
        if (!result)
            return any ? 0 : lost(connection, err);
        bool is_mark = PQresultStatus(result) == PGRES_PIPELINE_SYNC;
        int checked = check_result(connection, result, err);
        if (checked == 0)
            give(result, outcome);
        PQclear(result);
        if (checked < 0 || is_mark)
            return checked;
    }
}

static int exchange(struct pgconn *connection, int64_t patience_ms, struct error *err)
{
    size_t count = connection->queued;
    connection->queued = connection->queued_bytes = connection->answered = 0;
    if (!PQpipelineSync(connection->pq))
        return lost(connection, err);
    for (; connection->answered < count; connection->answered++)
        if (receive(connection, connection->queue[connection->answered], patience_ms, err) < 0)
            return -1;
    if (receive(connection, (struct db_outcome){0}, patience_ms, err) < 0)
        return -1;
    connection->heard_at_ms = clock_now_ms();
    return 0;
}

int pgconn_flush(struct pgconn *connection, struct error *err)
{
    return connection->queued ? exchange(connection, REPLY_PATIENCE_MS, err) : 0;
}

static int expect(struct pgconn *connection, int sent, struct db_outcome outcome, struct error *err)
{
    if (!sent)
        return lost(connection, err);
    connection->queue[connection->queued++] = outcome;
    return 0;
}

struct parameters {
    int count;
    size_t bytes;
    Oid types[MAX_VALUES];
    const char *data[MAX_VALUES];
    int sizes[MAX_VALUES], binary[MAX_VALUES];
    uint64_t integers[MAX_VALUES];
};

static int encode(const struct db_value *values, struct parameters *out, struct error *err)
{
    for (int i = 0; values && values[i].type; out->count = ++i) {
        const struct db_value *value = &values[i];
        bool is_integer = value->type == DB_INTEGER;
        size_t size = is_integer               ? sizeof(uint64_t)
                      : value->type == DB_TEXT ? strlen(value->data ?: "")
                                               : value->size;
        if (i == MAX_VALUES || size > INT_MAX)
            return error_set(err, ERROR_INTERNAL, PREFIX "a statement's values are too large");
        out->integers[i] = htobe64((uint64_t)value->integer);
        out->types[i] = is_integer ? OID_INT8 : OID_BYTEA;
        out->data[i] = is_integer ? (const char *)&out->integers[i] : value->data;
        out->sizes[i] = (int)size;
        out->binary[i] = 1;
        out->bytes += size;
    }
    return 0;
}

int pgconn_queue(struct pgconn *connection, size_t statement, const struct db_value *values,
                 struct db_outcome outcome, struct error *err)
{
    const struct db_statement *named =
        &BUF_ITEMS(connection->statements, struct db_statement)[statement];
    struct parameters given = {0};
    if (encode(values, &given, err) < 0 ||
        ((connection->queued >= QUEUE_MAX || connection->queued_bytes >= QUEUE_MAX_BYTES) &&
         pgconn_flush(connection, err) < 0))
        return -1;
    if (!connection->prepared[statement] &&
        expect(connection,
               PQsendPrepare(connection->pq, named->name, named->sql, given.count, given.types),
               (struct db_outcome){0}, err) < 0)
        return -1;
    connection->prepared[statement] = true;
    connection->queued_bytes += given.bytes;
    return expect(connection,
                  PQsendQueryPrepared(connection->pq, named->name, given.count, given.data,
                                      given.sizes, given.binary, 1),
                  outcome, err);
}

static int queue_command(struct pgconn *connection, const char *command, struct error *err)
{
    return expect(connection,
                  PQsendQueryParams(connection->pq, command, 0, NULL, NULL, NULL, NULL, 0),
                  (struct db_outcome){0}, err);
}

int pgconn_commit(struct pgconn *connection, struct error *err)
{
    size_t before = connection->queued;
    if (queue_command(connection, "COMMIT", err) == 0 && pgconn_flush(connection, err) == 0)
        return 0;
    /* Only a refusal of an earlier statement proves that the server skipped the commit. */
    if (!connection->refused || connection->answered >= before) {
        err->kind = ERROR_UNAVAILABLE;
        err->errnum = EINPROGRESS;
    }
    return -1;
}

int pgconn_roll_back(struct pgconn *connection, struct error *err)
{
    memset(connection->queue, 0, connection->queued * sizeof connection->queue[0]);
    return queue_command(connection, "ROLLBACK", err) < 0 ? -1 : pgconn_flush(connection, err);
}

int pgconn_script(struct pgconn *connection, const char *script, int64_t patience_ms,
                  struct error *err)
{
    if (!PQexitPipelineMode(connection->pq) || !PQsendQuery(connection->pq, script))
        return lost(connection, err);
    if (receive(connection, (struct db_outcome){0}, patience_ms, err) < 0)
        return -1;
    connection->heard_at_ms = clock_now_ms();
    return PQenterPipelineMode(connection->pq) ? 0 : lost(connection, err);
}

/* A server that stops says goodbye. One whose host went away says nothing until it is asked. */
bool pgconn_is_alive(struct pgconn *connection)
{
    struct pollfd socket = {PQsocket(connection->pq), POLLIN, 0};
    struct error ignored;
    if (clock_now_ms() - connection->heard_at_ms < TRUSTED_IDLE_MS && poll(&socket, 1, 0) == 0)
        return true;
    return exchange(connection, PING_PATIENCE_MS, &ignored) == 0;
}

int pgconn_check_url(const char *url, struct error *err)
{
    PQconninfoOption *options = PQconninfoParse(url, NULL);
    bool valid = options && strpbrk(url, ":=");
    /* A password with a bare @ or / spills into these, which libpq's messages quote. */
    for (const PQconninfoOption *option = options; valid && option->keyword; option++)
        if (!strcmp(option->keyword, "host") || !strcmp(option->keyword, "port") ||
            !strcmp(option->keyword, "dbname"))
            valid = !option->val || !strchr(option->val, '@');
    PQconninfoFree(options);
    return valid ? 0
                 : error_set(err, ERROR_INVALID,
                             "SANDBOX_DATABASE_URL must look like "
                             "postgresql://USER:PASSWORD@HOST/DATABASE, with any @, / or %% in the "
                             "password written as %%40, %%2F or %%25");
}

static PGconn *dial(const char *url)
{
    /* The URL comes last, and so overrides the others. libpq would look for a client's certificate
     * in root's home, and give up because the service may no longer look there. */
    const char *const pairs[][2] = {
        {"connect_timeout", "5"},
        {"tcp_user_timeout", "15000"},
        {"keepalives_idle", "30"},
        {"keepalives_interval", "5"},
        {"target_session_attrs", "read-write"},
        {"fallback_application_name", "berth"},
        {"sslcert", getenv("PGSSLCERT") ?: "/nonexistent"},
        {"dbname", url},
    };
    const char *names[ARRAY_SIZE(pairs) + 1] = {0};
    const char *values[ARRAY_SIZE(pairs) + 1] = {0};
    for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
        names[i] = pairs[i][0];
        values[i] = pairs[i][1];
    }
    return PQconnectdbParams(names, values, 1);
}

static void ignore_notice(void *unused, const char *message)
{
    (void)unused;
    (void)message;
}

static int set_up(struct pgconn *connection, struct error *err)
{
    if (PQstatus(connection->pq) != CONNECTION_OK || PQsetnonblocking(connection->pq, 1) < 0)
        return lost(connection, err);
    PQsetNoticeProcessor(connection->pq, ignore_notice, NULL);
    return pgconn_script(connection, db_sql("postgres/connect.sql"), REPLY_PATIENCE_MS, err);
}

int pgconn_open(const char *url, const struct buf *statements, struct pgconn **out,
                struct error *err)
{
    struct pgconn *connection =
        calloc(1, sizeof *connection + BUF_COUNT(statements, struct db_statement) * sizeof(bool));
    if (!connection)
        return error_no_memory(err);
    connection->statements = statements;
    connection->pq = dial(url);
    if (set_up(connection, err) < 0) {
        pgconn_close(connection);
        return -1;
    }
    *out = connection;
    return 0;
}

void pgconn_close(struct pgconn *connection)
{
    if (connection)
        PQfinish(connection->pq);
    free(connection);
}
