/* The server: checks what each client sends and how its connection ends, and at last itself. */
#include "soak/soak.h"

#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REVIEW_PERIOD GYRE_MS(100)
#define HALF_CLOSER_PAUSE GYRE_MS(300)

enum {
    REPLY_PIECE = 4096,
    HEAP_ALLOWANCE = 6 * 1024 * 1024, /* the loop keeps its tables, and 4 MiB of spare buffers */
};

static struct {
    struct board *board;
    gyre_listener *listeners[LISTENERS + 1];
    gyre_timer review;
    size_t sessions;
    size_t fds_at_start;
    size_t heap_at_start;
} server;

struct session {
    struct plan plan; /* its gain is 0 until it has arrived */
    size_t received;
};

/* ---- Connections ---- */

static void open_session(gyre_conn *conn) {
    struct session *session = calloc(1, sizeof *session);
    check(session, "no memory for a session");
    gyre_conn_set_data(conn, session);
    server.sessions++;
}

static void resume(gyre_conn *conn, void *data) {
    (void)data;
    gyre_conn_resume(conn);
}

static void prepare_for(gyre_conn *conn, enum manner manner) {
    if (manner == TALKER) {
        gyre_conn_set_timeout(conn, GYRE_TIMEOUT_READ, SHORT_TIMEOUT);
    } else if (manner == STALLER) {
        gyre_conn_set_timeout(conn, GYRE_TIMEOUT_IDLE, SHORT_TIMEOUT);
    } else if (manner == NON_READER) {
        gyre_conn_set_timeout(conn, GYRE_TIMEOUT_WRITE, SHORT_TIMEOUT);
    } else if (manner == HALF_CLOSER) {
        gyre_conn_pause(conn);
        int error = gyre_conn_call_after(conn, HALF_CLOSER_PAUSE, resume, NULL, NULL);
        check(error == 0, "a delayed call: %s", strerror(-error));
    }
}

static size_t take_plan(gyre_conn *conn, struct plan *plan, const void *bytes, size_t len) {
    if (len < sizeof *plan) {
        return 0;
    }
    memcpy(plan, bytes, sizeof *plan);
    check(plan->manner < MANNERS && plan->gain > 0 && plan->gain <= REPLY_PIECE,
          "a plan arrived damaged");
    prepare_for(conn, plan->manner);
    return sizeof *plan;
}

static size_t answer(gyre_conn *conn, const void *bytes, size_t len) {
    struct session *session = gyre_conn_data(conn);
    struct plan *plan = &session->plan;
    if (plan->gain == 0) {
        return take_plan(conn, plan, bytes, len);
    }
    size_t most = REPLY_PIECE / (size_t)plan->gain;
    len = len < most ? len : most;
    check(session->received + len <= plan->length &&
              stream_matches(bytes, len, plan->key, session->received),
          "the server got wrong bytes after %zu of %u", session->received, plan->length);
    char reply[REPLY_PIECE];
    stream_fill(reply, len * plan->gain, ~plan->key, session->received * plan->gain);
    int error = gyre_conn_write(conn, reply, len * plan->gain);
    if (error == -ENOBUFS && server.board->surge != SURGE_NONE) {
        return 0; /* it is throttled, and the input comes again once there is room */
    }
    check(error == 0 || (error == -EPIPE && plan->manner == RESETTER), "a write: %s",
          strerror(-error));
    session->received += len;
    return len;
}

static bool is_right_ending(const struct session *session, gyre_close_reason reason) {
    if (session->plan.gain == 0 || session->plan.manner == RESETTER) {
        return reason == GYRE_CLOSE_ERROR;
    }
    if (session->plan.manner == NON_READER) {
        return reason == GYRE_CLOSE_WRITE_TIMEOUT;
    }
    if (session->plan.manner == STALLER) {
        return reason == GYRE_CLOSE_IDLE_TIMEOUT;
    }
    if (session->plan.manner == TALKER && reason == GYRE_CLOSE_READ_TIMEOUT) {
        return true; /* only the client knows whether it was late */
    }
    return reason == GYRE_CLOSE_DONE && session->received == session->plan.length;
}

static void close_session(gyre_conn *conn, gyre_close_reason reason, int error) {
    struct session *session = gyre_conn_data(conn);
    check(session, "on_close ran twice, or without on_open");
    check(is_right_ending(session, reason), "manner %d ended with %s (%s) after %zu bytes of %u",
          session->plan.manner, gyre_close_reason_name(reason), strerror(-error), session->received,
          session->plan.length);
    gyre_conn_set_data(conn, NULL);
    free(session);
    server.sessions--;
}

static void cannot_accept(gyre_listener *listener, void *context, int error) {
    (void)listener, (void)context;
    fail_soak("accepting: %s", strerror(-error));
}

static const gyre_conn_options usual_options = {.on_open = open_session,
                                                .on_data = answer,
                                                .on_close = close_session,
                                                .idle_timeout = GYRE_SEC(3600),
                                                .write_timeout = GYRE_SEC(3600),
                                                .high_mark = SMALL_SOCKET_BUFFER};

/* Small buffers, so that slow readers back up into gyre's own. */
static gyre_listener *open_listener(gyre_loop *loop, gyre_conn_options conn) {
    const gyre_listen_options options = {.on_error = cannot_accept};
    gyre_listener *listener;
    long error = gyre_listen(&listener, loop, "127.0.0.1:0", &conn, &options);
    if (error == 0) {
        error = or_errno(setsockopt(gyre_listener_fd(listener), SOL_SOCKET, SO_SNDBUF,
                                    &(int){SMALL_SOCKET_BUFFER}, sizeof(int)));
    }
    check(error == 0, "listening: %s", strerror((int)-error));
    return listener;
}

/* ---- The server's own state ---- */

static size_t heap_in_use(void) {
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static size_t resident_bytes(void) {
    FILE *file = fopen("/proc/self/statm", "re");
    size_t pages;
    check(file && fscanf(file, "%*u %zu", &pages) == 1, "cannot read /proc/self/statm");
    (void)fclose(file);
    return pages * (size_t)sysconf(_SC_PAGESIZE);
}

static void check_back_at_start(const gyre_stats *stats) {
    size_t fds = count_open_fds();
    long long heap_growth = (long long)heap_in_use() - (long long)server.heap_at_start;
    check(server.sessions == 0, "%zu connections never got on_close", server.sessions);
    check(stats->bytes_buffered == 0, "bytes are buffered for no connection");
    check(fds == server.fds_at_start, "%zu fds are open, from %zu", fds, server.fds_at_start);
    check(heap_growth <= HEAP_ALLOWANCE, "the heap has grown by %lld KiB", heap_growth / 1024);
    say("with the clients gone: %zu fds as at the start, heap %+lld KiB", fds, heap_growth / 1024);
}

static void review(gyre_loop *loop, gyre_timer *timer) {
    gyre_stats stats;
    gyre_loop_stats(&stats, loop);
    server.board->connections = stats.connections;
    server.board->bytes = stats.bytes_received + stats.bytes_sent;
    server.board->timers_fired = timers_fired();
    size_t heap = heap_in_use();
    surge_review(server.board, &stats,
                 heap > server.heap_at_start ? heap - server.heap_at_start : 0, timers_lateness());
    if (server.board->surge == SURGE_NONE) {
        server.board->resident_bytes = resident_bytes();
    }
    if (server.board->clients_gone && stats.connections == 0) {
        check_back_at_start(&stats);
        for (size_t i = 0; i <= SURGE_LISTENER; i++) {
            gyre_listener_close(server.listeners[i]);
        }
        gyre_timer_stop(loop, timer);
        timers_wind_down(loop);
    }
}

void run_server(struct board *board, uint64_t seed) {
    size_t fds_without_loop = count_open_fds();
    gyre_loop *loop;
    int error = gyre_loop_new(&loop, &(gyre_loop_options){.max_buffered = MAX_BUFFERED});
    check(error == 0, "making the loop: %s", strerror(-error));
    server.board = board;
    for (size_t i = 0; i <= SURGE_LISTENER; i++) {
        server.listeners[i] = open_listener(loop, i < LISTENERS ? usual_options : surge_options());
        board->addresses[i] = *gyre_listener_address(server.listeners[i]);
    }
    timers_begin(loop, seed);
    gyre_timer_init(&server.review, review, NULL);
    gyre_timer_repeat(loop, &server.review, 0, REVIEW_PERIOD);
    server.fds_at_start = count_open_fds();
    server.heap_at_start = heap_in_use();
    board->ready = true;

    error = gyre_loop_run(loop);
    check(error == 0, "running the loop: %s", strerror(-error));
    timers_end();
    board->timers_fired = timers_fired();
    gyre_loop_free(loop);
    check(count_open_fds() == fds_without_loop, "freeing the loop left fds open");
}
