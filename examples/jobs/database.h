/* A connection to PostgreSQL that never blocks the loop, and connects again whenever it fails.
 *
 * Work goes in batches, one at a time. A batch is one transaction and one round trip: queue its
 * statements, and then commit. No callback runs inside a call. */
#ifndef JOBS_DATABASE_H
#define JOBS_DATABASE_H

#include <gyre/gyre.h>
#include <libpq-fe.h>

/* Gets one result for each statement, once the batch has committed. They are freed afterwards. */
typedef void database_results_fn(void *data, PGresult *const *results);

struct database {
    gyre_loop *loop;
    const char *conninfo;
    void (*on_connected)(void *data);
    void (*on_notification)(void *data, const char *payload);

    /* Connecting failed, the connection broke, or a statement was refused. A batch that was under
     * way gets no results, and may or may not have committed. */
    void (*on_failure)(void *data, const char *why);
    void *data; /* for all callbacks */

    /* The rest is private, and starts as zeroes. */
    PGconn *conn;
    PGconn *new_conn; /* the worker thread's, while `connecting` */
    bool connecting;
    gyre_watch *watch;
    gyre_timer silence, reconnect;
    gyre_ns reconnect_delay;
    bool queueing_failed;
    database_results_fn *on_results; /* NULL unless a batch is under way */
    PGresult **results;
    size_t result_count, result_capacity;
};

/* Starts to connect. Call it with the public fields set. */
void database_open(struct database *db);

/* Returns false if a worker thread is still connecting, which gyre_loop_free would wait for. */
bool database_close(struct database *db);

/* Whether it is connected, with no batch under way. Only then may statements be queued. */
bool database_is_idle(const struct database *db);

/* Each queues one statement. `values` are the parameters $1, $2 and so on, and end with NULL. */
void database_queue_sql(struct database *db, const char *sql);
void database_queue_prepare(struct database *db, const char *name, const char *sql);
void database_queue_prepared(struct database *db, const char *name, const char *const *values);

/* Sends what is queued. Either `on_results` or on_failure follows. */
void database_commit(struct database *db, database_results_fn *on_results);

/* Says that the connection does its job, so that the delay between reconnections starts afresh. */
void database_reset_backoff(struct database *db);

#endif
