/* Delayed calls that are tied to a connection. */
#include "io/conn/conn.h"

#include <errno.h>
#include <stdlib.h>

/* The list has a single pointer for its head, which is all that an idle connection pays. */
struct gyre__conn_call {
    gyre_timer timer;
    struct gyre__conn_call *next;
    struct gyre__conn_call **pointer_here;
    gyre_conn *conn;
    gyre_conn_fn *fn;
    gyre_release_fn *release;
};

static void finish(gyre_loop *loop, gyre_timer *timer) {
    (void)loop;
    struct gyre__conn_call *call = GYRE__OWNER(timer, struct gyre__conn_call, timer);
    *call->pointer_here = call->next;
    if (call->next) {
        call->next->pointer_here = call->pointer_here;
    }
    gyre__conn_announce(call->conn); /* timers run before an adopted connection first settles */
    if (!call->conn->ended) {
        call->fn(call->conn, timer->data);
    }
    if (call->release) {
        call->release(timer->data);
    }
    free(call);
}

int gyre_conn_call_after(gyre_conn *conn, gyre_ns delay, gyre_conn_fn *fn, void *data,
                         gyre_release_fn *release) {
    if (!fn) {
        return -EINVAL;
    }
    if (conn->ended) {
        return -EPIPE;
    }
    struct gyre__conn_call *call = malloc(sizeof *call);
    if (!call) {
        return -ENOMEM;
    }
    *call = (struct gyre__conn_call){
        .next = conn->calls,
        .pointer_here = &conn->calls,
        .conn = conn,
        .fn = fn,
        .release = release,
    };
    if (call->next) {
        call->next->pointer_here = &call->next;
    }
    conn->calls = call;
    gyre_timer_init(&call->timer, finish, data);
    gyre_timer_start(gyre__conn_loop(conn), &call->timer, delay);
    return 0;
}

void gyre__conn_drop_calls(gyre_conn *conn) {
    for (struct gyre__conn_call *call = conn->calls, *next; call; call = next) {
        next = call->next;
        gyre_timer_stop(gyre__conn_loop(conn), &call->timer);
        finish(gyre__conn_loop(conn), &call->timer);
    }
}
