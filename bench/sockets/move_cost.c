/* The CPU time to move a connection between two loops, or to accept one.
 *
 * One thread steps both loops, and only their steps are timed. Either way the time ends when the
 * connection is waiting for input again. Each then echoes a request, to show that it is. */
#include "sockets/client.h"

#include <gyre/gyre.h>
#include <stdio.h>
#include <unistd.h>

enum {
    LARGEST_BATCH = 1000
};

static gyre_loop *loops[2];
static gyre_conn *conns[LARGEST_BATCH];
static size_t opened, moved, echoed, closed;

static void on_open(gyre_conn *conn) {
    conns[opened++] = conn;
}

static void on_moved(gyre_conn *conn) {
    (void)conn;
    moved++;
}

static size_t on_data(gyre_conn *conn, const void *bytes, size_t len) {
    bench_check(gyre_conn_write(conn, bytes, len), "gyre_conn_write");
    echoed += len / CLIENT_SMALL_REQUEST;
    return len;
}

static void on_close(gyre_conn *conn, gyre_close_reason reason, int error) {
    (void)conn, (void)reason, (void)error;
    closed++;
}

static void step_until(gyre_loop *loop, const size_t *count, size_t goal) {
    while (*count < goal) {
        bench_check(gyre_loop_step(loop, 0), "gyre_loop_step");
    }
}

static void move_all(size_t batch) {
    for (size_t i = 0; i < batch; i++) {
        bench_check(gyre_conn_move(conns[i], loops[1], on_moved), "gyre_conn_move");
    }
    gyre_stats stats;
    do {
        bench_check(gyre_loop_step(loops[0], 0), "gyre_loop_step");
        gyre_loop_stats(&stats, loops[0]);
    } while (stats.connections > 0);
    step_until(loops[1], &moved, batch);
}

/* Returns the nanoseconds that the chosen part took. */
static int64_t serve_batch(size_t batch, bool moves) {
    static int fds[LARGEST_BATCH];
    static const char *requests[LARGEST_BATCH];
    opened = moved = echoed = closed = 0;
    for (size_t i = 0; i < batch; i++) {
        fds[i] = client_connect();
        client_reset_on_close(fds[i]);
    }
    int64_t began = bench_thread_cpu();
    step_until(loops[0], &opened, batch);
    if (moves) {
        began = bench_thread_cpu();
        move_all(batch);
    }
    int64_t spent = bench_thread_cpu() - began;

    for (size_t i = 0; i < batch; i++) {
        requests[i] = client_send(fds[i]);
    }
    step_until(loops[moves], &echoed, batch);
    for (size_t i = 0; i < batch; i++) {
        client_await(fds[i], requests[i]);
        close(fds[i]);
    }
    step_until(loops[moves], &closed, batch);
    bench_check(gyre_loop_step(loops[0], 0), "gyre_loop_step"); /* the listener hears of it */
    return spent;
}

int main(int argc, char **argv) {
    int64_t batch = 100, count = 5000;
    const char *variant = "move";
    const struct bench_option options[] = {
        {"variant", "accept or move", NULL, 0, 0, &variant},
        {"batch", "connections at a time", &batch, 1, LARGEST_BATCH, NULL},
        {"count", "connections in all", &count, 1, 1000000, NULL},
        {0},
    };
    bench_parse(argc, argv, "Times moving a connection, or accepting one.", options);
    bool moves = bench_choose(variant, (const char *[]){"accept", "move", NULL}) == 1;
    for (size_t i = 0; i < 2; i++) {
        bench_check(gyre_loop_new(&loops[i], NULL), "gyre_loop_new");
    }
    const gyre_conn_options echo = {
        .on_open = on_open, .on_data = on_data, .on_close = on_close, .idle_timeout = GYRE_SEC(60)};
    gyre_listener *listener;
    bench_check(gyre_listen(&listener, loops[0], "127.0.0.1:0", &echo, NULL), "gyre_listen");
    client_port = gyre_listener_port(listener);
    client_server_pid = getpid();
    client_init(count * NS_PER_MS);

    (void)serve_batch((size_t)batch, moves);
    int64_t spent = 0, done = 0;
    for (; done < count; done += batch) {
        spent += serve_batch((size_t)batch, moves);
    }
    printf("cpu_us=%.4f\n", (double)spent / (double)done / NS_PER_US);
    gyre_loop_free(loops[0]);
    gyre_loop_free(loops[1]);
    return 0;
}
