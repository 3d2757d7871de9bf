/* gyre-http: a keep-alive, pipelining HTTP/1.1 server. session.c is the place to start reading. */
#include "failures.h"
#include "files.h"
#include "flags.h"
#include "reply.h"
#include "secure.h"
#include "serve.h"
#include "session.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

static const char summary[] = "Serves HTTP/1.1. Durations read like 250ms, 1.5s, 2m or never.\n"
                              "SIGUSR2 restarts the program without losing a client.\n\n"
                              "  GET /            hello\n"
                              "  GET /delay/MS    a reply after MS milliseconds\n"
                              "  GET /bytes/N     N bytes, streamed\n"
                              "  GET /files/PATH  a file from --root\n"
                              "  GET /peer        the client's address\n"
                              "  GET /metrics     every loop's statistics, for Prometheus";

/* ---- Restarting and stopping ---- */

static gyre_ns drain_time;

static void report_restart(gyre_loop *loop, const gyre_exit *failure, void *context) {
    (void)loop;
    (void)context;
    if (!failure || failure->error == -ECANCELED) {
        return;
    }
    if (failure->error == -ETIMEDOUT) {
        complain("cannot restart: the new process was not serving in time");
    } else if (failure->signal != 0) {
        complain("cannot restart: the new process was killed by signal %d", failure->signal);
    } else {
        complain("cannot restart: the new process exited with status %d", failure->code);
    }
}

static gyre_restart_options restart_options = {.on_done = report_restart};

static void restart(gyre_loop *loop, int number, void *data) {
    (void)number;
    (void)data;
    int error = gyre_restart(loop, &restart_options);
    if (error < 0 && error != -EALREADY && error != -EBADF) { /* not restarting or draining */
        complain("cannot restart: %s: %s", restart_options.arguments[0], gyre_strerror(error));
    }
}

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

/* ---- The server ---- */

static void (*close_session)(gyre_conn *conn, gyre_close_reason reason, int error);

static void log_and_close(gyre_conn *conn, gyre_close_reason reason, int error) {
    log_failure(conn, NULL, reason, error);
    close_session(conn, reason, error);
}

static void serve(gyre_group *group, const char *address, const gyre_conn_options *conn,
                  bool defer_accept) {
    const gyre_listen_options options = {
        .on_error = log_accept_error,
        .on_draining = session_drain,
        .inherit = "*", /* takes the sockets of a supervisor, or of the process before a restart */
        .defer_accept = defer_accept,
    };
    gyre_address bound;
    check_listen(gyre_group_listen(&bound, group, address, conn, &options), address);

    gyre_loop *first = gyre_group_loop(group, 0);
    check_serving(gyre_signal_start(NULL, first, SIGINT, shut_down, group));
    check_serving(gyre_signal_start(NULL, first, SIGTERM, shut_down, group));
    check_serving(gyre_signal_start(NULL, first, SIGUSR2, restart, NULL));
    check_serving(secure_reload_on_sighup(first));
    check_serving(gyre_group_start(group));
    announce(first, &bound);
    log_notify_error(gyre_notify_ready());
    check_serving(gyre_group_join(group));
    if (gyre_group_timed_out(group)) {
        complain("--drain ran out, and the remaining clients were cut off");
    }
}

int main(int argc, char **argv) {
    const char *address;
    struct tls_flags tls = {0};
    struct session_settings settings = {0};
    size_t threads;
    bool accept_proxy = false;
    bool defer_accept = false;
    const struct flag flags[] = {
        {"listen", "ADDRESS", "where to listen; port 0 picks one", "127.0.0.1:8080",
         .text = &address},
        {"idle", "DURATION", "close a client that stalls this long", "60s",
         .timeout = &settings.idle_timeout},
        {"header-timeout", "DURATION", "limit from a request's first byte to its last header",
         "10s", .timeout = &settings.header_timeout},
        {"drain", "DURATION", "time to finish replies after SIGINT or SIGTERM", "30s",
         .duration = &drain_time},
        {"grace", "DURATION", "in a drain, wait this long for a client's next request", "250ms",
         .duration = &settings.grace},
        {"restart-timeout", "DURATION", "time for the new process to be serving after SIGUSR2",
         "10s", .timeout = &restart_options.ready_timeout},
        {"threads", "N", "loops to run; 0 means one for each CPU", "1", .count = &threads},
        {"root", "DIR", "serve the files below this folder as /files/PATH", .text = &settings.root},
        {"accept-proxy", NULL, "require a PROXY protocol header from every client",
         .on = &accept_proxy},
        {"defer-accept", NULL,
         "leave a new client to the kernel until it speaks, for up to a second",
         .on = &defer_accept},
        TLS_FLAGS(tls),
        {0},
    };
    parse_command_line(argc, argv, &(struct command){summary, .flags = flags});
    if (settings.root) {
        files_check_root(settings.root);
    }
    gyre_conn_options conn = session_options(&settings);
    close_session = conn.on_close;
    conn.on_close = log_and_close;
    conn.filters[0] = accept_proxy ? gyre_proxy_filter() : NULL;
    apply_tls_flags(&conn, &tls);
    restart_options.arguments = argv;
    restart_options.drain_timeout = drain_time > 0 ? drain_time : 1; /* 0 would be the default */
    reply_init();

    gyre_group *group = NULL;
    check_loop(gyre_group_new(&group, prepare_for_threads(threads), NULL));
    settings.group = group;
    serve(group, address, &conn, defer_accept);
    gyre_group_free(group);
    secure_free();
    return EXIT_SUCCESS;
}
