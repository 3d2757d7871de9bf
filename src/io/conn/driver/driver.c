/* A connection's life: its birth, its end-of-turn settling, and its endings. */
#include "io/conn/policy/buffer_limit.h"
#include "io/conn/policy/timeout.h"
#include "io/conn/state/conn.h"
#include "io/conn/state/stack.h"
#include "io/net/dial.h"
#include "io/relay/relay.h"
#include "io/server/members.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

void gyre__conn_tell(gyre_conn *conn, const char *kind, void (*callback)(gyre_conn *conn)) {
    if (callback) {
        GYRE__TIMED(gyre__conn_loop(conn), kind, callback, callback(conn));
    }
}

/* ---- Endings ---- */

static bool is_abrupt(gyre_close_reason reason) {
    return reason == GYRE_CLOSE_ABORTED || reason == GYRE_CLOSE_ERROR ||
           reason == GYRE_CLOSE_WRITE_TIMEOUT || reason == GYRE_CLOSE_DRAIN_TIMEOUT;
}

/* After a resume, input flows again only once the connection has settled. */
static bool is_paused_or_resuming(const gyre_conn *conn) {
    return conn->held_up ? conn->held_up & GYRE__PAUSED : conn->due & GYRE__DUE_OFFER;
}

void gyre__conn_end(gyre_conn *conn, gyre_close_reason reason, int error) {
    if (gyre__conn_has_ended(conn)) {
        return;
    }
    gyre__conn_unsettle(conn);
    conn->resets = is_abrupt(reason) || gyre__relay_would_be_cut(conn, reason);
    conn->rescues = reason == GYRE_CLOSE_ERROR && error != -ENOMEM && gyre__conn_is_open(conn) &&
                    is_paused_or_resuming(conn) && conn->handle.fd >= 0;
    GYRE__MOVE(conn, life, GYRE__LIFE_ENDED);
    conn->reason = (uint8_t)reason;
    conn->error = (int16_t)error;
    if (gyre__conn_stack(conn)) {
        gyre__stack_amend_ending(gyre__conn_stack(conn));
    }
}

void gyre_conn_shutdown(gyre_conn *conn) {
    if (conn->output == GYRE__OUTPUT_OPEN) {
        GYRE__MOVE(conn, output, GYRE__OUTPUT_SHUT);
    }
    gyre__conn_unsettle(conn);
}

void gyre_conn_close(gyre_conn *conn) {
    if (gyre__conn_is_open(conn)) {
        GYRE__MOVE(conn, life, GYRE__LIFE_CLOSING);
        gyre_conn_shutdown(conn);
        gyre__relay_pass_close(conn);
    }
}

void gyre_conn_close_when_idle(gyre_conn *conn) {
    conn->due |= GYRE__DUE_CLOSE_WHEN_IDLE;
    gyre__conn_unsettle(conn);
}

void gyre_conn_abort(gyre_conn *conn) {
    gyre__conn_end(conn, GYRE_CLOSE_ABORTED, 0);
}

static bool is_between_requests(gyre_conn *conn) {
    return gyre__conn_takes_input(conn) && conn->holds == 0 && !conn->inbox && !conn->queue &&
           !gyre__conn_is_dialling(conn) && !gyre__conn_is_relayed(conn) &&
           !gyre__stack_is_busy(gyre__conn_stack(conn)) &&
           gyre__conn_first_request_end(conn) <= gyre_loop_now(gyre__conn_loop(conn)) &&
           !gyre__conn_input_has_arrived(conn);
}

/* Whether both directions have run their course. A pipe has no reset for lingering to prevent. */
static bool is_done(const gyre_conn *conn) {
    if (conn->output != GYRE__OUTPUT_FINISHED) {
        return false;
    }
    if (gyre__conn_is_open(conn)) {
        return conn->input == GYRE__INPUT_PASSED || conn->input == GYRE__INPUT_ABSENT;
    }
    return conn->input != GYRE__INPUT_OPEN || conn->transport == GYRE__PIPE;
}

static void release_memory(gyre_conn *conn) {
    gyre__handle_remove(gyre__conn_loop(conn), &conn->handle);
    gyre__profile_release(conn->profile);
    free(conn);
}

void gyre__conn_destroy(gyre_conn *conn) {
    gyre_loop *loop = gyre__conn_loop(conn);
    gyre__stack_free(gyre__conn_stack(conn));
    gyre__limit_stop_awaiting(conn);
    gyre__limit_freed(gyre__conns_of(conn));
    free(conn->extra);
    conn->extra = NULL;
    gyre_timer_stop(loop, &conn->timer);
    gyre__conns_count_departure(gyre__conns_of(conn));
    if (conn->profile->origin.members) {
        gyre__members_left(conn->profile->origin.members);
    }
    if (conn->handle.unsettled && !gyre__loop_is_freeing(loop)) {
        GYRE__MOVE(conn, life, GYRE__LIFE_GONE);
        gyre__handle_set_active(loop, &conn->handle, false);
    } else {
        release_memory(conn);
    }
}

static void run_on_close(gyre_conn *conn) {
    void (*on_close)(gyre_conn *, gyre_close_reason, int) = gyre__conn_options(conn)->on_close;
    gyre__count_up(&gyre__conns_of(conn)->closes[conn->reason], 1);
    if (on_close) {
        gyre__conn_rescue_input(conn);
        GYRE__TIMED(gyre__conn_loop(conn), "on_close", on_close,
                    on_close(conn, (gyre_close_reason)conn->reason, conn->error));
    }
}

static void finish(gyre_conn *conn) {
    gyre__conn_announce(conn);
    if (gyre__conn_is_dialling(conn)) {
        gyre__dial_abandon(conn->extra->dial);
        conn->extra->dial = NULL;
    }
    int fd = conn->handle.fd;
    /* Then the peer has our FIN and can send no more, so closing needs no precautions. */
    bool is_spent = conn->output == GYRE__OUTPUT_FINISHED && conn->input != GYRE__INPUT_OPEN &&
                    !gyre__conn_stack(conn);
    gyre__handle_forget_fd(gyre__conn_loop(conn), &conn->handle);
    if (fd >= 0 && !conn->resets) {
        gyre_conn_shutdown(conn);
        (void)gyre__conn_send(conn);
    }
    /* A FIN after dropped output would pass a truncated stream off as whole. */
    conn->resets |= gyre__stack_has_unsent(conn);
    gyre__relay_pass_ending(conn);
    gyre__conn_drop_output(conn);
    gyre__conn_drop_calls(conn);
    run_on_close(conn);

    gyre__conn_drop_input(conn);
    gyre__stack_stop(gyre__conn_stack(conn));
    conn->handle.fd = -1;
    if (fd >= 0 && is_spent && !conn->resets) {
        close(fd);
    } else if (fd >= 0) {
        gyre__transport_close(fd, conn->transport, conn->resets);
    }
    gyre__conn_destroy(conn);
}

/* ---- Settling ---- */

static unsigned wishes(const gyre_conn *conn) {
    unsigned writable = conn->sender == GYRE__SENDER_BLOCKED ? GYRE__WRITABLE : 0;
    if (!gyre__conn_receiving(conn)) {
        return GYRE__FAILED | GYRE__EDGE | writable;
    }
    if (conn->transport == GYRE__PIPE || gyre__relay_splices(conn)) {
        return GYRE__READABLE | writable;
    }
    return writable ? GYRE__DATA | GYRE__WRITABLE | GYRE__EDGE : GYRE__DATA;
}

static bool is_connected(const gyre_conn *conn) {
    return !gyre__conn_has_ended(conn) && !gyre__conn_is_dialling(conn);
}

/* Ends the connection if sending has left it nothing to wait for, and otherwise waits for that. */
static void follow_up_sending(gyre_conn *conn) {
    struct gyre__handle *handle = &conn->handle;
    if (conn->sender == GYRE__SENDER_BROKEN &&
        (!gyre__conn_is_open(conn) || !gyre__conn_receiving(conn))) {
        gyre__conn_end(conn, GYRE_CLOSE_ERROR, conn->error);
    }
    if (is_done(conn)) {
        gyre__conn_end(conn, GYRE_CLOSE_DONE, 0);
    }
    unsigned wanted = wishes(conn);
    if (!gyre__conn_has_ended(conn) && wanted != handle->wanted) {
        int error = gyre__handle_want(gyre__conn_loop(conn), handle, wanted);
        if (error < 0) {
            gyre__conn_end(conn, GYRE_CLOSE_ERROR, error);
        }
    }
}

static bool flush(struct gyre__handle *handle) {
    gyre_conn *conn = gyre__conn_of(handle);
    if (!is_connected(conn)) {
        return false;
    }
    bool moved = gyre__conn_send(conn);
    follow_up_sending(conn);
    return moved;
}

/* Most connections that are unsettled have only been written to. */
static bool may_have_news(const gyre_conn *conn) {
    return conn->due || conn->inbox || conn->input != GYRE__INPUT_OPEN || gyre__conn_stack(conn) ||
           gyre__queue_has_receipt_due(conn->queue);
}

static void tell_news(gyre_conn *conn) {
    gyre__conn_announce(conn);
    gyre__conn_report_output(conn);
    gyre__conn_offer_due(conn);
    if (gyre__conn_stack(conn)) {
        gyre__stack_settle(gyre__conn_stack(conn));
        gyre__conn_announce(conn);
        gyre__conn_offer_due(conn);
    }
    gyre__members_settle_member(conn);
    if (conn->due & GYRE__DUE_CLOSE_WHEN_IDLE && is_between_requests(conn)) {
        gyre_conn_close(conn);
    }
}

/* Whatever ends the connection in here also unsettles it for the next pass. */
static void bring_up_to_date(gyre_conn *conn) {
    if (may_have_news(conn)) {
        tell_news(conn);
    }
    gyre__conn_check_timeouts(conn);
    if (is_connected(conn)) {
        /* Many pause until a piece has been sent. If that is at once, the kernel need not know. */
        if (gyre__conn_send(conn) && conn->held_up & GYRE__PAUSED) {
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
    if (!can_finish(conn)) {
        return;
    }
    gyre_loop *loop = gyre__conn_loop(conn);
    if (conn->rescues && gyre__handle_is_receiving(loop, &conn->handle)) {
        /* What that receive has taken comes before what is still in the kernel. */
        (void)gyre__handle_want(loop, &conn->handle, 0);
        gyre__handle_unsettle(loop, &conn->handle);
    } else {
        finish(conn);
    }
}

static void settle(struct gyre__handle *handle) {
    gyre_conn *conn = gyre__conn_of(handle);
    if (conn->life == GYRE__LIFE_GONE) {
        release_memory(conn);
    } else if (gyre__conn_has_ended(conn) || gyre__loop_settling_is_behind(gyre__conn_loop(conn))) {
        gyre__conn_settle_now(conn); /* an ending does not go to the back of a long line */
    } else {
        bring_up_to_date(conn);
    }
}

static void ready(struct gyre__handle *handle, unsigned events) {
    gyre_conn *conn = gyre__conn_of(handle);
    if (gyre__conn_has_ended(conn)) {
        return;
    }
    /* While receiving, an error is left to the receive, which delivers earlier input first. */
    if (events & GYRE__FAILED && !(handle->wanted & (GYRE__DATA | GYRE__READABLE))) {
        int error = gyre__transport_error(handle->fd, conn->transport);
        if (error < 0) {
            gyre__conn_end(conn, GYRE_CLOSE_ERROR, error);
        }
    }
    if (events & GYRE__WRITABLE && conn->sender == GYRE__SENDER_BLOCKED) {
        /* A terminal that has hung up polls as writable, and then takes nothing. */
        bool is_gone = conn->transport == GYRE__PIPE && events & GYRE__HUNG_UP;
        GYRE__MOVE(conn, sender, is_gone ? GYRE__SENDER_BROKEN : GYRE__SENDER_FREE);
        conn->error = (int16_t)(is_gone ? -EPIPE : conn->error);
        gyre__conn_unsettle(conn);
    }
    if (events & GYRE__READABLE) {
        gyre__conn_readable(conn);
    }
}

static void tear_down(struct gyre__handle *handle) {
    gyre_conn *conn = gyre__conn_of(handle);
    if (conn->life == GYRE__LIFE_GONE) {
        release_memory(conn);
    } else {
        gyre__conn_end(conn, GYRE_CLOSE_LOOP_FREED, -ECANCELED);
        conn->rescues = false; /* a receive may have gone with the backend, and left a gap */
        finish(conn);
    }
}

static const struct gyre__handle_type conn_type = {
    .name = "connection",
    .ready = ready,
    .received = gyre__conn_received,
    .sent = gyre__conn_sent,
    .settle = settle,
    .flush = flush,
    .teardown = tear_down,
};

/* ---- Birth ---- */

int gyre__conn_new(gyre_conn **out, struct gyre__profile *profile) {
    gyre_conn *conn = malloc(sizeof *conn);
    if (!conn) {
        return -ENOMEM;
    }
    *conn = (gyre_conn){.profile = profile};
    int error = gyre__conn_provide_for(conn, &profile->options);
    for (size_t i = 0; i < GYRE_MAX_FILTERS && error == 0; i++) {
        error =
            profile->options.filters[i] ? gyre__stack_add(conn, profile->options.filters[i]) : 0;
    }
    if (error == 0) {
        error = gyre__handle_add(profile->loop, &conn->handle, &conn_type, -1);
    }
    if (error < 0) {
        gyre__stack_free(gyre__conn_stack(conn));
        free(conn->extra);
        free(conn);
        return error;
    }
    profile->references++;
    gyre__conn_init_times(conn);
    gyre__count_up(&profile->conns->connections, 1);
    gyre__handle_set_active(profile->loop, &conn->handle, true);
    *out = conn;
    return 0;
}

void gyre__conn_attach(gyre_conn *conn, int fd, enum gyre__transport transport) {
    conn->handle.fd = fd;
    conn->transport = (uint8_t)transport;
    conn->due |= gyre__conn_stack(conn) ? GYRE__DUE_OPEN : GYRE__DUE_OPEN | GYRE__DUE_READY;
    if (gyre__conn_options(conn)->notsent_lowat != 0) {
        gyre__conn_apply_notsent_lowat(conn);
    }
    gyre__conn_time_handshake(conn);
    gyre__conn_unsettle(conn);
}

void gyre__conn_announce(gyre_conn *conn) {
    if (gyre__conn_take_due(conn, GYRE__DUE_OPEN)) {
        GYRE__CONN_TELL(conn, on_open);
    }
    if (gyre__conn_take_due(conn, GYRE__DUE_READY) && gyre__conn_is_open(conn)) {
        GYRE__CONN_TELL(conn, on_ready);
    }
}

/* ---- Finding ---- */

gyre_conn *gyre__conn_next(const gyre_loop *loop, uint32_t *cursor) {
    struct gyre__handle *handle = gyre__handle_next(loop, &conn_type, cursor);
    return handle ? gyre__conn_of(handle) : NULL;
}

gyre_conn *gyre_conn_find(gyre_loop *loop, uint64_t id) {
    struct gyre__handle *handle = gyre__handle_find(loop, &conn_type, id);
    return handle && !gyre__conn_has_ended(gyre__conn_of(handle)) ? gyre__conn_of(handle) : NULL;
}
