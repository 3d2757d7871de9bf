/* The flags and messages that the example servers share. Each has the gyre calls in its own file.
 */
#ifndef EXAMPLES_SERVE_H
#define EXAMPLES_SERVE_H

#include <gyre/gyre.h>

/* ---- Flags ---- */

/* Where TLS_FLAGS puts its values. */
struct tls_flags {
    const char *cert, *key, *key_password_file;
    gyre_ns handshake_timeout;
};

/* Entries for a list of flags. */
/* clang-format off */
#define TLS_FLAGS(values) \
    {"cert", "FILE", "speak TLS with this certificate and chain; SIGHUP reloads", \
     .text = &(values).cert}, \
    {"key", "FILE", "its private key, unless that is in the same file", .text = &(values).key}, \
    {"key-password-file", "FILE", "has the password of an encrypted key as its first line", \
     .text = &(values).key_password_file}, \
    {"handshake-timeout", "DURATION", "limit for a handshake (default 10s)", \
     .timeout = &(values).handshake_timeout}
/* clang-format on */

/* Puts TLS on top of the filters of `conn`, if the flags ask for it. Exits if that fails. */
void apply_tls_flags(gyre_conn_options *conn, const struct tls_flags *flags);

/* Checks the value of --threads and returns it. It also raises the soft limit on descriptors, which
 * usually allows only a thousand connections. */
size_t prepare_for_threads(size_t threads);

/* ---- Messages ---- */

/* Each takes the result of a gyre call, and exits with one line if that is an error: for making a
 * loop or a group, for listening, and for anything else. */
void check_loop(int error);
void check_listen(int error, const char *address);
void check_serving(int error);

/* Prints where the server is listening, and on which backend. */
void announce(const gyre_loop *loop, const gyre_address *bound);

/* Fits a listener's on_error. */
void log_accept_error(gyre_listener *listener, void *context, int error);

/* Takes the result of gyre_notify_ready, and warns of an error. */
void log_notify_error(int error);

#endif
