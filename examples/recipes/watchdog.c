/* An echo server that reports to systemd, and feeds its watchdog. Usage: watchdog ADDRESS
 *
 *   [Service]
 *   Type=notify
 *   WatchdogSec=10
 *   Restart=on-failure
 *
 * The watchdog is fed by a timer on the loop, not by a thread: if a callback hangs, the feeding
 * stops and systemd restarts the service. Outside systemd, sd_notify does nothing. */
#include <gyre/gyre.h>
#include <systemd/sd-daemon.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void notify(const char *state) {
    int error = sd_notify(0, state);
    if (error < 0) {
        (void)fprintf(stderr, "cannot send %s: %s\n", state, strerror(-error));
    }
}

static void feed_watchdog(gyre_loop *loop, gyre_timer *timer) {
    (void)loop;
    (void)timer;
    notify("WATCHDOG=1");
}

static void on_sigterm(gyre_loop *loop, int number, void *listener) {
    (void)loop;
    (void)number;
    notify("STOPPING=1");
    gyre_listener_drain(listener, GYRE_SEC(60)); /* less than TimeoutStopSec, by default 90 */
}

static size_t echo(gyre_conn *conn, const void *bytes, size_t len) {
    if (gyre_conn_write(conn, bytes, len) < 0) {
        gyre_conn_abort(conn);
    }
    return len;
}

static void check(int error, const char *what) {
    if (error < 0) {
        (void)fprintf(stderr, "cannot %s: %s\n", what, gyre_strerror(error));
        exit(EXIT_FAILURE);
    }
}

int main(int argc, char **argv) {
    if (argc != 2) {
        (void)fputs("usage: watchdog ADDRESS, such as 127.0.0.1:7000\n", stderr);
        return EXIT_FAILURE;
    }
    gyre_loop *loop;
    check(gyre_loop_new(&loop, NULL), "make a loop");
    gyre_conn_options conn = {.on_data = echo, .idle_timeout = GYRE_SEC(60)};
    gyre_listener *listener;
    check(gyre_listen(&listener, loop, argv[1], &conn, NULL), "listen");
    check(gyre_signal_start(NULL, loop, SIGTERM, on_sigterm, listener), "watch for SIGTERM");

    /* In the background, the timer goes on through the drain, yet lets the loop end after it. */
    gyre_timer timer;
    gyre_timer_init(&timer, feed_watchdog, NULL);
    gyre_timer_set_background(loop, &timer, true);
    uint64_t microseconds;
    int enabled = sd_watchdog_enabled(0, &microseconds);
    check(enabled, "read WATCHDOG_USEC and WATCHDOG_PID");
    if (enabled) {
        gyre_timer_repeat(loop, &timer, 0, GYRE_US(microseconds) / 2);
    }

    notify("READY=1"); /* only now, since the units that depend on this one start on it */
    check(gyre_loop_run(loop), "run");
    gyre_loop_free(loop);
    return EXIT_SUCCESS;
}
