/* A PostgreSQL query on the loop, with a deadline. Prints the rows, with tabs between the columns.
 * Usage: postgres CONNINFO SECONDS SQL [PARAMETER]...
 *
 *   postgres 'dbname=shop' 5 'SELECT name, price FROM items WHERE price < $1' 10
 *
 * libpq blocks while it looks up a host name, so give it `hostaddr` or a Unix socket. */
#include <gyre/gyre.h>
#include <libpq-fe.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct query {
    gyre_loop *loop;
    PGconn *db;
    gyre_watch *watch;
    gyre_timer deadline;
    const char *sql;
    const char *const *parameters;
    int parameter_count;
    bool failed;
};

/* With the watcher and the timer gone, the loop ends. */
static void end(struct query *query) {
    gyre_watch_stop(query->watch);
    query->watch = NULL;
    gyre_timer_stop(query->loop, &query->deadline);
}

static void fail(struct query *query, const char *why) {
    (void)fprintf(stderr, "%s%s", why, strchr(why, '\n') ? "" : "\n"); /* libpq's have one */
    query->failed = true;
    end(query);
}

/* Starts a new watcher each time, since libpq changes sockets as it tries hosts. A new socket can
 * have the old one's number. */
static void await(struct query *query, unsigned events, gyre_watch_fn *next) {
    gyre_watch_stop(query->watch);
    query->watch = NULL;
    int error =
        gyre_watch_start(&query->watch, query->loop, PQsocket(query->db), events, next, query);
    if (error < 0) {
        fail(query, gyre_strerror(error));
    }
}

static void take_result(struct query *query, const PGresult *result) {
    ExecStatusType status = PQresultStatus(result);
    if (status != PGRES_TUPLES_OK && status != PGRES_COMMAND_OK) {
        const char *message = PQresultErrorMessage(result);
        fail(query, *message ? message : "COPY and empty queries are not supported");
        return;
    }
    for (int row = 0; row < PQntuples(result); row++) {
        for (int column = 0; column < PQnfields(result); column++) {
            printf("%s%s", column > 0 ? "\t" : "", PQgetvalue(result, row, column));
        }
        printf("\n");
    }
}

/* Reads even while it still has to write: the server may not read until it has been heard. */
static void exchange(gyre_watch *watch, int fd, unsigned events, void *data) {
    (void)fd;
    (void)events;
    struct query *query = data;
    int unsent = PQconsumeInput(query->db) ? PQflush(query->db) : -1;
    if (unsent < 0) {
        fail(query, PQerrorMessage(query->db));
        return;
    }
    gyre_watch_change(watch, GYRE_WATCH_READ | (unsent ? GYRE_WATCH_WRITE : 0U));
    while (!query->failed && !PQisBusy(query->db)) {
        PGresult *result = PQgetResult(query->db);
        if (!result) {
            end(query);
            return;
        }
        take_result(query, result);
        PQclear(result);
    }
}

static bool send_query(struct query *query) {
    return PQsetnonblocking(query->db, 1) == 0 &&
           PQsendQueryParams(query->db, query->sql, query->parameter_count, NULL, query->parameters,
                             NULL, NULL, 0);
}

static void keep_connecting(gyre_watch *watch, int fd, unsigned events, void *data) {
    (void)watch;
    (void)fd;
    (void)events;
    struct query *query = data;
    PostgresPollingStatusType status = PQconnectPoll(query->db);
    if (status == PGRES_POLLING_READING) {
        await(query, GYRE_WATCH_READ, keep_connecting);
    } else if (status == PGRES_POLLING_WRITING) {
        await(query, GYRE_WATCH_WRITE, keep_connecting);
    } else if (status == PGRES_POLLING_OK && send_query(query)) {
        await(query, GYRE_WATCH_READ | GYRE_WATCH_WRITE, exchange);
    } else {
        fail(query, PQerrorMessage(query->db));
    }
}

/* The server may carry on with the query; its statement_timeout would stop that too. */
static void on_deadline(gyre_loop *loop, gyre_timer *timer) {
    (void)loop;
    fail(timer->data, "timed out");
}

int main(int argc, char **argv) {
    char *rest = "";
    double seconds = argc < 4 ? 0 : strtod(argv[2], &rest);
    if (!(seconds > 0 && seconds <= 86400) || *rest) {
        (void)fputs("usage: postgres CONNINFO SECONDS SQL [PARAMETER]...\n", stderr);
        return EXIT_FAILURE;
    }
    struct query query = {
        .sql = argv[3],
        .parameters = (const char *const *)argv + 4,
        .parameter_count = argc - 4,
    };
    int error = gyre_loop_new(&query.loop, NULL);
    if (error < 0) {
        (void)fprintf(stderr, "cannot make a loop: %s\n", gyre_strerror(error));
        return EXIT_FAILURE;
    }
    gyre_timer_init(&query.deadline, on_deadline, &query);
    gyre_timer_start(query.loop, &query.deadline, GYRE_SEC(seconds));

    query.db = PQconnectStart(argv[1]);
    if (PQstatus(query.db) == CONNECTION_BAD) {
        fail(&query, PQerrorMessage(query.db));
    } else {
        await(&query, GYRE_WATCH_WRITE, keep_connecting);
    }
    error = gyre_loop_run(query.loop);
    if (error < 0) {
        fail(&query, gyre_strerror(error));
    }
    PQfinish(query.db);
    gyre_loop_free(query.loop);
    return query.failed || fflush(stdout) != 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
