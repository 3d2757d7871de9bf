#include "io/conn/driver/finish.h"
#include "io/conn/driver/call.h"
#include "io/conn/driver/move.h"
#include "io/conn/policy/bandwidth.h"
#include "io/conn/policy/buffer_limit.h"
#include "io/conn/state/ending.h"
#include "io/conn/stream/disk.h"
#include "io/conn/stream/file.h"
#include "io/conn/stream/filter.h"
#include "io/conn/stream/input.h"
#include "io/conn/stream/read.h"
#include "io/conn/stream/send.h"
#include "io/conn/stream/write.h"
#include "io/net/dial.h"

#include <stdlib.h>

void gyre__conn_free_parts(gyre_conn *conn) {
    gyre__bandwidth_let_go(conn);
    gyre__limit_forget(conn);
    struct gyre__parts *parts = conn->parts;
    if (parts) {
        gyre__stack_free(parts->stack);
        free(parts->handler);
        free(parts->disk);
        free(parts->times);
        free(parts->pacing);
        free(parts->owner_data);
        free(parts);
        conn->parts = NULL;
    }
}

void gyre__conn_release_memory(gyre_conn *conn) {
    if (conn->handle.type) { /* unless a move has ended at the door */
        gyre__handle_remove(gyre__conn_loop(conn), &conn->handle);
    }
    gyre__profile_release(conn->profile);
    free(conn);
}

void gyre__conn_destroy(gyre_conn *conn) {
    gyre_loop *loop = gyre__conn_loop(conn);
    struct gyre__owner *owner = conn->profile->origin.owner;
    gyre__conn_free_parts(conn);
    gyre_timer_stop(loop, &conn->timer);
    gyre__count_down(&gyre__conns_of(conn)->connections, 1);
    if (owner) {
        owner->ops->left(owner);
    }
    if (conn->handle.unsettled && !gyre__loop_is_freeing(loop)) {
        GYRE__MOVE(conn, life, GYRE__LIFE_GONE);
        gyre__handle_set_active(loop, &conn->handle, false);
    } else {
        gyre__conn_release_memory(conn);
    }
}

static void run_on_close(gyre_conn *conn) {
    void (*on_close)(gyre_conn *, gyre_close_reason, int) = gyre__conn_options(conn)->on_close;
    gyre_close_reason reason = gyre__conn_close_reason(conn);
    int error = gyre__conn_error(conn);
    gyre__count_up(&gyre__conns_of(conn)->closes[reason], 1);
    if (on_close) {
        gyre__conn_rescue_input(conn);
        GYRE__TIMED(gyre__conn_loop(conn), "on_close", on_close, on_close(conn, reason, error));
    }
}

void gyre__conn_finish(gyre_conn *conn) {
    int fd = conn->handle.fd;
    conn->is_moving = false;
    if (GYRE__PART(conn, departure)) {
        conn->parts->departure->give_up(conn);
    }
    gyre__conn_announce(conn);
    if (gyre__conn_is_dialling(conn)) {
        gyre__dial_abandon(conn->parts->dial);
        conn->parts->dial = NULL;
    }
    gyre__conn_stop_fetching(conn);
    gyre__handle_forget_fd(gyre__conn_loop(conn), &conn->handle);
    if (fd >= 0 && !conn->resets) {
        gyre_conn_shutdown(conn);
        (void)gyre__conn_send(conn);
    }
    enum gyre__parting parting = gyre__conn_parting(conn);
    conn->resets = parting == GYRE__PART_RESET;
    if (gyre__conn_handler(conn)) {
        gyre__conn_handler(conn)->ops->ended(conn);
    }
    gyre__conn_drop_output(conn);
    if (gyre__conn_is_on_disk(conn)) {
        gyre__disk_report_syncs(conn);
    }
    gyre__conn_drop_calls(conn);
    run_on_close(conn);

    gyre__conn_drop_input(conn);
    gyre__stack_stop(gyre__conn_stack(conn));
    conn->handle.fd = -1;
    if (fd >= 0) {
        gyre__conn_transport(conn)->close(fd, parting);
    }
    gyre__conn_destroy(conn);
}
