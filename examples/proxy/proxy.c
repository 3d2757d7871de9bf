/* gyre-proxy: joins each client to its own connection to another server.
 *
 * The two sides behave alike. Each has the other as its data, until one of them closes. */
#include "flags.h"
#include "serve.h"

#include <errno.h>

struct target {
    const char *address;
    gyre_conn_options options;
};

static size_t forward(gyre_conn *conn, const void *bytes, size_t len) {
    gyre_conn *other = gyre_conn_data(conn);
    if (gyre_conn_write(other, bytes, len) < 0) {
        gyre_conn_abort(other);
    } else if (gyre_conn_congested(other)) {
        gyre_conn_pause(conn);
    }
    return len;
}

static void resume_other(gyre_conn *conn) {
    gyre_conn_resume(gyre_conn_data(conn));
}

static void forward_eof(gyre_conn *conn) {
    gyre_conn_shutdown(gyre_conn_data(conn));
}

/* A client is not idle while what it sent is still on its way. */
static bool keep_while_forwarding(gyre_conn *conn, gyre_timeout which) {
    const gyre_conn *other = gyre_conn_data(conn);
    return which == GYRE_TIMEOUT_IDLE && gyre_conn_output_size(other) > 0;
}

/* After either ending, the other side gets none of the callbacks that would use this one. */
static void close_other(gyre_conn *conn, gyre_close_reason reason, int error) {
    (void)error;
    gyre_conn *other = gyre_conn_data(conn);
    if (!other) {
        return;
    }
    gyre_conn_set_data(other, NULL);
    if (reason == GYRE_CLOSE_DONE || reason == GYRE_CLOSE_IDLE_TIMEOUT) {
        gyre_conn_close(other);
    } else {
        gyre_conn_abort(other); /* an EOF would pass a broken stream off as whole */
    }
}

static void open_client(gyre_conn *client) {
    const struct target *target = gyre_conn_context(client);
    gyre_conn *upstream;
    int error = gyre_connect(&upstream, gyre_conn_loop(client), target->address, &target->options);
    if (error < 0) {
        complain("cannot connect to '%s': %s", target->address, address_error(error));
        gyre_conn_abort(client);
        return;
    }
    gyre_conn_set_data(client, upstream);
    gyre_conn_set_data(upstream, client);
}

static void close_upstream(gyre_conn *upstream, gyre_close_reason reason, int error) {
    const struct target *target = gyre_conn_context(upstream);
    bool never_connected = gyre_conn_fd(upstream) < 0;
    if (never_connected && error < 0 && reason != GYRE_CLOSE_LOOP_FREED) {
        complain("cannot connect to '%s': %s", target->address, address_error(error));
    }
    close_other(upstream, reason, error);
}

/* This loop never runs, so nothing is connected to. */
static void check_address(const char *address) {
    gyre_loop *loop = make_loop(GYRE_CLOCK_MONOTONIC);
    int error = gyre_connect(NULL, loop, address, &(gyre_conn_options){0});
    gyre_loop_free(loop);
    if (error == -EINVAL) {
        die("--to '%s': expected an address such as host:80 or unix:/path, and not port 0",
            address);
    }
    if (error < 0) {
        die("--to '%s': %s", address, address_error(error));
    }
}

int main(int argc, char **argv) {
    const gyre_conn_options side = {
        .on_data = forward, .on_drain = resume_other, .on_eof = forward_eof};
    struct target target = {.options = side};
    target.options.on_close = close_upstream;
    target.options.idle_timeout = GYRE_NEVER; /* every byte passes the client's side too */
    target.options.context = &target;

    /* A tunnel has no point at which it is safe to close, so a drain only waits. */
    struct service service = {.conn = side, .drain_time = GYRE_SEC(3)};
    service.conn.on_open = open_client;
    service.conn.on_timeout = keep_while_forwarding;
    service.conn.on_close = close_other;
    service.conn.context = &target;

    size_t threads;
    const struct flag flags[] = {
        {"listen", "ADDRESS", "where to listen; port 0 picks one", "127.0.0.1:7001",
         .text = &service.address},
        {"to", "ADDRESS", "where to connect for each client", .text = &target.address},
        {"idle", "DURATION", "close a pair that is silent this long", "5m",
         .timeout = &service.conn.idle_timeout},
        {"connect-timeout", "DURATION", "give up connecting after this long", "10s",
         .timeout = &target.options.connect_timeout},
        {"threads", "N", "loops to run; 0 means one for each CPU", "1", .count = &threads},
        {0},
    };
    parse_command_line(argc, argv,
                       &(struct command){"Forwards TCP and Unix streams. Durations read like "
                                         "250ms, 1.5s, 2m or never.",
                                         .flags = flags});
    if (!target.address) {
        die("--to ADDRESS is required; see --help");
    }
    check_address(target.address);
    return serve(make_group(threads), &service);
}
