/* The program's two ways to say that it owes a reply: pauses, which stop input, and holds. */
#include "io/conn/policy/progress.h"
#include "io/conn/state/ending.h"

void gyre_conn_add_pause(gyre_conn *conn, uint16_t reasons) {
    conn->pauses |= reasons;
    gyre__progress_sync(conn);
    gyre__conn_unsettle(conn);
}

void gyre_conn_remove_pause(gyre_conn *conn, uint16_t reasons) {
    bool was_paused = conn->pauses != 0;
    conn->pauses &= (uint16_t)~reasons;
    if (was_paused && conn->pauses == 0) {
        conn->offer_due = true;
        gyre__progress_restart(conn);
        gyre__conn_unsettle(conn);
    }
}

void gyre_conn_pause(gyre_conn *conn) {
    gyre_conn_add_pause(conn, 1);
}

void gyre_conn_resume(gyre_conn *conn) {
    gyre_conn_remove_pause(conn, 1);
}

void gyre_conn_hold(gyre_conn *conn) {
    if (conn->holds == GYRE__MOST_HOLDS) {
        gyre__conn_end(conn, GYRE__END_ERROR, -EOVERFLOW);
        return;
    }
    conn->holds++;
    gyre__progress_sync(conn);
}

void gyre_conn_release(gyre_conn *conn) {
    if (conn->holds == 0) {
        return;
    }
    conn->holds--;
    if (conn->holds == 0) {
        gyre_ns heard_at = conn->since[GYRE_TIMEOUT_READ];
        gyre__progress_restart(conn);
        if (gyre__conn_options(conn)->read_timeout_while_held) {
            conn->since[GYRE_TIMEOUT_READ] = heard_at;
        }
        gyre__conn_unsettle(conn);
    }
}
