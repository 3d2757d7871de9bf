#include "io/relay/splice.h"
#include "base/lesser.h"
#include "io/conn/policy/bandwidth.h"
#include "io/conn/policy/buffer_limit.h"
#include "io/conn/policy/progress.h"
#include "io/conn/stream/congestion.h"
#include "io/conn/stream/read.h"
#include "io/conn/stream/send.h"

#define SPARE_PIPE_LIFE GYRE_MS(100)

enum {
    SPLICE_QUOTA = GYRE__PIPE_SIZE,
    /* Below this, two more system calls cost more than the copies that they save. */
    BULKY = 16 * 1024,
    WORTH_SPLICING = 4 * 1024,
    /* Bulk has small pieces too, at the end of each of its sender's writes. */
    MOST_SMALL_SPLICES = 4,
};

static struct gyre__relay_side *side_of(const gyre_conn *conn) {
    return GYRE__OWNER(gyre__conn_handler(conn), struct gyre__relay_side, handler);
}

static bool is_plain(const gyre_conn *conn) {
    return gyre__conn_is_open(conn) && conn->handle.fd >= 0 &&
           gyre__stack_is_plain(gyre__conn_stack(conn));
}

static bool can_splice(const gyre_conn *conn) {
    const gyre_conn *other = gyre__relay_other(conn);
    return other && is_plain(conn) && gyre__conn_transport(conn)->splice_in && is_plain(other) &&
           (gyre__conn_transport(other)->is_socket || gyre__conn_is_on_disk(other)) &&
           other->output == GYRE__OUTPUT_OPEN && !other->failed &&
           !gyre__bandwidth_is_limited(conn, GYRE__IN) &&
           !gyre__bandwidth_is_limited(other, GYRE__OUT) &&
           gyre__pipe_is_available(&gyre__conn_pool(conn)->pipes) &&
           gyre__relay_largest_write(other) >= SPLICE_QUOTA &&
           gyre__limit_fits(other, (struct gyre__demand){SPLICE_QUOTA, SPLICE_QUOTA, 0});
}

/* Each splice takes a pipe of its own, so the next waits until the last is empty. */
static void set_splicing(gyre_conn *conn, bool splices) {
    side_of(conn)->handler.reads_itself = splices;
    side_of(conn)->small_splices = 0;
    if (gyre__relay_other(conn)) {
        side_of(gyre__relay_other(conn))->handler.awaits_empty_queue = splices;
    }
    gyre__conn_unsettle(conn);
}

void gyre__splice_consider(gyre_conn *conn, size_t len) {
    uint32_t full = gyre__loop_options(gyre__conn_loop(conn))->receive_buffer_size;
    if (len >= WORTH_SPLICING && len >= gyre__lesser(full, BULKY) && can_splice(conn)) {
        set_splicing(conn, true);
    }
}

void gyre__splice_stop(gyre_conn *conn) {
    set_splicing(conn, false);
}

/* Returns how many bytes are now in a pipe in the other side's queue, or what a receive would. It
 * is also 0 if splicing is not possible. */
static ssize_t fill_pipe(gyre_conn *conn) {
    struct gyre__conns *conns = gyre__conns_of(conn);
    struct gyre__pipe pipe;
    if (!can_splice(conn) || gyre__pipe_take(&pipe, &conns->pool.pipes) < 0) {
        return 0;
    }
    conns->pool.pipes.keeps_spare = true;
    gyre_timer_start_at(conns->loop, &conns->spare_pipe_timer,
                        gyre_loop_now(conns->loop) + SPARE_PIPE_LIFE);
    ssize_t len = gyre__conn_transport(conn)->splice_in(conn->handle.fd, pipe.in, SPLICE_QUOTA);
    if (len > 0 && gyre__queue_add_pipe(&gyre__relay_other(conn)->queue, &conns->pool, pipe,
                                        (size_t)len) == 0) {
        return len;
    }
    gyre__pipe_give_back(&conns->pool.pipes, pipe, len <= 0);
    return len > 0 ? -ENOMEM : len;
}

static void splice_quota(gyre_conn *conn, gyre_conn *other) {
    struct gyre__relay_side *side = side_of(conn);
    ssize_t result = fill_pipe(conn);
    if (result > 0) {
        gyre__loop_count_input(gyre__conn_loop(conn), (size_t)result);
        gyre__conn_count_received(conn, (size_t)result);
        (void)gyre__conn_send(other);
        gyre__conn_unsettle(other);
    }
    side->small_splices = result < WORTH_SPLICING ? side->small_splices + 1 : 0;
    if (result <= 0 || side->small_splices == MOST_SMALL_SPLICES) {
        gyre__splice_stop(conn); /* a receive also gets past urgent data, where a splice sticks */
    }
    if (result < 0 && result != -EAGAIN && result != -EINTR) {
        gyre__conn_take_read(conn, NULL, result);
    }
}

static bool is_backed_up(const gyre_conn *conn) {
    return gyre__queue_size(conn->queue) > 0 && !conn->failed;
}

bool gyre__splice(gyre_conn *conn) {
    gyre_conn *other = gyre__relay_other(conn);
    if (!is_backed_up(other)) {
        splice_quota(conn, other);
    }
    if (is_backed_up(other)) {
        gyre__conn_congest(other);
    }
    return is_backed_up(other);
}
