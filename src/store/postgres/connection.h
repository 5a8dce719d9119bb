/* One connection to PostgreSQL. Statements are pipelined, and every wait has a deadline.
 *
 * One thread uses it at a time. After a failure it is fit only to be closed, which rolls back. A
 * server that is away, overloaded or read-only is ERROR_UNAVAILABLE. */
#pragma once

#include "store/driver.h"

struct pgconn;

/* Its errors quote nothing of the URL, which holds the password. */
int pgconn_check_url(const char *url, struct error *err);

/* `statements`, of struct db_statement, is borrowed. */
int pgconn_open(const char *url, const struct buf *statements, struct pgconn **out,
                struct error *err);
void pgconn_close(struct pgconn *connection);

/* Whether one that has lain idle still reaches its server. */
bool pgconn_is_alive(struct pgconn *connection);

/* The statement is prepared at its first use. A long queue is flushed on the way. */
int pgconn_queue(struct pgconn *connection, size_t statement, const struct db_value *values,
                 struct db_outcome outcome, struct error *err);
/* Sends the queue, and gives each outcome. */
int pgconn_flush(struct pgconn *connection, struct error *err);
/* These two flush. A commit whose answer is lost fails with records_in_doubt. */
int pgconn_commit(struct pgconn *connection, struct error *err);
int pgconn_roll_back(struct pgconn *connection, struct error *err);

/* Several statements with no values. Nothing may be queued. */
int pgconn_script(struct pgconn *connection, const char *script, int64_t patience_ms,
                  struct error *err);
