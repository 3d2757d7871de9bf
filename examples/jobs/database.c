#include "database.h"
#include "flags.h"
#include "log.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_RECONNECT_DELAY GYRE_MS(50)
#define LONGEST_RECONNECT_DELAY GYRE_SEC(2)
#define LONGEST_SILENCE GYRE_SEC(20) /* during a batch */

enum {
    MESSAGE_SIZE = 512
};

/* libpq's messages have several lines, which are indented. */
static const char *as_one_line(char line[MESSAGE_SIZE], const char *message) {
    size_t length = 0;
    for (; *message && length < MESSAGE_SIZE - 1; message++) {
        if (!isspace((unsigned char)*message)) {
            line[length++] = *message;
        } else if (message[1] && !isspace((unsigned char)message[1])) {
            line[length++] = ' ';
        }
    }
    line[length] = '\0';
    return line;
}

static void clear_results(struct database *db) {
    while (db->result_count > 0) {
        PQclear(db->results[--db->result_count]);
    }
}

static void disconnect(struct database *db) {
    gyre_timer_stop(db->loop, &db->silence);
    gyre_watch_stop(db->watch);
    PQfinish(db->conn);
    clear_results(db);
    db->watch = NULL;
    db->conn = NULL;
    db->on_results = NULL;
    db->queueing_failed = false;
}

/* Every failure costs the connection, so there is one way to recover. */
static void fail(struct database *db, const char *message) {
    char why[MESSAGE_SIZE];
    as_one_line(why, message);
    disconnect(db);
    gyre_timer_start(db->loop, &db->reconnect, db->reconnect_delay);
    db->reconnect_delay *= 2;
    if (db->reconnect_delay > LONGEST_RECONNECT_DELAY) {
        db->reconnect_delay = LONGEST_RECONNECT_DELAY;
    }
    db->on_failure(db->data, why);
}

/* ---- Reading ---- */

static void keep_result(struct database *db, PGresult *result) {
    if (db->result_count == db->result_capacity) {
        db->result_capacity = 2 * db->result_capacity + 16;
        db->results = reallocarray(db->results, db->result_capacity, sizeof(PGresult *));
        if (!db->results) {
            die("out of memory");
        }
    }
    db->results[db->result_count++] = result;
}

static void end_batch(struct database *db) {
    database_results_fn *on_results = db->on_results;
    db->on_results = NULL;
    gyre_timer_stop(db->loop, &db->silence);
    on_results(db->data, db->results);
    clear_results(db);
}

static void read_results(struct database *db) {
    while (db->on_results && !PQisBusy(db->conn)) {
        PGresult *result = PQgetResult(db->conn);
        if (!result) { /* as after each statement */
            if (PQstatus(db->conn) != CONNECTION_OK) {
                fail(db, PQerrorMessage(db->conn));
            }
            continue;
        }
        ExecStatusType status = PQresultStatus(result);
        if (status == PGRES_TUPLES_OK || status == PGRES_COMMAND_OK) {
            keep_result(db, result);
            continue;
        }
        if (status == PGRES_PIPELINE_SYNC) {
            end_batch(db);
        } else {
            const char *from_server = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
            fail(db, from_server ? from_server : PQresultErrorMessage(result));
        }
        PQclear(result);
    }
}

/* Goes on reading while it still has to write: the server may not read until it has been heard. */
static bool flush(struct database *db) {
    int unsent = PQflush(db->conn);
    gyre_watch_change(db->watch, GYRE_WATCH_READ | (unsent > 0 ? GYRE_WATCH_WRITE : 0U));
    return unsent >= 0;
}

static void on_ready(gyre_watch *watch, int fd, unsigned events, void *data) {
    (void)watch;
    (void)fd;
    (void)events;
    struct database *db = data;
    if (db->queueing_failed || !PQconsumeInput(db->conn) || !flush(db)) {
        fail(db, PQerrorMessage(db->conn));
        return;
    }
    if (db->on_results) {
        gyre_timer_start(db->loop, &db->silence, LONGEST_SILENCE);
    }
    read_results(db);
    for (PGnotify *notification; db->conn && (notification = PQnotifies(db->conn));) {
        db->on_notification(db->data, notification->extra);
        PQfreemem(notification);
    }
}

static void on_silence(gyre_loop *loop, gyre_timer *timer) {
    (void)loop;
    struct database *db = timer->data;
    fail(db, db->queueing_failed ? PQerrorMessage(db->conn) : "the server does not answer");
}

static void on_notice(void *data, const char *message) {
    (void)data;
    char line[MESSAGE_SIZE];
    log_line("database: %s", as_one_line(line, message));
}

/* ---- Connecting ---- */

/* Runs on a worker thread. PQconnectPoll would need none, but it blocks while it looks up a name,
 * and never goes on to the next host while one is silent. */
static void connect_and_wait(void *data) {
    struct database *db = data;
    /* The user's conninfo comes last, so it overrides the rest. */
    const char *const names[] = {"fallback_application_name", "connect_timeout",
                                 "target_session_attrs", "dbname", NULL};
    const char *const values[] = {"gyre-jobs", "10", "read-write", db->conninfo, NULL};
    db->new_conn = PQconnectdbParams(names, values, 1);
}

static void on_connect_done(gyre_loop *loop, void *data, int error) {
    struct database *db = data;
    db->connecting = false;
    if (error < 0) {
        return; /* the loop is being freed */
    }
    db->conn = db->new_conn;
    if (PQstatus(db->conn) != CONNECTION_OK || PQsetnonblocking(db->conn, 1) != 0 ||
        !PQenterPipelineMode(db->conn)) {
        fail(db, PQerrorMessage(db->conn));
        return;
    }
    error = gyre_watch_start(&db->watch, loop, PQsocket(db->conn), GYRE_WATCH_READ, on_ready, db);
    if (error < 0) {
        fail(db, gyre_strerror(error));
        return;
    }
    PQsetNoticeProcessor(db->conn, on_notice, NULL);
    db->on_connected(db->data);
}

static void start_connecting(gyre_loop *loop, gyre_timer *timer) {
    struct database *db = timer->data;
    int error = gyre_job_start(NULL, loop, connect_and_wait, on_connect_done, db);
    db->connecting = error == 0;
    if (error < 0) {
        fail(db, gyre_strerror(error));
    }
}

void database_open(struct database *db) {
    database_reset_backoff(db);
    gyre_timer_init(&db->silence, on_silence, db);
    gyre_timer_init(&db->reconnect, start_connecting, db);
    gyre_timer_start(db->loop, &db->reconnect, 0);
}

bool database_close(struct database *db) {
    disconnect(db);
    gyre_timer_stop(db->loop, &db->reconnect);
    free(db->results);
    return !db->connecting;
}

void database_reset_backoff(struct database *db) {
    db->reconnect_delay = FIRST_RECONNECT_DELAY;
}

/* ---- Writing ---- */

bool database_is_idle(const struct database *db) {
    return db->conn && !db->on_results;
}

void database_queue_sql(struct database *db, const char *sql) {
    db->queueing_failed |= !PQsendQueryParams(db->conn, sql, 0, NULL, NULL, NULL, NULL, 0);
}

void database_queue_prepare(struct database *db, const char *name, const char *sql) {
    db->queueing_failed |= !PQsendPrepare(db->conn, name, sql, 0, NULL);
}

void database_queue_prepared(struct database *db, const char *name, const char *const *values) {
    int count = 0;
    while (values[count]) {
        count++;
    }
    db->queueing_failed |= !PQsendQueryPrepared(db->conn, name, count, values, NULL, NULL, 0);
}

void database_commit(struct database *db, database_results_fn *on_results) {
    db->on_results = on_results;
    db->queueing_failed = db->queueing_failed || !PQpipelineSync(db->conn) || !flush(db);
    gyre_timer_start(db->loop, &db->silence, db->queueing_failed ? 0 : LONGEST_SILENCE);
}
