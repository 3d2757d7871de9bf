#include "loop/probe.h"

#include <sys/socket.h>
#include <unistd.h>

static void record_firing(gyre_loop *loop, gyre_timer *timer) {
    static uint64_t rank;
    struct probe *probe = timer->data;
    probe->firings++;
    probe->last_time = gyre_loop_now(loop);
    probe->last_rank = ++rank;
    probe->missed += gyre_timer_missed(loop);
    if (probe->then) {
        probe->then(loop, probe);
    }
}

gyre_timer *probe_timer(struct probe *probe, void (*then)(gyre_loop *, struct probe *),
                        void *context) {
    *probe = (struct probe){.then = then, .context = context};
    gyre_timer_init(&probe->timer, record_firing, probe);
    return &probe->timer;
}

static size_t count_input(gyre_conn *conn, const void *bytes, size_t len) {
    (void)bytes;
    struct line *line = gyre_conn_context(conn);
    line->received += len;
    return len;
}

static void record_close(gyre_conn *conn, gyre_close_reason reason, int error) {
    (void)error;
    struct line *line = gyre_conn_context(conn);
    line->closes++;
    line->reason = reason;
}

void line_open(struct line *line, gyre_loop *loop, gyre_ns idle_timeout) {
    int ends[2];
    require_ok(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends));
    *line = (struct line){.peer = ends[1]};
    gyre_conn_options options = {
        .on_data = count_input,
        .on_close = record_close,
        .idle_timeout = idle_timeout,
        .context = line,
    };
    require_ok(gyre_conn_adopt(&line->conn, loop, ends[0], &options));
    require_ok(gyre_loop_step(loop, 0));
}

void line_send_byte(const struct line *line) {
    require(write(line->peer, "x", 1) == 1);
}

void count_call(gyre_loop *loop, void *counter) {
    (void)loop;
    count_release(counter);
}

void count_release(void *counter) {
    ++*(size_t *)counter;
}

void stop_call(gyre_loop *loop, void *unused) {
    (void)unused;
    gyre_loop_stop(loop);
}

gyre_stats stats_of(const gyre_loop *loop) {
    gyre_stats stats;
    gyre_loop_stats(&stats, loop);
    return stats;
}

void await_count(const atomic_size_t *count, size_t least) {
    for (gyre_ns limit = real_now() + GYRE_SEC(30); *count < least; real_sleep(GYRE_US(100))) {
        require(real_now() < limit);
    }
}
