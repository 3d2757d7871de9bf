#include "serve.h"
#include "failures.h"
#include "flags.h"
#include "secure.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum {
    MAX_THREADS = 1024
};

struct shutdown {
    gyre_group *group;
    gyre_ns drain_time;
    bool begun;
};

static void die_unless_made(int error) {
    if (error == -EINVAL) {
        die("cannot make a loop: GYRE_BACKEND must be io_uring or epoll");
    }
    if (error < 0) {
        die("cannot make a loop: %s", gyre_strerror(error));
    }
}

gyre_loop *make_loop(gyre_clock clock) {
    gyre_loop *loop;
    die_unless_made(gyre_loop_new(&loop, &(gyre_loop_options){.clock = clock}));
    return loop;
}

gyre_group *make_group_with(size_t threads, const gyre_loop_options *options) {
    if (threads > MAX_THREADS) {
        die("--threads %zu: at most %d", threads, MAX_THREADS);
    }
    struct rlimit files; /* the usual soft limit allows only a thousand connections */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &files);
    }
    gyre_group *group;
    die_unless_made(gyre_group_new(&group, threads, options));
    return group;
}

gyre_group *make_group(size_t threads) {
    return make_group_with(threads, NULL);
}

static void on_signal(gyre_loop *loop, int number, void *data) {
    (void)loop;
    (void)number;
    struct shutdown *shutdown = data;
    if (shutdown->begun) {
        gyre_group_stop(shutdown->group);
    }
    shutdown->begun = true;
    restart_call_off();
    gyre_group_drain(shutdown->group, shutdown->drain_time);
}

static void on_accept_error(gyre_listener *listener, void *context, int error) {
    (void)listener;
    (void)context;
    complain("cannot accept for now: %s", strerror(-error));
}

static void (*service_on_close)(gyre_conn *conn, gyre_close_reason reason, int error);

static void log_and_close(gyre_conn *conn, gyre_close_reason reason, int error) {
    log_failure(conn, NULL, reason, error);
    if (service_on_close) {
        service_on_close(conn, reason, error);
    }
}

/* The service's options, with TLS if it was asked for, and a log of what its filters refuse. */
static gyre_conn_options conn_options(const struct service *service) {
    gyre_conn_options conn = service->conn;
    if (service->cert || service->key || service->key_password_file) {
        conn.filters[GYRE_MAX_FILTERS - 1] =
            secure_server(service->cert, service->key, service->key_password_file);
    }
    if (service->handshake_timeout != 0) {
        if (!conn.filters[0]) {
            secure_require("--handshake-timeout");
        }
        conn.handshake_timeout = service->handshake_timeout;
    }
    service_on_close = conn.on_close;
    conn.on_close = log_and_close;
    return conn;
}

static int start(struct shutdown *shutdown, const struct restart_settings *restart) {
    gyre_loop *loop = gyre_group_loop(shutdown->group, 0);
    int error = gyre_signal_start(NULL, loop, SIGINT, on_signal, shutdown);
    if (error == 0) {
        error = gyre_signal_start(NULL, loop, SIGTERM, on_signal, shutdown);
    }
    if (error == 0) {
        error = secure_reload_on_sighup(loop);
    }
    if (error == 0) {
        error = restart_on_sigusr2(shutdown->group, restart, shutdown->drain_time);
    }
    return error < 0 ? error : gyre_group_start(shutdown->group);
}

static void announce(const gyre_loop *loop, const gyre_address *bound) {
    char text[GYRE_ADDRESS_TEXT_SIZE];
    printf("listening on %s (%s)\n", gyre_address_format(text, bound),
           gyre_backend_name(gyre_loop_backend(loop)));
    (void)fflush(stdout);
    if (gyre_loop_fallback_error(loop) < 0) {
        complain("io_uring is unavailable: %s", strerror(-gyre_loop_fallback_error(loop)));
    }
}

static const char *listen_error(int error, const char *address) {
    gyre_address parsed;
    if (error == -EINVAL && gyre_address_parse(&parsed, address) == 0) {
        return "several threads need a TCP address";
    }
    return error == -EBADMSG ? "LISTEN_FDS is not a count" : address_error(error);
}

int serve(gyre_group *group, const struct service *service) {
    (void)signal(SIGPIPE, SIG_IGN); /* from stdout, if its reader has gone; gyre raises none */
    gyre_listen_options options = {
        .on_error = on_accept_error,
        .on_draining = service->on_draining,
        .inherit = "*",
        .defer_accept = service->defer_accept,
    };
    gyre_conn_options conn = conn_options(service);
    gyre_address bound;
    int error = gyre_group_listen(&bound, group, service->address, &conn, &options);
    if (error < 0) {
        complain("cannot listen on '%s': %s", service->address,
                 listen_error(error, service->address));
        gyre_group_free(group);
        secure_free();
        return EXIT_FAILURE;
    }
    struct shutdown shutdown = {.group = group, .drain_time = service->drain_time};
    error = start(&shutdown, &service->restart);
    if (error == 0) {
        announce(gyre_group_loop(group, 0), &bound);
        restart_report_serving();
        error = gyre_group_join(group);
    }
    if (error < 0) {
        complain("cannot serve: %s", gyre_strerror(error));
    }
    gyre_group_free(group);
    secure_free();
    return error < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
