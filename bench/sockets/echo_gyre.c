/* Echo on gyre. GYRE_BACKEND in the environment chooses the backend. */
#include "sockets/server.h"

#include <gyre/gyre.h>

static size_t on_data(gyre_conn *conn, const void *bytes, size_t len) {
    size_t size = server_next_write(len);
    if (gyre_conn_write(conn, bytes, size) < 0) {
        gyre_conn_abort(conn);
    }
    return size;
}

int main(int argc, char **argv) {
    int fd = server_listen(argc, argv);
    gyre_loop *loop;
    bench_check(gyre_loop_new(&loop, NULL), "gyre_loop_new");
    bench_check(gyre_loop_fallback_error(loop), "io_uring");
    gyre_conn_options echo = {.on_data = on_data, .idle_timeout = GYRE_SEC(SERVER_IDLE_SEC)};
    bench_check(gyre_listener_adopt(NULL, loop, fd, &echo, NULL), "gyre_listener_adopt");
    server_announce();
    bench_check(gyre_loop_run(loop), "gyre_loop_run");
    gyre_loop_free(loop);
    return 0;
}
