#include "io/conn/driver/disk.h"
#include "io/conn/policy/bandwidth.h"
#include "io/conn/state/stack.h"
#include "io/conn/stream/disk.h"
#include "io/conn/stream/file.h"
#include "io/conn/stream/input.h"
#include "io/conn/stream/read.h"
#include "io/conn/stream/send.h"

enum {
    BYTES_PER_SETTLING = 8 * 1024 /* cost about as much as one */
};

void gyre__conn_serve_disk(gyre_conn *conn) {
    gyre__disk_report_syncs(conn);
    uint64_t before = conn->bytes_received;
    if (!gyre__conn_has_ended(conn)) {
        gyre__conn_readable(conn);
    }
    if (conn->bytes_received > before) {
        gyre__loop_spend(gyre__conn_loop(conn),
                         (size_t)(conn->bytes_received - before) / BYTES_PER_SETTLING);
        gyre__conn_unsettle(conn);
    }
}

/* True if any output has moved on, if only into a filter. */
static bool write_more(gyre_conn *conn) {
    uint64_t queued = gyre__queue_size(conn->queue);
    uint64_t sent = conn->bytes_sent;
    if (!conn->resets) {
        gyre_conn_shutdown(conn);
        (void)gyre__conn_send(conn);
    }
    return gyre__disk_is_busy(conn) || gyre__queue_size(conn->queue) != queued ||
           conn->bytes_sent != sent;
}

bool gyre__conn_wind_up_disk(gyre_conn *conn) {
    gyre__conn_announce(conn);
    gyre__conn_stop_fetching(conn);
    gyre__bandwidth_let_go(conn);
    for (int idle_tries = 0; !gyre__disk_is_busy(conn) && conn->handle.fd >= 0;) {
        /* A first try may only find that a file piece for the filters is not cached. */
        idle_tries = write_more(conn) ? 0 : idle_tries + 1;
        if (idle_tries == 2) {
            gyre__disk_close(conn);
        }
    }
    return !gyre__disk_is_busy(conn);
}
