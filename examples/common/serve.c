#include "serve.h"
#include "flags.h"
#include "secure.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

enum {
    MAX_THREADS = 1024
};

/* ---- Flags ---- */

void apply_tls_flags(gyre_conn_options *conn, const struct tls_flags *flags) {
    if (flags->cert || flags->key || flags->key_password_file) {
        conn->filters[GYRE_MAX_FILTERS - 1] =
            secure_server(flags->cert, flags->key, flags->key_password_file);
    }
    if (flags->handshake_timeout != 0) {
        if (!conn->filters[0]) {
            secure_require("--handshake-timeout");
        }
        conn->handshake_timeout = flags->handshake_timeout;
    }
}

size_t prepare_for_threads(size_t threads) {
    if (threads > MAX_THREADS) {
        die("--threads %zu: at most %d", threads, MAX_THREADS);
    }
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &files);
    }
    return threads;
}

/* ---- Messages ---- */

void check_loop(int error) {
    if (error < 0) {
        die("cannot make a loop: %s", gyre_strerror(error));
    }
}

void check_listen(int error, const char *address) {
    if (error < 0) {
        die("cannot listen on '%s': %s", address,
            error == -EBADMSG ? "LISTEN_FDS is not a count" : address_error(error));
    }
}

void check_serving(int error) {
    if (error < 0) {
        die("cannot serve: %s", gyre_strerror(error));
    }
}

void announce(const gyre_loop *loop, const gyre_address *bound) {
    char text[GYRE_ADDRESS_TEXT_SIZE];
    (void)signal(SIGPIPE, SIG_IGN); /* from stdout, if its reader has gone; gyre raises none */
    printf("listening on %s (%s)\n", gyre_address_format(text, bound),
           gyre_backend_name(gyre_loop_backend(loop)));
    (void)fflush(stdout);
    if (gyre_loop_fallback_error(loop) < 0) {
        complain("io_uring is unavailable: %s", strerror(-gyre_loop_fallback_error(loop)));
    }
}

void log_accept_error(gyre_listener *listener, void *context, int error) {
    (void)listener;
    (void)context;
    complain("cannot accept for now: %s", strerror(-error));
}

void log_notify_error(int error) {
    if (error < 0) {
        complain("cannot tell the supervisor that the server is ready: %s", gyre_strerror(error));
    }
}
