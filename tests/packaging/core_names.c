/* Pins the source-level API that every release keeps: this compiles only while each core name
 * has exactly its type. Run, it prints the version of the headers. */
#include <gyre/gyre.h>
#include <gyre/version.h>

#include <stdio.h>

// NOLINTNEXTLINE(bugprone-macro-parentheses): a type name cannot stand in parentheses
#define HAS_TYPE(value, type) _Static_assert(_Generic((value), type : 1, default : 0), #value)
#define FIELD(type, name) (((type *)NULL)->name)

HAS_TYPE((gyre_ns)0, int64_t);
HAS_TYPE(GYRE_US(1), gyre_ns);
HAS_TYPE(GYRE_MS(1), gyre_ns);
HAS_TYPE(GYRE_SEC(0.5), gyre_ns);
_Static_assert(GYRE_US(2) == 2000 && GYRE_MS(2) == 2000000 && GYRE_SEC(3) == 3000000000, "units");
_Static_assert(GYRE_NEVER - 1 == INT64_MAX - 1, "never");

_Static_assert(GYRE_VERSION_AT_LEAST(0, 1, 0), "the first release");
_Static_assert(!GYRE_VERSION_AT_LEAST(GYRE_VERSION_MAJOR, GYRE_VERSION_MINOR + 1, 0), "the next");

/* ---- The loop ---- */

_Static_assert(GYRE_BACKEND_AUTO == 0 && GYRE_BACKEND_IO_URING == 1 && GYRE_BACKEND_EPOLL == 2,
               "backends");
_Static_assert(GYRE_CLOCK_MONOTONIC == 0 && GYRE_CLOCK_BOOTTIME == 1 && GYRE_CLOCK_VIRTUAL == 2,
               "clocks");

HAS_TYPE(FIELD(struct gyre_loop_options, backend), gyre_backend);
HAS_TYPE(FIELD(gyre_loop_options, clock), gyre_clock);
HAS_TYPE(FIELD(gyre_loop_options, tick), gyre_ns);

HAS_TYPE(gyre_loop_new, int (*)(gyre_loop **, const gyre_loop_options *));
HAS_TYPE(gyre_loop_run, int (*)(struct gyre_loop *));
HAS_TYPE(gyre_loop_step, int (*)(gyre_loop *, gyre_ns));
HAS_TYPE(gyre_loop_advance, int (*)(gyre_loop *, gyre_ns));
HAS_TYPE(gyre_loop_stop, void (*)(gyre_loop *));
HAS_TYPE(gyre_loop_free, void (*)(gyre_loop *));
HAS_TYPE(gyre_loop_now, gyre_ns (*)(const gyre_loop *));
HAS_TYPE(gyre_loop_backend, gyre_backend (*)(const gyre_loop *));
HAS_TYPE(gyre_loop_post, int (*)(gyre_loop *, void (*)(gyre_loop *, void *), void *));

/* ---- Timers ---- */

_Static_assert(sizeof(gyre_timer) <= 48, "a timer is small enough to embed anywhere");
HAS_TYPE(FIELD(struct gyre_timer, data), void *);
HAS_TYPE((gyre_timer_fn *)NULL, void (*)(gyre_loop *, gyre_timer *));

HAS_TYPE(gyre_timer_init, void (*)(gyre_timer *, gyre_timer_fn *, void *));
HAS_TYPE(gyre_timer_start, void (*)(gyre_loop *, gyre_timer *, gyre_ns));
HAS_TYPE(gyre_timer_start_at, void (*)(gyre_loop *, gyre_timer *, gyre_ns));
HAS_TYPE(gyre_timer_repeat, void (*)(gyre_loop *, gyre_timer *, gyre_ns, gyre_ns));
HAS_TYPE(gyre_timer_stop, void (*)(gyre_loop *, gyre_timer *));
HAS_TYPE(gyre_timer_pending, bool (*)(const gyre_timer *));

/* ---- Connections ---- */

_Static_assert(GYRE_CLOSE_DONE == 0 && GYRE_CLOSE_ERROR == 1 && GYRE_CLOSE_LOOP_FREED == 2 &&
                   GYRE_CLOSE_IDLE_TIMEOUT == 3,
               "close reasons");
_Static_assert(GYRE_TIMEOUT_IDLE == 0 && GYRE_TIMEOUT_READ == 1 && GYRE_TIMEOUT_WRITE == 2 &&
                   GYRE_TIMEOUT_DEADLINE == 3,
               "timeouts");

HAS_TYPE(FIELD(struct gyre_conn_options, on_open), void (*)(struct gyre_conn *));
HAS_TYPE(FIELD(gyre_conn_options, on_data), size_t (*)(gyre_conn *, const void *, size_t));
HAS_TYPE(FIELD(gyre_conn_options, on_eof), void (*)(gyre_conn *));
HAS_TYPE(FIELD(gyre_conn_options, on_drain), void (*)(gyre_conn *));
HAS_TYPE(FIELD(gyre_conn_options, on_timeout), bool (*)(gyre_conn *, gyre_timeout));
HAS_TYPE(FIELD(gyre_conn_options, on_close), void (*)(gyre_conn *, gyre_close_reason, int));
HAS_TYPE(FIELD(gyre_conn_options, idle_timeout), gyre_ns);
HAS_TYPE(FIELD(gyre_conn_options, read_timeout), gyre_ns);
HAS_TYPE(FIELD(gyre_conn_options, write_timeout), gyre_ns);
HAS_TYPE(FIELD(gyre_conn_options, connect_timeout), gyre_ns);
HAS_TYPE(FIELD(gyre_conn_options, context), void *);

HAS_TYPE((gyre_listen_options *)NULL, struct gyre_listen_options *);
HAS_TYPE(gyre_listen, int (*)(gyre_listener **, gyre_loop *, const char *,
                              const gyre_conn_options *, const gyre_listen_options *));
HAS_TYPE(gyre_listener_port, int (*)(const struct gyre_listener *));
HAS_TYPE(gyre_listener_close, void (*)(gyre_listener *));
HAS_TYPE(gyre_connect, int (*)(gyre_conn **, gyre_loop *, const char *, const gyre_conn_options *));

HAS_TYPE(gyre_conn_write, int (*)(gyre_conn *, const void *, size_t));
HAS_TYPE(gyre_conn_congested, bool (*)(const gyre_conn *));
HAS_TYPE(gyre_conn_pause, void (*)(gyre_conn *));
HAS_TYPE(gyre_conn_resume, void (*)(gyre_conn *));
HAS_TYPE(gyre_conn_hold, void (*)(gyre_conn *));
HAS_TYPE(gyre_conn_release, void (*)(gyre_conn *));
HAS_TYPE(gyre_conn_set_timeout, void (*)(gyre_conn *, gyre_timeout, gyre_ns));
HAS_TYPE(gyre_conn_shutdown, void (*)(gyre_conn *));
HAS_TYPE(gyre_conn_close, void (*)(gyre_conn *));
HAS_TYPE(gyre_conn_abort, void (*)(gyre_conn *));

HAS_TYPE(gyre_conn_loop, gyre_loop *(*)(const gyre_conn *));
HAS_TYPE(gyre_conn_context, void *(*)(const gyre_conn *));
HAS_TYPE(gyre_conn_data, void *(*)(const gyre_conn *));
HAS_TYPE(gyre_conn_set_data, void (*)(gyre_conn *, void *));
HAS_TYPE(gyre_conn_id, uint64_t (*)(const gyre_conn *));
HAS_TYPE(gyre_conn_find, gyre_conn *(*)(gyre_loop *, uint64_t));

int main(void) {
    printf("%d.%d.%d\n", GYRE_VERSION_MAJOR, GYRE_VERSION_MINOR, GYRE_VERSION_PATCH);
    return 0;
}
