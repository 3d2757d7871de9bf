/* TLS echo on libevent: OpenSSL bufferevents straight on the socket, with a common timeout and the
 * epoll change list. OpenSSL has the same economies as under gyre, so only the loops differ. */
#include "sockets/server.h"
#include "sockets/tls.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <event2/listener.h>

static const struct timeval *idle_timeout;

static void on_read(struct bufferevent *conn, void *data) {
    (void)data;
    struct evbuffer *input = bufferevent_get_input(conn);
    evbuffer_pullup(input, -1); /* or each of its chunks becomes a record and a system call */
    bufferevent_write_buffer(conn, input);
}

static void on_event(struct bufferevent *conn, short events, void *data) {
    (void)data;
    if (events & BEV_EVENT_CONNECTED) {
        return;
    }
    if (!(events & BEV_EVENT_ERROR)) {
        SSL_shutdown(bufferevent_openssl_get_ssl(conn));
    }
    bufferevent_free(conn);
}

static void on_accept(struct evconnlistener *listener, evutil_socket_t fd, struct sockaddr *peer,
                      int peer_length, void *ssl_ctx) {
    (void)peer;
    (void)peer_length;
    struct bufferevent *conn =
        bufferevent_openssl_socket_new(evconnlistener_get_base(listener), fd, SSL_new(ssl_ctx),
                                       BUFFEREVENT_SSL_ACCEPTING, BEV_OPT_CLOSE_ON_FREE);
    if (!conn) {
        bench_fail("bufferevent_openssl_socket_new failed");
    }
    bufferevent_setcb(conn, on_read, NULL, on_event, NULL);
    bufferevent_set_timeouts(conn, idle_timeout, NULL);
    bufferevent_enable(conn, EV_READ);
}

static SSL_CTX *make_context(void) {
    X509 *cert;
    EVP_PKEY *key;
    tls_make_pair(&cert, &key);
    SSL_CTX *ssl_ctx = SSL_CTX_new(TLS_server_method());
    tls_fix_algorithms(ssl_ctx);
    SSL_CTX_set_mode(ssl_ctx, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_session_cache_mode(ssl_ctx, SSL_SESS_CACHE_OFF);
    tls_check(SSL_CTX_set_num_tickets(ssl_ctx, 1) &&
                  SSL_CTX_use_cert_and_key(ssl_ctx, cert, key, NULL, 1),
              "setting up OpenSSL");
    return ssl_ctx;
}

static void turn(void *base) {
    if (event_base_loop(base, EVLOOP_ONCE) != 0) {
        bench_fail("event_base_loop failed");
    }
}

int main(int argc, char **argv) {
    tls_server_init(argc, argv);
    int fd = server_listen();
    struct event_config *config = event_config_new();
    event_config_set_flag(config, EVENT_BASE_FLAG_EPOLL_USE_CHANGELIST);
    struct event_base *base = event_base_new_with_config(config);
    event_config_free(config);
    if (!base || !evconnlistener_new(base, on_accept, make_context(), 0, 0, fd)) {
        bench_fail("cannot set up libevent");
    }
    idle_timeout = event_base_init_common_timeout(base, &(struct timeval){SERVER_IDLE_SEC, 0});
    tls_serve(turn, base);
}
