/* gyre-echo: sends back what it receives, at once or after a delay. */
#include "failures.h"
#include "flags.h"
#include "secure.h"
#include "serve.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

/* ---- At once. gyre stops reading while the client is not, so this has bounded memory. ---- */

static size_t echo(gyre_conn *conn, const void *bytes, size_t len) {
    if (gyre_conn_write(conn, bytes, len) < 0) {
        gyre_conn_abort(conn);
    }
    return len;
}

/* ---- After a delay. The replies that wait are ours to bound. ---- */

enum {
    MAX_WAITING = 1024 * 1024,
    REPLY_OVERHEAD = 128, /* so that a flood of single bytes is bounded too */
};

struct client {
    size_t waiting;
    bool draining;
};

struct reply {
    size_t len;
    char bytes[];
};

static void open_client(gyre_conn *conn) {
    gyre_conn_set_data(conn, calloc(1, sizeof(struct client)));
    if (!gyre_conn_data(conn)) {
        gyre_conn_abort(conn);
    }
}

static void close_client(gyre_conn *conn, gyre_close_reason reason, int error) {
    log_failure(conn, NULL, reason, error);
    free(gyre_conn_data(conn));
}

static void regulate(gyre_conn *conn) {
    const struct client *client = gyre_conn_data(conn);
    if (client->draining && client->waiting == 0) {
        gyre_conn_close(conn);
    } else if (client->draining || client->waiting > MAX_WAITING || gyre_conn_congested(conn)) {
        gyre_conn_pause(conn);
    } else {
        gyre_conn_resume(conn);
    }
}

static void send_reply(gyre_conn *conn, void *data) {
    struct client *client = gyre_conn_data(conn);
    const struct reply *reply = data;
    echo(conn, reply->bytes, reply->len);
    client->waiting -= reply->len + REPLY_OVERHEAD;
    gyre_conn_release(conn);
    regulate(conn);
}

/* Calls with the same delay run in the order they were made, and so do the replies. */
static size_t echo_later(gyre_conn *conn, const void *bytes, size_t len) {
    const gyre_ns *delay = gyre_conn_context(conn);
    struct client *client = gyre_conn_data(conn);
    struct reply *reply = malloc(sizeof *reply + len);
    if (!reply || gyre_conn_call_after(conn, *delay, send_reply, reply, free) < 0) {
        free(reply);
        gyre_conn_abort(conn);
        return len;
    }
    reply->len = len;
    memcpy(reply->bytes, bytes, len);
    client->waiting += len + REPLY_OVERHEAD;
    gyre_conn_hold(conn); /* neither the idle timeout nor a half-close ends it meanwhile */
    regulate(conn);
    return len;
}

static void finish_replies(gyre_conn *conn) {
    struct client *client = gyre_conn_data(conn);
    client->draining = true;
    regulate(conn);
}

/* ---- The server ---- */

static gyre_ns drain_time = GYRE_SEC(5);

/* The first signal drains, and a second cuts the drain short. */
static void shut_down(gyre_loop *loop, int number, void *group) {
    (void)loop;
    (void)number;
    static bool is_draining;
    if (is_draining) {
        gyre_group_stop(group);
    }
    is_draining = true;
    gyre_group_drain(group, drain_time);
}

static void serve(gyre_group *group, const char *address, const gyre_conn_options *conn,
                  void (*on_draining)(gyre_conn *conn)) {
    const gyre_listen_options options = {
        .on_error = log_accept_error,
        .on_draining = on_draining,
        .inherit = "*", /* sockets from a supervisor take the place of the address */
    };
    gyre_address bound;
    check_listen(gyre_group_listen(&bound, group, address, conn, &options), address);

    gyre_loop *first = gyre_group_loop(group, 0);
    check_serving(gyre_signal_start(NULL, first, SIGINT, shut_down, group));
    check_serving(gyre_signal_start(NULL, first, SIGTERM, shut_down, group));
    check_serving(secure_reload_on_sighup(first));
    check_serving(gyre_group_start(group));
    announce(first, &bound);
    log_notify_error(gyre_notify_ready());
    check_serving(gyre_group_join(group));
}

int main(int argc, char **argv) {
    gyre_conn_options conn = {.on_data = echo, .on_close = close_client};
    const char *address;
    struct tls_flags tls = {0};
    gyre_ns delay;
    size_t threads;
    const struct flag flags[] = {
        {"listen", "ADDRESS", "where to listen; port 0 picks one", "127.0.0.1:7000",
         .text = &address},
        {"idle", "DURATION", "close a client that is silent this long", "60s",
         .timeout = &conn.idle_timeout},
        {"delay", "DURATION", "wait this long before each reply", "0", .duration = &delay},
        {"threads", "N", "loops to run; 0 means one for each CPU", "1", .count = &threads},
        TLS_FLAGS(tls),
        {0},
    };
    parse_command_line(argc, argv,
                       &(struct command){"Sends back what it receives. Durations read like 250ms, "
                                         "1.5s, 2m or never.",
                                         .flags = flags});
    apply_tls_flags(&conn, &tls);
    if (delay > 0) {
        conn.on_open = open_client;
        conn.on_data = echo_later;
        conn.on_drain = regulate;
        conn.context = &delay;
        drain_time += delay < GYRE_SEC(60) ? delay : GYRE_SEC(60);
    }

    gyre_group *group = NULL;
    check_loop(gyre_group_new(&group, prepare_for_threads(threads), NULL));
    serve(group, address, &conn, delay > 0 ? finish_replies : gyre_conn_close);
    gyre_group_free(group);
    secure_free();
    return EXIT_SUCCESS;
}
