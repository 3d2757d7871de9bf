/* The way in, from the socket as far as the filters. */
#include "base/lesser.h"
#include "io/conn/policy/timeout.h"
#include "io/conn/state/conn.h"
#include "io/conn/state/stack.h"
#include "io/net/socket.h"
#include "io/relay/relay.h"
#include "io/server/members.h"

#include <errno.h>
#include <unistd.h>

/* A closing connection reads in order to discard. Kept input is offered first, or on_data could
 * pause again and each resume would add to it. */
bool gyre__conn_receiving(const gyre_conn *conn) {
    if (conn->input != GYRE__INPUT_OPEN) {
        return false;
    }
    if (gyre__conn_stack(conn)) {
        return gyre__stack_wants_input(gyre__conn_stack(conn));
    }
    return !gyre__conn_is_open(conn) || gyre__conn_takes_input(conn);
}

bool gyre__conn_input_has_arrived(gyre_conn *conn) {
    /* In this order, since input moves from the socket to the backend. */
    return conn->input == GYRE__INPUT_OPEN &&
           (gyre__socket_has_input(conn->handle.fd) ||
            gyre__handle_has_input_in_transit(gyre__conn_loop(conn), &conn->handle));
}

void gyre__conn_count_received(gyre_conn *conn, size_t len, gyre_ns now) {
    gyre__count_up(&gyre__conns_of(conn)->bytes_received, len);
    gyre__conn_time_received(conn, len, now);
    if (conn->due & (GYRE__DUE_DRAIN_NOTICE | GYRE__DUE_CLOSE_WHEN_IDLE)) {
        gyre__members_count_input(conn, len);
        gyre__conn_unsettle(conn);
    }
}

static void pass_up(gyre_conn *conn, const void *bytes, size_t len) {
    if (gyre__conn_stack(conn)) {
        gyre__stack_input(gyre__conn_stack(conn), bytes, len);
    } else {
        gyre__conn_offer(conn, bytes, len);
    }
}

static void note_eof(gyre_conn *conn, gyre_ns now) {
    gyre__conn_time_received(conn, 0, now);
    if (conn->input == GYRE__INPUT_OPEN) {
        GYRE__MOVE(conn, input,
                   gyre__conn_stack(conn) ? GYRE__INPUT_IN_FILTERS : GYRE__INPUT_ENDED);
    }
    gyre__conn_unsettle(conn);
}

void gyre__conn_take_read(gyre_conn *conn, const void *bytes, ssize_t result, gyre_ns now) {
    if (result <= 0 && conn->sender == GYRE__SENDER_BROKEN) {
        gyre__conn_end(conn, GYRE_CLOSE_ERROR, conn->error);
    } else if (result < 0) {
        gyre__conn_end(conn, GYRE_CLOSE_ERROR, (int)result);
    } else if (result == 0) {
        note_eof(conn, now);
    } else {
        gyre__conn_count_received(conn, (size_t)result, now);
        gyre__conn_announce(conn);
        pass_up(conn, bytes, (size_t)result);
        gyre__relay_note_receive(conn, (size_t)result);
    }
}

void gyre__conn_received(struct gyre__handle *handle, const void *bytes, ssize_t result) {
    gyre_conn *conn = gyre__conn_of(handle);
    if (conn->life != GYRE__LIFE_GONE) {
        gyre__conn_take_read(conn, bytes, result,
                             gyre__loop_completion_time(gyre__conn_loop(conn)));
    }
}

/* Returns the size of what is now in the scratch buffer, or a negative errno. */
static ssize_t read_once(gyre_conn *conn, size_t most) {
    ssize_t result = read(conn->handle.fd, gyre__conns_of(conn)->scratch,
                          (size_t)gyre__lesser(most, GYRE__SCRATCH_SIZE));
    return result < 0 ? -errno : result;
}

void gyre__conn_readable(gyre_conn *conn) {
    if (!gyre__conn_receiving(conn)) {
        return;
    }
    if (conn->transport != GYRE__PIPE) {
        gyre__relay_splice(conn);
        return;
    }
    ssize_t result =
        read_once(conn, gyre__loop_options(gyre__conn_loop(conn))->receive_buffer_size);
    if (result > 0) {
        gyre__loop_count_input(gyre__conn_loop(conn), (size_t)result);
    }
    if (result != -EAGAIN && result != -EINTR) {
        /* A terminal says EIO where a pipe would give EOF. */
        gyre__conn_take_read(conn, gyre__conns_of(conn)->scratch, result == -EIO ? 0 : result,
                             gyre__conn_now(conn));
    }
}

void gyre__conn_rescue_input(gyre_conn *conn) {
    if (!conn->rescues) {
        return;
    }
    if (gyre__conn_stack(conn)) {
        gyre__stack_settle(gyre__conn_stack(conn));
    }
    size_t most = gyre__conn_options(conn)->max_input;
    for (size_t taken = gyre__inbox_size(conn->inbox); taken < most && conn->rescues;) {
        ssize_t result = read_once(conn, most - taken);
        if (result <= 0) {
            return;
        }
        taken += (size_t)result;
        pass_up(conn, gyre__conns_of(conn)->scratch, (size_t)result);
    }
}
