/* The main program that the example servers share. */
#ifndef EXAMPLES_SERVE_H
#define EXAMPLES_SERVE_H

#include "restart.h"

#include <gyre/gyre.h>

/* These exit with one line if they fail. 0 threads means one for each CPU. */
gyre_loop *make_loop(gyre_clock clock);
gyre_group *make_group(size_t threads);
gyre_group *make_group_with(size_t threads, const gyre_loop_options *options);

struct service {
    const char *address;
    gyre_conn_options conn;
    void (*on_draining)(gyre_conn *conn);
    gyre_ns drain_time;
    bool defer_accept;
    const char *cert, *key; /* for TLS, which goes on top of conn's filters */
    const char *key_password_file;
    gyre_ns handshake_timeout;
    struct restart_settings restart;
};

/* Entries for a list of flags. */
/* clang-format off */
#define TLS_FLAGS(service) \
    {"cert", "FILE", "speak TLS with this certificate and chain; SIGHUP reloads", \
     .text = &(service).cert}, \
    {"key", "FILE", "its private key, unless that is in the same file", .text = &(service).key}, \
    {"key-password-file", "FILE", "has the password of an encrypted key as its first line", \
     .text = &(service).key_password_file}, \
    {"handshake-timeout", "DURATION", "limit for a handshake (default 10s)", \
     .timeout = &(service).handshake_timeout}
/* clang-format on */

/* Listens, prints where, and serves until SIGINT or SIGTERM has drained the group; a second signal
 * cuts the drain short. Sockets from a supervisor or a restart take the place of the address. Frees
 * the group and returns main's exit status. */
int serve(gyre_group *group, const struct service *service);

#endif
