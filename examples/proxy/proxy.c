/* gyre-proxy: joins each client to its own connection to another server.
 *
 * The relay does the work. */
#include "failures.h"
#include "flags.h"
#include "secure.h"
#include "serve.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

struct target {
    const char *address;
    gyre_conn_options options;
};

/* Not in on_open: a client that fails its handshake should cost the upstream nothing. */
static void join(gyre_conn *client) {
    const struct target *target = gyre_conn_context(client);
    gyre_conn *upstream = NULL;
    int error = gyre_connect(&upstream, gyre_conn_loop(client), target->address, &target->options);
    if (error < 0) {
        complain("cannot connect to '%s': %s", target->address, address_error(error));
        gyre_conn_abort(client);
    } else if (gyre_conn_relay(client, upstream) < 0) {
        gyre_conn_abort(client);
        gyre_conn_abort(upstream);
    }
}

static void close_client(gyre_conn *client, gyre_close_reason reason, int error) {
    log_failure(client, NULL, reason, error);
}

static void close_upstream(gyre_conn *upstream, gyre_close_reason reason, int error) {
    const struct target *target = gyre_conn_context(upstream);
    bool never_connected = gyre_conn_fd(upstream) < 0;
    if (never_connected && error < 0 && reason != GYRE_CLOSE_LOOP_FREED) {
        complain("cannot connect to '%s': %s", target->address, address_error(error));
    }
    log_failure(upstream, target->address, reason, error);
}

/* This loop never runs, so nothing is connected to. */
static void check_address(const char *address) {
    gyre_loop *loop = NULL;
    check_loop(gyre_loop_new(&loop, NULL));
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

static void secure_target(struct target *target, const char *ca, const char *name,
                          gyre_ns handshake_timeout) {
    target->options.filters[0] = secure_client(ca, name);
    target->options.handshake_timeout = handshake_timeout;
    gyre_address address;
    if (!name && gyre_address_parse(&address, target->address) == 0 &&
        address.storage.ss_family == AF_UNIX) {
        die("--to-ca needs a host in --to, or --to-name, to verify the certificate against");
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
    gyre_group_drain(group, GYRE_SEC(3));
}

/* A tunnel has no point at which it is safe to close, so there is no on_draining: a drain waits. */
static void serve(gyre_group *group, const char *address, const gyre_conn_options *conn) {
    const gyre_listen_options options = {
        .on_error = log_accept_error,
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
    struct target target = {.options = {.on_close = close_upstream, .context = &target}};

    gyre_conn_options conn = {.on_ready = join, .on_close = close_client, .context = &target};
    const char *address;
    struct tls_flags tls = {0};
    const char *ca = NULL, *name = NULL;
    size_t threads, rate = 0;
    const struct flag flags[] = {
        {"listen", "ADDRESS", "where to listen; port 0 picks one", "127.0.0.1:7001",
         .text = &address},
        {"to", "ADDRESS", "where to connect for each client", .text = &target.address},
        {"to-ca", "FILE", "speak TLS there, and verify it by this CA and the name in --to",
         .text = &ca},
        {"to-name", "NAME", "ask for this name and verify it, in place of the one in --to",
         .text = &name},
        {"idle", "DURATION", "close a pair that is silent or stalled this long", "5m",
         .timeout = &conn.idle_timeout},
        {"connect-timeout", "DURATION", "give up connecting after this long", "10s",
         .timeout = &target.options.connect_timeout},
        {"rate", "BYTES", "limit all downloads together to so many bytes a second", .count = &rate},
        {"threads", "N", "loops to run; 0 means one for each CPU", "1", .count = &threads},
        TLS_FLAGS(tls),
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
    if (ca) {
        secure_target(&target, ca, name, tls.handshake_timeout);
    } else if (name) {
        die("--to-name needs --to-ca");
    }
    apply_tls_flags(&conn, &tls);
    /* Every byte passes the client's side, so its idle timeout serves the pair. A peer that stops
     * reading gets as long as one that stops sending. */
    conn.write_timeout = target.options.write_timeout = conn.idle_timeout;
    if (rate != 0) {
        check_serving(gyre_bucket_new(&conn.write_bandwidth.shared, rate, 0));
    }

    gyre_group *group = NULL;
    check_loop(gyre_group_new(&group, prepare_for_threads(threads), NULL));
    serve(group, address, &conn);
    gyre_group_free(group);
    gyre_bucket_release(conn.write_bandwidth.shared);
    secure_free();
    return EXIT_SUCCESS;
}
