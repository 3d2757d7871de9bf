/* What a user can ask of a connection. */
#include "io/conn/driver/driver.h"
#include "io/conn/state/stack.h"

gyre_loop *gyre_conn_loop(const gyre_conn *conn) {
    return gyre__conn_loop(conn);
}

void *gyre_conn_context(const gyre_conn *conn) {
    return gyre__conn_options(conn)->context;
}

void *gyre_conn_data(const gyre_conn *conn) {
    return conn->timer.data;
}

void gyre_conn_set_data(gyre_conn *conn, void *data) {
    conn->timer.data = data;
}

uint64_t gyre_conn_id(const gyre_conn *conn) {
    return conn->handle.id;
}

gyre_conn *gyre_conn_find(gyre_loop *loop, uint64_t id) {
    struct gyre__handle *handle = gyre__handle_find(loop, &gyre__conn_type, id);
    gyre_conn *conn = handle ? gyre__conn_of(handle) : NULL;
    return conn && !gyre__conn_has_ended(conn) && !conn->is_moving ? conn : NULL;
}

uint64_t gyre_conn_bytes_received(const gyre_conn *conn) {
    return conn->bytes_received;
}

uint64_t gyre_conn_bytes_sent(const gyre_conn *conn) {
    return conn->bytes_sent;
}

bool gyre_conn_draining(const gyre_conn *conn) {
    return conn->profile->origin.owner && conn->profile->origin.owner->stage > 0;
}

int gyre_conn_fd(const gyre_conn *conn) {
    return conn->handle.fd >= 0 ? conn->handle.fd : -ENOTCONN;
}

void gyre_conn_set_background(gyre_conn *conn, bool background) {
    /* A file keeps the loop going only for output that it has accepted. */
    if (!gyre__conn_writes_a_file(conn)) {
        gyre__handle_set_background(gyre__conn_loop(conn), &conn->handle, background);
    }
}

static int get_address(gyre_address *out, const gyre_conn *conn, bool local) {
    const struct gyre__stack *stack = gyre__conn_stack(conn);
    if (stack && stack->addresses) {
        *out = stack->addresses[local];
        return 0;
    }
    int fd = gyre_conn_fd(conn);
    if (fd < 0) {
        return fd;
    }
    const struct gyre__transport *transport = gyre__conn_transport(conn);
    return local ? transport->local_address(out, fd) : transport->peer_address(out, fd);
}

int gyre_conn_local_address(gyre_address *out, const gyre_conn *conn) {
    return get_address(out, conn, true);
}

int gyre_conn_peer_address(gyre_address *out, const gyre_conn *conn) {
    return get_address(out, conn, false);
}

const char *gyre_close_reason_name(gyre_close_reason reason) {
    static const char *const names[] = {
        [GYRE_CLOSE_DONE] = "done",
        [GYRE_CLOSE_ERROR] = "error",
        [GYRE_CLOSE_LOOP_FREED] = "loop_freed",
        [GYRE_CLOSE_IDLE_TIMEOUT] = "idle_timeout",
        [GYRE_CLOSE_READ_TIMEOUT] = "read_timeout",
        [GYRE_CLOSE_WRITE_TIMEOUT] = "write_timeout",
        [GYRE_CLOSE_DEADLINE] = "deadline",
        [GYRE_CLOSE_CONNECT_TIMEOUT] = "connect_timeout",
        [GYRE_CLOSE_ABORTED] = "aborted",
        [GYRE_CLOSE_LOOKUP_FAILED] = "lookup_failed",
        [GYRE_CLOSE_INPUT_LIMIT] = "input_limit",
        [GYRE_CLOSE_BUFFER_LIMIT] = "buffer_limit",
        [GYRE_CLOSE_DRAIN_TIMEOUT] = "drain_timeout",
        [GYRE_CLOSE_TOO_SLOW] = "too_slow",
        [GYRE_CLOSE_HANDSHAKE_TIMEOUT] = "handshake_timeout",
        [GYRE_CLOSE_FILTER] = "filter",
        [GYRE_CLOSE_TRUNCATED] = "truncated",
    };
    _Static_assert(sizeof names / sizeof *names <= GYRE_STATS_CLOSE_REASONS, "all are counted");
    return (size_t)reason < sizeof names / sizeof *names ? names[reason] : "unknown";
}
