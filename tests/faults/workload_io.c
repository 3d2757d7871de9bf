/* The workloads with sockets. */
#include "io/net/bind.h"
#include "io/net/fd_queue.h"
#include "workload.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    RECORD = 7000, /* divides no receive, so that the server has to keep input */
    MESSAGE = 6 * RECORD,
    CLIENTS = 4,
};

static unsigned char message[MESSAGE];

struct client {
    size_t received;
};

static int clients_open;

static void abort_unless(bool fine, gyre_conn *conn) {
    if (!fine) {
        gyre_conn_abort(conn);
    }
}

/* A connection may have ended for an earlier failure, with its on_close still to come. */
static bool accepted_by(int callbacks, int result) {
    return result != -EPIPE && promises(callbacks, result);
}

/* ---- The server ---- */

static void released(void *data) {
    (void)data;
    ledger.owed--;
}

static void let_go(gyre_conn *conn, void *data) {
    (void)data;
    gyre_conn_release(conn);
}

static void server_opened(gyre_conn *conn) {
    ledger.owed++;
    gyre_conn_hold(conn);
    abort_unless(accepted_by(1, gyre_conn_call_after(conn, GYRE_SEC(1), let_go, NULL, released)),
                 conn);
}

static size_t echo_record(gyre_conn *conn, const void *bytes, size_t len) {
    if (len < RECORD) {
        return 0;
    }
    abort_unless(accepted_by(0, gyre_conn_write(conn, bytes, RECORD)), conn);
    return RECORD;
}

static void closed(gyre_conn *conn, gyre_close_reason reason, int error) {
    (void)conn;
    ledger.owed--;
    ledger.failures += reason != GYRE_CLOSE_DONE;
    require((error == 0) == (reason == GYRE_CLOSE_DONE || reason == GYRE_CLOSE_ABORTED));
}

static const gyre_conn_options server = {
    .on_open = server_opened, .on_data = echo_record, .on_close = closed};

/* ---- Its clients ---- */

static size_t check_echo(gyre_conn *conn, const void *bytes, size_t len) {
    struct client *client = gyre_conn_data(conn);
    require(len <= MESSAGE - client->received);
    assert_memory_equal(bytes, message + client->received, len);
    client->received += len;
    return len;
}

static void client_closed(gyre_conn *conn, gyre_close_reason reason, int error) {
    const struct client *client = gyre_conn_data(conn);
    ledger.failures += client->received != MESSAGE;
    clients_open--;
    closed(conn, reason, error);
}

static const gyre_conn_options client_options = {
    .on_data = check_echo,
    .on_close = client_closed,
    .idle_timeout = GYRE_SEC(10),
    .connect_timeout = GYRE_NEVER, /* virtual time does not wait for a lookup */
};

static void loan_returned(gyre_conn *conn, void *data, int error) {
    (void)conn;
    (void)error;
    released(data);
}

static void send_message(gyre_conn *conn, struct client *client) {
    clients_open++;
    gyre_conn_set_data(conn, client);
    const size_t half = MESSAGE / 2;
    abort_unless(
        succeeds(gyre_conn_write(conn, message, half)) &&
            promises(1, gyre_conn_write_borrowed(conn, message + half, half, loan_returned, NULL)),
        conn);
    gyre_conn_shutdown(conn);
}

static void dial(gyre_loop *loop, const char *address, struct client *client) {
    gyre_conn *conn;
    if (promises(1, gyre_connect(&conn, loop, address, &client_options))) {
        send_message(conn, client);
    }
}

static void adopt_pair(gyre_loop *loop, struct client *client) {
    int ends[2];
    require_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    if (!succeeds(gyre_conn_adopt(NULL, loop, ends[0], &server))) {
        require_ok(close(ends[0]));
    }
    gyre_conn *conn;
    if (promises(1, gyre_conn_adopt(&conn, loop, ends[1], &client_options))) {
        send_message(conn, client);
    } else {
        require_ok(close(ends[1]));
    }
}

/* With no timeout, a connect waits for a descriptor however long that takes. */
static bool waits_for_good(const gyre_loop *loop) {
    return gyre__fd_queue_is_busy(loop) && gyre_loop_now(loop) > GYRE_SEC(12);
}

void use_connections(void) {
    for (size_t i = 0; i < MESSAGE; i++) {
        message[i] = (unsigned char)(i % 251);
    }
    gyre_loop *loop;
    gyre_loop_options options = {.clock = GYRE_CLOCK_VIRTUAL, .receive_buffers = 2};
    if (!succeeds(gyre_loop_new(&loop, &options))) {
        return;
    }
    struct client clients[CLIENTS] = {0};
    char address[GYRE_ADDRESS_TEXT_SIZE];
    gyre_listener *listener;
    if (succeeds(gyre_listen(&listener, loop, "127.0.0.1:0", &server, NULL))) {
        dial(loop, gyre_address_format(address, gyre_listener_address(listener)), &clients[0]);
        (void)snprintf(address, sizeof address, "localhost:%d", gyre_listener_port(listener));
        dial(loop, address, &clients[1]);
    }
    (void)snprintf(address, sizeof address, "unix:@gyre-faults-%d", getpid());
    if (succeeds(gyre_listen(NULL, loop, address, &server,
                             &(gyre_listen_options){.max_connections = 1}))) {
        dial(loop, address, &clients[2]);
    }
    adopt_pair(loop, &clients[3]);
    STEP_UNTIL(loop, gyre_loop_advance(loop, GYRE_SEC(1)) < 0 || clients_open == 0 ||
                         waits_for_good(loop));
    require(clients_open == 0 || waits_for_good(loop));
    gyre_loop_free(loop);
}

static void datagram_came(gyre_udp *udp, const gyre_datagram *datagram) {
    assert_int_equal(datagram->len, 4);
    *(bool *)gyre_udp_context(udp) = true;
}

static void room_came(gyre_udp *udp) {
    *(bool *)gyre_udp_context(udp) = true;
    gyre_udp_close(udp);
}

static void await(gyre_loop *loop, const bool *came) {
    for (int second = 0; second < 10 && !*came; second++) {
        require_ok(gyre_loop_advance(loop, GYRE_SEC(1)));
    }
    ledger.failures += !*came;
}

static void adopt_and_await_room(gyre_loop *loop) {
    int ends[2];
    require_ok(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
    bool came = false;
    gyre_udp *udp;
    gyre_udp_options options = {.on_room = room_came, .context = &came};
    if (succeeds(gyre_udp_adopt(&udp, loop, ends[0], &options))) {
        const gyre_address connected_peer = {0};
        while (gyre_udp_send(udp, &connected_peer, "ping", 4) == 0) {
        }
        for (char byte; recv(ends[1], &byte, 1, MSG_DONTWAIT) == 1;) {
        }
        await(loop, &came);
        gyre_udp_close(came ? NULL : udp);
    } else {
        require_ok(close(ends[0]));
    }
    require_ok(close(ends[1]));
}

void use_datagrams(void) {
    gyre_loop *loop;
    if (!succeeds(gyre_loop_new(&loop, &(gyre_loop_options){.clock = GYRE_CLOCK_VIRTUAL}))) {
        return;
    }
    bool came = false;
    gyre_udp *udp;
    gyre_udp_options options = {.on_datagram = datagram_came, .context = &came};
    if (succeeds(gyre_udp_open(&udp, loop, "127.0.0.1:0", &options))) {
        require_ok(gyre_udp_send(udp, gyre_udp_address(udp), "ping", 4));
        await(loop, &came);
    }
    adopt_and_await_room(loop);
    gyre_loop_free(loop);
}

static void bind_and_close(const char *address, mode_t mode) {
    struct gyre__bound_socket *sockets;
    struct gyre__bind_options options = {.type = SOCK_STREAM, .mode = mode};
    int count = gyre__bind_all(&sockets, address, options);
    if (succeeds(count < 0 ? count : 0)) {
        for (int i = 0; i < count; i++) {
            gyre__binding_remove_file(&sockets[i].binding);
            require_ok(close(sockets[i].fd));
        }
        free(sockets);
    }
}

static void dial_and_move_away(void) {
    gyre_loop *loop;
    if (!succeeds(gyre_loop_new(&loop, &(gyre_loop_options){.clock = GYRE_CLOCK_VIRTUAL}))) {
        return;
    }
    struct client client = {0};
    if (succeeds(gyre_listen(NULL, loop, "unix:relative", &server, NULL))) {
        dial(loop, "unix:relative", &client);
    }
    require_ok(chdir("/"));
    STEP_UNTIL(loop, gyre_loop_advance(loop, GYRE_SEC(1)) < 0 || clients_open == 0 ||
                         waits_for_good(loop));
    gyre_loop_free(loop);
}

void use_bindings(void) {
    char home[PATH_MAX];
    char directory[] = P_tmpdir "/gyre-faults-XXXXXX";
    require(getcwd(home, sizeof home) && mkdtemp(directory) && chdir(directory) == 0);
    bind_and_close("localhost:0", 0);
    bind_and_close("unix:relative", 0666);
    dial_and_move_away();
    require(chdir(home) == 0 && rmdir(directory) == 0); /* so no file is left */
}

void use_a_group(void) {
    gyre_group *group;
    if (!succeeds(gyre_group_new(&group, 2, NULL))) {
        return;
    }
    succeeds(gyre_group_listen(NULL, group, "127.0.0.1:0", &server, NULL));
    if (succeeds(gyre_group_start(group))) {
        gyre_group_stop(group);
        require_ok(gyre_group_join(group));
    }
    gyre_group_free(group);
}
