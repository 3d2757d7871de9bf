/* Echo on gyre. GYRE_BACKEND in the environment chooses the backend. */
#include "sockets/server.h"

#include <gyre/gyre.h>
#include <stdio.h>

static size_t on_data(gyre_conn *conn, const void *bytes, size_t len) {
    size_t size = server_next_write(len);
    if (gyre_conn_write(conn, bytes, size) < 0) {
        gyre_conn_abort(conn);
    }
    return size;
}

int main(int argc, char **argv) {
    server_init(argc, argv);
    gyre_loop *loop;
    bench_check(gyre_loop_new(&loop, NULL), "gyre_loop_new");
    bench_check(gyre_loop_fallback_error(loop), "io_uring");
    gyre_conn_options echo = {.on_data = on_data, .idle_timeout = GYRE_SEC(SERVER_IDLE_SEC)};
    char address[32];
    snprintf(address, sizeof address, "127.0.0.1:%d", (int)server_port);
    gyre_listener *listener;
    bench_check(gyre_listen(&listener, loop, address, &echo, NULL), "gyre_listen");
    server_port = gyre_listener_port(listener);
    server_announce();
    bench_check(gyre_loop_run(loop), "gyre_loop_run");
    gyre_loop_free(loop);
    return 0;
}
