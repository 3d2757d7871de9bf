/* TLS echo on gyre. GYRE_BACKEND in the environment chooses the backend. */
#include "sockets/server.h"
#include "sockets/tls.h"

#include <gyre/gyre.h>
#include <gyre/tls.h>
#include <openssl/pem.h>

static size_t on_data(gyre_conn *conn, const void *bytes, size_t len) {
    if (gyre_conn_write(conn, bytes, len) < 0) {
        gyre_conn_abort(conn);
    }
    return len;
}

static int configure(SSL_CTX *ssl_ctx, void *context) {
    (void)context;
    tls_fix_algorithms(ssl_ctx);
    return 0;
}

static gyre_tls *make_tls(void) {
    X509 *cert;
    EVP_PKEY *key;
    tls_make_pair(&cert, &key);
    BIO *pem = BIO_new(BIO_s_mem());
    tls_check(PEM_write_bio_X509(pem, cert) &&
                  PEM_write_bio_PrivateKey(pem, key, NULL, NULL, 0, NULL, NULL),
              "writing PEM");
    gyre_tls_options options = {.configure = configure};
    options.cert.len = (size_t)BIO_get_mem_data(pem, &options.cert.bytes);
    gyre_tls *tls;
    char why[GYRE_TLS_WHY_SIZE];
    if (gyre_tls_new(&tls, &options, why) < 0) {
        bench_fail("%s", why);
    }
    BIO_free(pem);
    return tls;
}

static void turn(void *loop) {
    bench_check(gyre_loop_step(loop, GYRE_NEVER), "gyre_loop_step");
}

int main(int argc, char **argv) {
    tls_server_init(argc, argv);
    gyre_loop *loop;
    bench_check(gyre_loop_new(&loop, NULL), "gyre_loop_new");
    bench_check(gyre_loop_fallback_error(loop), "io_uring");
    gyre_conn_options echo = {
        .on_data = on_data,
        .idle_timeout = GYRE_SEC(SERVER_IDLE_SEC),
        .filters = {gyre_tls_filter(make_tls())},
    };
    char address[32];
    snprintf(address, sizeof address, "127.0.0.1:%d", (int)server_port);
    gyre_listener *listener;
    bench_check(gyre_listen(&listener, loop, address, &echo, NULL), "gyre_listen");
    server_port = gyre_listener_port(listener);
    tls_serve(turn, loop);
}
