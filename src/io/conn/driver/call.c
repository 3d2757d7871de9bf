#include "io/conn/driver/call.h"
#include "base/invalid.h"
#include "io/conn/stream/input.h"

#include <limits.h>
#include <stdlib.h>

struct gyre__conn_call {
    gyre_timer timer;
    struct gyre__conn_call *next;
    struct gyre__conn_call **pointer_here;
    gyre_conn *conn;
    gyre_conn_fn *fn; /* NULL once cancelled */
    gyre_release_fn *release;
    gyre_ns deadline; /* these two serve a move */
    struct gyre__conn_call *next_due;
};

static struct gyre__conn_call *latest_call(const gyre_conn *conn) {
    return GYRE__PART(conn, calls);
}

static void finish(gyre_loop *loop, gyre_timer *timer) {
    struct gyre__conn_call *call = GYRE__OWNER(timer, struct gyre__conn_call, timer);
    gyre__conn_announce(call->conn); /* timers run before an adopted connection first settles */
    if (call->conn->is_moving) {
        return; /* it is made on the new loop */
    }
    gyre_timer_stop(loop, timer); /* on_open may have cancelled this very call */
    *call->pointer_here = call->next;
    if (call->next) {
        call->next->pointer_here = call->pointer_here;
    }
    if (call->fn && !gyre__conn_has_ended(call->conn)) {
        GYRE__TIMED(loop, "call", call->fn, call->fn(call->conn, timer->data));
    }
    if (call->release) {
        GYRE__TIMED(loop, "release", call->release, call->release(timer->data));
    }
    free(call);
}

int gyre_conn_call_after(gyre_conn *conn, gyre_ns delay, gyre_conn_fn *fn, void *data,
                         gyre_release_fn *release) {
    if (!fn) {
        return gyre__invalid("fn must not be NULL");
    }
    if (gyre__conn_has_ended(conn)) {
        return -EPIPE;
    }
    struct gyre__parts *parts = gyre__conn_parts(conn);
    struct gyre__conn_call *call = parts ? malloc(sizeof *call) : NULL;
    if (!call) {
        return -ENOMEM;
    }
    *call = (struct gyre__conn_call){
        .next = parts->calls,
        .pointer_here = &parts->calls,
        .conn = conn,
        .fn = fn,
        .release = release,
    };
    if (call->next) {
        call->next->pointer_here = &call->next;
    }
    parts->calls = call;
    gyre__timer_init_internal(&call->timer, finish, data);
    /* It is the connection that keeps the loop alive, or does not. */
    gyre_timer_set_background(gyre__conn_loop(conn), &call->timer, true);
    gyre_timer_start(gyre__conn_loop(conn), &call->timer, delay);
    return 0;
}

int gyre_conn_call_cancel(gyre_conn *conn, gyre_conn_fn *fn, void *data) {
    struct gyre__conn_call *call = fn ? latest_call(conn) : NULL;
    while (call && (call->fn != fn || call->timer.data != data)) {
        call = call->next;
    }
    if (!call) {
        return -ENOENT;
    }
    call->fn = NULL;
    gyre_timer_start(gyre__conn_loop(conn), &call->timer, 0); /* no callback runs inside a call */
    return 0;
}

void gyre__conn_drop_calls(gyre_conn *conn) {
    for (struct gyre__conn_call *call = latest_call(conn), *next; call; call = next) {
        next = call->next;
        finish(gyre__conn_loop(conn), &call->timer);
    }
}

void gyre__conn_stop_calls(gyre_conn *conn) {
    for (struct gyre__conn_call *call = latest_call(conn); call; call = call->next) {
        call->deadline = gyre__timer_deadline(&call->timer);
        gyre_timer_stop(gyre__conn_loop(conn), &call->timer);
    }
}

/* Where deadlines are equal, `older` goes first. */
static struct gyre__conn_call *merge(struct gyre__conn_call *older, struct gyre__conn_call *newer) {
    struct gyre__conn_call *first = NULL;
    struct gyre__conn_call **end = &first;
    while (older && newer) {
        struct gyre__conn_call **sooner = newer->deadline < older->deadline ? &newer : &older;
        *end = *sooner;
        end = &(*sooner)->next_due;
        *sooner = *end;
    }
    *end = older ? older : newer;
    return first;
}

/* Timers that are overdue run in the order of their starting, so this sorts the calls first. Run i
 * of the merge sort has 2^i calls or none. */
void gyre__conn_start_calls(gyre_conn *conn) {
    struct gyre__conn_call *runs[sizeof(size_t) * CHAR_BIT];
    size_t count = 0;
    for (struct gyre__conn_call *call = latest_call(conn); call; call = call->next) {
        struct gyre__conn_call *run = call;
        size_t i = 0;
        for (call->next_due = NULL; i < count && runs[i]; runs[i++] = NULL) {
            run = merge(run, runs[i]);
        }
        runs[i] = run;
        count += i == count;
    }
    struct gyre__conn_call *due = NULL;
    for (size_t i = 0; i < count; i++) {
        due = merge(due, runs[i]);
    }
    for (; due; due = due->next_due) {
        gyre_timer_start_at(gyre__conn_loop(conn), &due->timer, due->deadline);
    }
}
