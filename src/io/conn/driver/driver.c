#include "io/conn/driver/driver.h"
#include "io/conn/driver/disk.h"
#include "io/conn/driver/expiry.h"
#include "io/conn/driver/finish.h"
#include "io/conn/driver/move.h"
#include "io/conn/policy/bandwidth.h"
#include "io/conn/policy/lengths.h"
#include "io/conn/policy/timeout.h"
#include "io/conn/stream/disk.h"
#include "io/conn/stream/filter.h"
#include "io/conn/stream/filter_input.h"
#include "io/conn/stream/input.h"
#include "io/conn/stream/read.h"
#include "io/conn/stream/send.h"
#include "io/conn/stream/write.h"

#include <stdlib.h>

/* ---- When a connection has run its course ---- */

static bool is_between_requests(const gyre_conn *conn) {
    const struct gyre__stack *stack = gyre__conn_stack(conn);
    return gyre__conn_takes_input(conn) && conn->holds == 0 && !gyre__conn_owes(conn) &&
           !conn->inbox && !conn->queue && !gyre__conn_is_dialling(conn) &&
           !gyre__conn_handler(conn) && gyre__stack_is_ready(stack) &&
           !gyre__stack_has_input(stack) &&
           gyre__timeout_first_request_end(conn) <= gyre_loop_now(gyre__conn_loop(conn)) &&
           !gyre__conn_input_has_arrived(conn);
}

static void close_if_due(gyre_conn *conn) {
    bool closes_at_eof = conn->input == GYRE__INPUT_PASSED && !gyre__conn_hears_of_eof(conn);
    if ((closes_at_eof && !gyre__conn_owes(conn)) ||
        (conn->closes_when_idle && is_between_requests(conn))) {
        gyre_conn_close(conn);
    }
}

/* Whether both directions have run their course. Only a socket has a reset for lingering to
 * prevent. */
static bool is_done(const gyre_conn *conn) {
    if (conn->output != GYRE__OUTPUT_FINISHED && conn->output != GYRE__OUTPUT_ABSENT) {
        return false;
    }
    if (gyre__conn_is_open(conn)) {
        return conn->input == GYRE__INPUT_PASSED || conn->input == GYRE__INPUT_ABSENT;
    }
    return conn->input != GYRE__INPUT_OPEN || !gyre__conn_transport(conn)->is_socket;
}

/* Bytes come before the error. But a paused connection may be waiting for output that will never
 * leave, so it ends at once, and on_close is shown its input. */
static bool has_input_to_deliver(const gyre_conn *conn) {
    const struct gyre__stack *stack = gyre__conn_stack(conn);
    bool is_stuck = stack && stack->layers[stack->count - 1].bypass > 0;
    return gyre__conn_is_open(conn) && conn->pauses == 0 && !is_stuck &&
           (conn->input == GYRE__INPUT_OPEN || conn->input == GYRE__INPUT_IN_FILTERS ||
            conn->input == GYRE__INPUT_ENDED || gyre__conn_has_undelivered(conn));
}

static void end_if_due(gyre_conn *conn) {
    if (conn->failed) {
        if (!has_input_to_deliver(conn)) {
            gyre__conn_end(conn, GYRE__END_ERROR, -(int)conn->error_number);
        }
    } else if (is_done(conn)) {
        gyre__conn_end(conn, (enum gyre__cause)conn->cause, 0);
    }
}

/* ---- What the backend is asked for ---- */

static unsigned wishes(const gyre_conn *conn) {
    if (conn->lingers_in_batch) {
        return 0;
    }
    const struct gyre__handler *handler = gyre__conn_handler(conn);
    unsigned writable = conn->sender == GYRE__SENDER_BLOCKED && !conn->failed ? GYRE__WRITABLE : 0;
    if (!gyre__conn_is_receiving(conn)) {
        return GYRE__FAILED | GYRE__EDGE | writable;
    }
    if (!gyre__conn_transport(conn)->is_socket || (handler && handler->reads_itself) ||
        gyre__bandwidth_is_limited(conn, GYRE__IN)) {
        return GYRE__READABLE | writable;
    }
    return writable ? GYRE__DATA | GYRE__WRITABLE | GYRE__EDGE : GYRE__DATA;
}

static bool is_connected(const gyre_conn *conn) {
    return !gyre__conn_has_ended(conn) && conn->handle.fd >= 0;
}

/* Ends the connection if sending has left it nothing to wait for, and otherwise waits for that. */
static void follow_up_sending(gyre_conn *conn) {
    if (!gyre__conn_has_ended(conn)) {
        end_if_due(conn);
    }
    if (gyre__conn_is_on_disk(conn)) {
        gyre__disk_follow_up(conn);
        return;
    }
    unsigned wanted = wishes(conn);
    if (!gyre__conn_has_ended(conn) && wanted != conn->handle.wanted) {
        int error = gyre__handle_want(gyre__conn_loop(conn), &conn->handle, wanted);
        if (error < 0) {
            gyre__conn_end(conn, GYRE__END_ERROR, error);
        }
    }
}

/* ---- Settling ---- */

static void tell_news(gyre_conn *conn) {
    gyre__conn_announce(conn);
    gyre__conn_report_output(conn);
    gyre__conn_offer_due(conn);
    if (gyre__conn_stack(conn)) {
        gyre__stack_settle(gyre__conn_stack(conn));
        gyre__conn_announce(conn);
        gyre__conn_offer_due(conn);
    }
    if (gyre__conn_owner_has_news(conn) && !conn->is_moving) {
        conn->profile->origin.owner->ops->settle(conn);
    }
}

static void run_on_flush(gyre_conn *conn) {
    conn->flush_due = false;
    if (gyre__conn_is_open(conn)) {
        GYRE__CONN_TELL(conn, on_flush);
    }
}

/* Whatever ends the connection in here also unsettles it for the next pass. */
static void bring_up_to_date(gyre_conn *conn) {
    tell_news(conn);
    if (!gyre_timer_pending(&conn->timer) &&
        !conn->is_moving) { /* or else nothing can have run out */
        gyre__conn_act_on_timeouts(conn);
    }
    if (gyre__conn_is_on_disk(conn)) {
        gyre__conn_serve_disk(conn);
    }
    if (conn->flush_due && !conn->is_moving) {
        run_on_flush(conn);
    }
    if (conn->is_moving) {
        return; /* the new loop does the rest */
    }
    close_if_due(conn);
    if (is_connected(conn)) {
        /* Many pause until a piece has been sent. If that is at once, the kernel need not know. */
        if (gyre__conn_send(conn) && conn->pauses != 0) {
            gyre__conn_report_output(conn);
        }
        follow_up_sending(conn);
    }
    gyre__conn_set_timer(conn);
}

/* The result of a send, one turn away, decides between FIN and reset. */
static bool can_finish(const gyre_conn *conn) {
    return conn->life == GYRE__LIFE_ENDED && (conn->sender != GYRE__SENDER_SENDING || conn->resets);
}

void gyre__conn_settle_now(gyre_conn *conn) {
    if (!gyre__conn_has_ended(conn)) {
        bring_up_to_date(conn);
    }
    if (!can_finish(conn) || (gyre__conn_is_on_disk(conn) && !gyre__conn_wind_up_disk(conn))) {
        return;
    }
    gyre_loop *loop = gyre__conn_loop(conn);
    if (conn->rescues && gyre__handle_is_receiving(loop, &conn->handle)) {
        /* What that receive has taken comes before what is still in the kernel. */
        (void)gyre__handle_want(loop, &conn->handle, 0);
        gyre__handle_unsettle(loop, &conn->handle);
    } else {
        gyre__conn_finish(conn);
    }
}

/* A timeout does not wait its turn behind a crowd that has output to send. */
static void timer_fired(gyre_loop *loop, gyre_timer *timer) {
    gyre_conn *conn = GYRE__OWNER(timer, gyre_conn, timer);
    if (gyre__loop_settling_is_behind(loop)) {
        gyre__conn_settle_now(conn);
    } else {
        gyre__conn_unsettle(conn);
    }
}

/* ---- The loop's hooks ---- */

static void settle(struct gyre__handle *handle) {
    gyre_conn *conn = gyre__conn_of(handle);
    if (conn->life == GYRE__LIFE_GONE) {
        gyre__conn_release_memory(conn);
    } else if (conn->is_moving && !gyre__conn_has_ended(conn)) {
        conn->parts->departure->attempt(conn);
    } else if (gyre__conn_has_ended(conn) || gyre__loop_settling_is_behind(gyre__conn_loop(conn))) {
        gyre__conn_settle_now(conn); /* an ending does not go to the back of a long line */
    } else {
        bring_up_to_date(conn);
    }
}

static bool flush(struct gyre__handle *handle) {
    gyre_conn *conn = gyre__conn_of(handle);
    if (!is_connected(conn) || conn->flush_due || conn->is_moving) {
        return false;
    }
    bool moved = gyre__conn_send(conn);
    follow_up_sending(conn);
    return moved;
}

static void ready(struct gyre__handle *handle, unsigned events) {
    gyre_conn *conn = gyre__conn_of(handle);
    const struct gyre__transport *transport = gyre__conn_transport(conn);
    if (gyre__conn_has_ended(conn)) {
        return;
    }
    /* While receiving, an error is left to the receive, which delivers earlier input first. */
    if (events & GYRE__FAILED && !(handle->wanted & (GYRE__DATA | GYRE__READABLE))) {
        int error = transport->take_error(handle->fd);
        if (error < 0) {
            gyre__conn_fail(conn, error);
        }
    }
    if (events & GYRE__WRITABLE && conn->sender == GYRE__SENDER_BLOCKED) {
        GYRE__MOVE(conn, sender, GYRE__SENDER_FREE);
        gyre__conn_unsettle(conn);
        /* A terminal that has hung up polls as writable, and then takes nothing. */
        if (events & GYRE__HUNG_UP && !transport->is_socket) {
            gyre__conn_fail(conn, -EPIPE);
        }
    }
    if (events & GYRE__READABLE) {
        gyre__conn_readable(conn);
    }
}

static void tear_down(struct gyre__handle *handle) {
    gyre_conn *conn = gyre__conn_of(handle);
    if (conn->life == GYRE__LIFE_GONE) {
        gyre__conn_release_memory(conn);
    } else if (!gyre__conn_is_on_disk(conn)) {
        gyre__conn_end(conn, GYRE__END_LOOP_FREED, 0);
        conn->rescues = false; /* a receive may have gone with the backend, and left a gap */
        gyre__conn_finish(conn);
    }
}

/* Files go last, so that the others' on_close can still write to a log. */
static void tear_down_file(struct gyre__handle *handle) {
    gyre_conn *conn = gyre__conn_of(handle);
    gyre__conn_end(conn, GYRE__END_LOOP_FREED, 0);
    (void)gyre__conn_wind_up_disk(conn);
    gyre__conn_finish(conn);
}

const struct gyre__handle_type gyre__conn_type = {
    .name = "connection",
    .ready = ready,
    .received = gyre__conn_received,
    .sent = gyre__conn_sent,
    .settle = settle,
    .flush = flush,
    .teardown = tear_down,
    .late_teardown = tear_down_file,
};

/* ---- Birth ---- */

int gyre__conn_new(gyre_conn **out, struct gyre__profile *profile) {
    gyre_conn *conn = malloc(sizeof *conn);
    if (!conn) {
        return -ENOMEM;
    }
    *conn = (gyre_conn){.profile = profile};
    int error = gyre__times_provide(conn, &profile->options);
    if (error == 0) {
        error = gyre__bandwidth_provide(conn, &profile->options);
    }
    for (size_t i = 0; i < GYRE_MAX_FILTERS && error == 0; i++) {
        error =
            profile->options.filters[i] ? gyre__stack_add(conn, profile->options.filters[i]) : 0;
    }
    if (error == 0) {
        error = gyre__handle_add(profile->loop, &conn->handle, &gyre__conn_type, -1);
    }
    if (error < 0) {
        gyre__conn_free_parts(conn);
        free(conn);
        return error;
    }
    profile->references++;
    gyre__timer_init_internal(&conn->timer, timer_fired, NULL);
    /* It is the connection that keeps the loop alive, or does not. */
    gyre_timer_set_background(profile->loop, &conn->timer, true);
    gyre__times_restart(conn);
    gyre__count_up(&profile->conns->connections, 1);
    gyre__handle_set_active(profile->loop, &conn->handle, true);
    *out = conn;
    return 0;
}

void gyre__conn_attach(gyre_conn *conn, int fd, enum gyre__transport_kind transport) {
    uint32_t lowat = gyre__conn_options(conn)->notsent_lowat;
    conn->handle.fd = fd;
    conn->transport = transport & 3U;
    conn->open_due = true;
    conn->ready_due = !gyre__conn_stack(conn);
    if (lowat != 0 && gyre__conn_transport(conn)->limit_unsent) {
        gyre__conn_transport(conn)->limit_unsent(fd, lowat);
    }
    gyre__conn_unsettle(conn);
}
