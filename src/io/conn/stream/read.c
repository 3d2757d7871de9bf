#include "io/conn/stream/read.h"
#include "base/lesser.h"
#include "io/conn/policy/bandwidth.h"
#include "io/conn/policy/progress.h"
#include "io/conn/state/ending.h"
#include "io/conn/stream/disk.h"
#include "io/conn/stream/filter_input.h"
#include "io/conn/stream/input.h"

void gyre__conn_count_received(gyre_conn *conn, size_t len) {
    gyre__count_up(&gyre__conns_of(conn)->bytes_received, len);
    conn->bytes_received += len;
    gyre__progress_received(conn, len);
    if (conn->closes_when_idle || gyre__conn_owner_has_news(conn)) {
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

/* After a failure the kernel gives EOF whether the peer sent one or not. */
static void note_end(gyre_conn *conn) {
    gyre__progress_received(conn, 0);
    if (conn->input == GYRE__INPUT_OPEN && (conn->failed || conn->resets)) {
        GYRE__MOVE(conn, input, GYRE__INPUT_BROKEN);
    } else if (conn->input == GYRE__INPUT_OPEN) {
        GYRE__MOVE(conn, input,
                   gyre__conn_stack(conn) ? GYRE__INPUT_IN_FILTERS : GYRE__INPUT_ENDED);
    }
    gyre__conn_unsettle(conn);
}

void gyre__conn_take_read(gyre_conn *conn, const void *bytes, ssize_t result) {
    if (result < 0) {
        gyre__conn_fail(conn, (int)result);
    }
    if (result <= 0) {
        note_end(conn);
        return;
    }
    gyre__conn_count_received(conn, (size_t)result);
    gyre__conn_announce(conn);
    pass_up(conn, bytes, (size_t)result);
}

void gyre__conn_received(struct gyre__handle *handle, const void *bytes, ssize_t result) {
    gyre_conn *conn = gyre__conn_of(handle);
    if (conn->life != GYRE__LIFE_GONE) {
        gyre__conn_take_read(conn, bytes, result);
    }
}

/* Returns the size of what is now in the scratch buffer, or a negative errno. */
static ssize_t read_once(gyre_conn *conn, size_t most) {
    void *to = gyre__conns_of(conn)->scratch;
    size_t len = (size_t)gyre__lesser(most, GYRE__SCRATCH_SIZE);
    return gyre__conn_is_on_disk(conn) ? gyre__disk_read(conn, to, len)
                                       : gyre__conn_transport(conn)->read(conn->handle.fd, to, len);
}

/* A file always has more, so it is read in large pieces unless memory is short. */
static size_t read_size(const gyre_conn *conn) {
    bool is_large = gyre__conn_is_on_disk(conn) && !gyre__conns_of(conn)->buffer_limit.reads_little;
    return is_large ? GYRE__SCRATCH_SIZE : gyre__loop_read_size(gyre__conn_loop(conn));
}

/* It pays only for what is there, and for one byte to find an EOF. */
static ssize_t read_paced(gyre_conn *conn, size_t most) {
    size_t unread = gyre__conn_transport(conn)->unread(conn->handle.fd);
    size_t allowed = gyre__bandwidth_allow(conn, GYRE__IN, unread > 0 ? unread : 1);
    if (allowed == 0) {
        return -EAGAIN;
    }
    ssize_t result = read_once(conn, (size_t)gyre__lesser(allowed, most));
    gyre__bandwidth_spend(conn, GYRE__IN, result > 0 ? (size_t)result : 0,
                          result > 0 && (size_t)result < unread);
    return result;
}

void gyre__conn_readable(gyre_conn *conn) {
    const struct gyre__handler *handler = gyre__conn_handler(conn);
    gyre_loop *loop = gyre__conn_loop(conn);
    /* Bytes that an earlier receive has taken go first. */
    if (!gyre__conn_is_receiving(conn) || gyre__handle_is_receiving(loop, &conn->handle)) {
        return;
    }
    if (handler && handler->reads_itself) {
        handler->ops->readable(conn);
        return;
    }
    size_t most = read_size(conn);
    ssize_t result =
        gyre__bandwidth_is_limited(conn, GYRE__IN) ? read_paced(conn, most) : read_once(conn, most);
    if (result > 0) {
        gyre__loop_count_input(loop, (size_t)result);
    }
    if (result != -EAGAIN && result != -EINTR) {
        gyre__conn_take_read(conn, gyre__conns_of(conn)->scratch, result);
    }
}

void gyre__conn_rescue_input(gyre_conn *conn) {
    if (!conn->rescues) {
        return;
    }
    if (gyre__conn_stack(conn)) {
        gyre__stack_settle(gyre__conn_stack(conn));
    }
    size_t most = gyre__conn_limits(conn)->max_input;
    for (size_t taken = gyre__inbox_size(conn->inbox); taken < most && conn->rescues;) {
        ssize_t result = read_once(conn, most - taken);
        if (result <= 0) {
            return;
        }
        taken += (size_t)result;
        pass_up(conn, gyre__conns_of(conn)->scratch, (size_t)result);
    }
}
