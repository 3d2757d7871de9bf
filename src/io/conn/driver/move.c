/* Moving a connection to another loop.
 *
 * The call only marks the connection, which stops its callbacks. It leaves when it settles and the
 * kernel has nothing of it in flight, so all its bytes are in its own buffers or in the socket. It
 * keeps its memory, and travels as a message. Everything that could fail on the way is allocated
 * beforehand, or ends in an on_close. */
#include "io/conn/driver/move.h"
#include "base/invalid.h"
#include "io/conn/driver/call.h"
#include "io/conn/driver/conns.h"
#include "io/conn/driver/driver.h"
#include "io/conn/driver/finish.h"
#include "io/conn/policy/buffer_limit.h"
#include "io/conn/policy/progress.h"
#include "io/conn/state/ending.h"
#include "io/conn/stream/congestion.h"
#include "io/conn/stream/file.h"
#include "io/conn/stream/input.h"

#include <stdlib.h>

struct move {
    struct gyre__departure departure;
    struct gyre__message message;
    gyre_conn *conn;
    gyre_loop *to;                 /* retained */
    struct gyre__owner *owner;     /* there; or NULL */
    struct gyre__profile *profile; /* for there; the options may still change before it leaves */
    void (*on_moved)(gyre_conn *conn);
    bool is_background;
};

static struct move *move_of(const gyre_conn *conn) {
    return GYRE__OWNER(conn->parts->departure, struct move, departure);
}

static void end_move(struct move *move) {
    move->conn->parts->departure = NULL;
    gyre__conn_trim_parts(move->conn);
    gyre__loop_release(move->to);
    free(move->profile);
    free(move);
}

static void give_up(gyre_conn *conn) {
    struct move *move = move_of(conn);
    if (move->owner) {
        move->owner->ops->moved_on(move->owner);
    }
    end_move(move);
}

/* Takes all its buffers out of a loop's counts, or puts them in. */
static void transfer_buffers(gyre_conn *conn, bool enters) {
    struct gyre__block_pool *pool = gyre__conn_pool(conn);
    struct gyre__stack *stack = gyre__conn_stack(conn);
    gyre__queue_transfer(conn->queue, pool, enters);
    gyre__inbox_transfer(conn->inbox, pool, enters);
    if (stack) {
        gyre__queue_transfer(stack->wire, pool, enters);
        for (size_t i = 0; i < stack->count; i++) {
            gyre__inbox_transfer(stack->layers[i].inbox, pool, enters);
        }
    }
}

/* ---- On the new loop ---- */

static void enter(struct move *move, struct gyre__conns *conns) {
    gyre_conn *conn = move->conn;
    conn->profile = gyre__profile_settle_in(&move->profile, conns);
    transfer_buffers(conn, true);
    gyre__count_up(&conns->connections, 1);
    end_move(move);
}

/* The loop cannot take it, so it ends here without ever being one of the loop's handles. That may
 * be for lack of the very state that connections share, so it brings its own. */
__attribute__((noinline)) static void turn_away(gyre_loop *loop, struct move *move, int error) {
    gyre_conn *conn = move->conn;
    struct gyre__conns stand_in;
    gyre__conns_init(&stand_in, loop, SIZE_MAX);
    conn->handle = (struct gyre__handle){.fd = conn->handle.fd, .unsettled = true};
    enter(move, &stand_in);
    gyre__conn_end(conn, error == -ECANCELED ? GYRE__END_LOOP_FREED : GYRE__END_ERROR, error);
    conn->handle.unsettled = false;
    gyre__conn_finish(conn);
    gyre__block_pool_destroy(&stand_in.pool);
}

static void arrive(gyre_loop *loop, struct gyre__message *message) {
    struct move *move = GYRE__OWNER(message, struct move, message);
    gyre_conn *conn = move->conn;
    void (*on_moved)(gyre_conn *) = move->on_moved;
    struct gyre__conns *conns;
    int error = gyre__conns_get(&conns, loop);
    if (error == 0) {
        error = gyre__handle_add(loop, &conn->handle, &gyre__conn_type, conn->handle.fd);
    }
    if (error != 0) {
        turn_away(loop, move, error);
        return;
    }
    gyre__handle_set_background(loop, &conn->handle, move->is_background);
    gyre__handle_set_active(loop, &conn->handle, true);
    enter(move, conns);
    conn->is_moving = false;
    gyre__conn_start_calls(conn);
    gyre__limit_note_offer(conn, false);
    gyre__conn_check_congestion(conn); /* a write that the old loop refused may fit here */
    gyre__progress_sync(conn);
    gyre__conn_unsettle(conn);
    gyre__conn_tell(conn, "on_moved", on_moved);
}

/* ---- On the old loop ---- */

/* Runs once the new loop is sure to get the message. */
static void leave(struct gyre__message *message) {
    struct move *move = GYRE__OWNER(message, struct move, message);
    gyre_conn *conn = move->conn;
    gyre_loop *loop = gyre__conn_loop(conn);
    move->is_background = conn->handle.background;
    gyre__handle_remove(loop, &conn->handle);
    gyre_timer_stop(loop, &conn->timer);
    gyre__conn_stop_calls(conn);
    transfer_buffers(conn, false);
    gyre__count_down(&gyre__conns_of(conn)->connections, 1);
    gyre__profile_copy(move->profile, conn->profile, move->owner);
    gyre__profile_release(conn->profile);
    conn->profile = NULL;
}

static void attempt(gyre_conn *conn) {
    struct move *move = move_of(conn);
    struct gyre__conns *conns = gyre__conns_of(conn);
    struct gyre__stack *stack = gyre__conn_stack(conn);
    struct gyre__owner *owner = conn->profile->origin.owner;
    if (gyre__stack_is_in_line(stack)) {
        gyre__unlink(&stack->line); /* it queues again over there */
    }
    gyre__limit_forget(conn);
    gyre__conn_stop_fetching(conn); /* the new loop starts again */
    if (conn->handle.wanted != 0) { /* or each attempt would cancel the receive again */
        (void)gyre__handle_want(conns->loop, &conn->handle, 0);
    }
    if (gyre__handle_is_receiving(conns->loop, &conn->handle)) {
        gyre__conn_unsettle(conn);
    }
    /* A send's result unsettles it again. */
    if (conn->handle.unsettled || conn->sender == GYRE__SENDER_SENDING) {
        return;
    }
    if (gyre__loop_hand_over(move->to, &move->message, leave) < 0) {
        gyre__conn_end(conn, GYRE__END_LOOP_FREED, 0);
        return;
    }
    gyre__limit_freed(conns);
    if (owner) {
        owner->ops->moved_on(owner);
    }
}

static int check(const gyre_conn *conn, gyre_loop *to) {
    const gyre_loop *from = gyre__conn_loop(conn);
    if (!to || gyre__loop_options(to)->clock != gyre__loop_options(from)->clock) {
        return gyre__invalid("a connection can only move to a loop with the same kind of clock");
    }
    if (gyre__conn_is_on_disk(conn)) {
        return gyre__invalid("a file cannot move to another loop");
    }
    if (!gyre__conn_is_open(conn)) {
        return -EPIPE;
    }
    if (conn->is_moving || gyre__conn_handler(conn) || gyre__conn_is_dialling(conn)) {
        return -EBUSY;
    }
    return gyre__loop_is_freeing(from) || gyre__loop_has_ended(to) ? -ECANCELED : 0;
}

int gyre_conn_move(gyre_conn *conn, gyre_loop *to, void (*on_moved)(gyre_conn *conn)) {
    int error = check(conn, to);
    if (error < 0) {
        return error;
    }
    struct gyre__owner *owner = conn->profile->origin.owner;
    struct gyre__profile *profile = malloc(gyre__profile_size(conn->profile));
    struct move *move = malloc(sizeof *move);
    if (!profile || !move || !gyre__conn_parts(conn) ||
        (owner && owner->ops->follow(&owner, owner, to) < 0)) {
        free(profile);
        free(move);
        return -ENOMEM;
    }
    gyre__loop_retain(to);
    *move = (struct move){
        .departure = {attempt, give_up},
        .message.deliver = arrive,
        .conn = conn,
        .to = to,
        .owner = owner,
        .profile = profile,
        .on_moved = on_moved,
    };
    conn->parts->departure = &move->departure;
    conn->is_moving = true;
    gyre__progress_sync(conn);
    gyre__conn_unsettle(conn);
    return 0;
}
