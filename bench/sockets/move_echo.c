/* Echo on a group of two loops, of which the first accepts. If MOVES, the second serves. */
#include "sockets/server.h"

#include <gyre/gyre.h>
#include <stdio.h>

static void on_open(gyre_conn *conn) {
    if (MOVES) {
        bench_check(gyre_conn_move(conn, gyre_conn_context(conn), NULL), "gyre_conn_move");
    }
}

static size_t on_data(gyre_conn *conn, const void *bytes, size_t len) {
    if (gyre_conn_write(conn, bytes, len) < 0) {
        gyre_conn_abort(conn);
    }
    return len;
}

int main(int argc, char **argv) {
    server_init(argc, argv);
    gyre_group *group;
    bench_check(gyre_group_new(&group, 2, NULL), "gyre_group_new");
    const gyre_conn_options echo = {
        .on_open = on_open,
        .on_data = on_data,
        .idle_timeout = GYRE_SEC(SERVER_IDLE_SEC),
        .context = gyre_group_loop(group, 1),
    };
    char address[32];
    snprintf(address, sizeof address, "127.0.0.1:%d", (int)server_port);
    gyre_listener *listener;
    bench_check(gyre_listen(&listener, gyre_group_loop(group, 0), address, &echo, NULL),
                "gyre_listen");
    server_port = gyre_listener_port(listener);
    bench_check(gyre_group_start(group), "gyre_group_start");
    server_announce();
    bench_check(gyre_group_join(group), "gyre_group_join");
    gyre_group_free(group);
    return 0;
}
