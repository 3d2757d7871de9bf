/* A consumer of libgyre-tls: echoes over TLS, with the certificate and key in the file it is given.
 */
#include <gyre/gyre.h>
#include <gyre/tls.h>

#include <stdio.h>
#include <string.h>

static size_t echo(gyre_conn *conn, const void *bytes, size_t len) {
    if (gyre_conn_write(conn, bytes, len) < 0) {
        gyre_conn_abort(conn);
    }
    return len;
}

static int serve(gyre_tls *tls) {
    gyre_conn_options options = {.on_data = echo, .filters = {gyre_tls_filter(tls)}};
    gyre_loop *loop = NULL;
    gyre_listener *listener;
    int error = gyre_loop_new(&loop, NULL);
    if (error == 0) {
        error = gyre_listen(&listener, loop, "127.0.0.1:0", &options, NULL);
    }
    if (error == 0) {
        printf("%d\n", gyre_listener_port(listener));
        (void)fflush(stdout);
        error = gyre_loop_run(loop);
    }
    gyre_loop_free(loop);
    return error;
}

int main(int argc, char **argv) {
    gyre_tls *tls;
    char why[GYRE_TLS_WHY_SIZE];
    if (gyre_tls_new(&tls, &(gyre_tls_options){.cert.path = argc > 1 ? argv[1] : NULL}, why) < 0) {
        (void)fprintf(stderr, "%s\n", why);
        return 1;
    }
    int error = serve(tls);
    if (error < 0) {
        (void)fprintf(stderr, "cannot serve: %s\n", strerror(-error));
    }
    gyre_tls_free(tls);
    return error < 0;
}
