#include "io/conn/policy/lengths.h"
#include "base/ns.h"

#include <stdlib.h>
#include <string.h>

/* Makes them if need be. NULL without memory. */
static struct gyre__own_times *own_times(gyre_conn *conn) {
    struct gyre__parts *parts = gyre__conn_parts(conn);
    if (parts && !parts->times && (parts->times = malloc(sizeof *parts->times))) {
        *parts->times = (struct gyre__own_times){
            .lengths = conn->profile->lengths, .deadline = GYRE_NEVER, .connect_end = GYRE_NEVER};
    }
    return parts ? parts->times : NULL;
}

static bool has_rates(const gyre_conn_options *options) {
    return options->min_read_rate != 0 || options->min_write_rate != 0;
}

static bool has_deadline(const gyre_conn_options *options) {
    return options->deadline != 0 && options->deadline != GYRE_NEVER;
}

int gyre__times_provide(gyre_conn *conn, const gyre_conn_options *options) {
    return (has_rates(options) || has_deadline(options)) && !own_times(conn) ? -ENOMEM : 0;
}

void gyre__times_begin_handshake(gyre_conn *conn) {
    struct gyre__stack *stack = gyre__conn_stack(conn);
    if (stack) {
        gyre__peer_clock_set(&stack->handshake, gyre__conn_now(conn),
                             conn->profile->handshake_timeout);
    }
}

void gyre__times_restart(gyre_conn *conn) {
    const gyre_conn_options *options = gyre__conn_options(conn);
    struct gyre__own_times *times = GYRE__PART(conn, times);
    gyre_ns now = gyre__conn_now(conn);
    for (gyre_timeout which = GYRE_TIMEOUT_IDLE; which <= GYRE_TIMEOUT_WRITE; which++) {
        conn->since[which] = now;
    }
    if (times) {
        *times = (struct gyre__own_times){
            .lengths = conn->profile->lengths,
            .deadline = has_deadline(options) ? gyre__ns_after(now, options->deadline) : GYRE_NEVER,
            .connect_end = gyre__conn_is_dialling(conn)
                               ? gyre__ns_after(now, gyre__options_connect_timeout(options))
                               : GYRE_NEVER,
            .read_paid = {.mark = now, .since = now},
            .write_paid_until = now,
        };
    }
    gyre__times_begin_handshake(conn);
    gyre__progress_sync(conn);
}

int gyre__times_begin_connect(gyre_conn *conn) {
    struct gyre__own_times *times = own_times(conn);
    if (!times) {
        return -ENOMEM;
    }
    times->connect_end = gyre__ns_after(gyre__conn_now(conn),
                                        gyre__options_connect_timeout(gyre__conn_options(conn)));
    return 0;
}

void gyre__times_end_connect(gyre_conn *conn) {
    struct gyre__own_times *times = conn->parts->times;
    times->connect_end = GYRE_NEVER;
    if (times->deadline == GYRE_NEVER && !has_rates(gyre__conn_options(conn)) &&
        memcmp(&times->lengths, &conn->profile->lengths, sizeof times->lengths) == 0) {
        free(times);
        conn->parts->times = NULL;
    }
}

/* ---- Setting one ---- */

/* The length of a period or of the lingering. */
static gyre_ns *length_in(struct gyre__lengths *lengths, gyre_timeout which) {
    return which == GYRE_TIMEOUT_LINGER ? &lengths->linger : &lengths->period[which];
}

static int set_length(gyre_conn *conn, gyre_timeout which, gyre_ns length) {
    if (!GYRE__PART(conn, times) && *length_in(&conn->profile->lengths, which) == length) {
        return 0;
    }
    struct gyre__own_times *times = own_times(conn);
    if (!times) {
        return -ENOMEM;
    }
    *length_in(&times->lengths, which) = length;
    return 0;
}

static int set_deadline(gyre_conn *conn, gyre_ns deadline) {
    if (!GYRE__PART(conn, times) && deadline == GYRE_NEVER) {
        return 0;
    }
    struct gyre__own_times *times = own_times(conn);
    if (!times) {
        return -ENOMEM;
    }
    times->deadline = deadline;
    return 0;
}

int gyre__times_set(gyre_conn *conn, gyre_timeout which, gyre_ns length) {
    gyre_ns now = gyre__conn_now(conn);
    bool lingers = conn->life == GYRE__LIFE_LINGERING;
    switch (which) {
    case GYRE_TIMEOUT_IDLE:
    case GYRE_TIMEOUT_READ:
    case GYRE_TIMEOUT_WRITE:
        if (lingers) {
            return 0;
        }
        conn->since[which] = now;
        return set_length(conn, which, gyre__ns_max(length, 1));
    case GYRE_TIMEOUT_DEADLINE:
        return set_deadline(conn, gyre__ns_after(now, length));
    case GYRE_TIMEOUT_CONNECT:
        if (gyre__conn_is_dialling(conn)) {
            conn->parts->times->connect_end = gyre__ns_after(now, length);
        }
        return 0;
    case GYRE_TIMEOUT_HANDSHAKE:
        if (gyre__conn_stack(conn)) {
            gyre__peer_clock_set(&gyre__conn_stack(conn)->handshake, now, length);
        }
        return 0;
    case GYRE_TIMEOUT_LINGER:
        if (lingers) {
            conn->since[GYRE_TIMEOUT_READ] = conn->since[GYRE_TIMEOUT_WRITE] = now;
        }
        return set_length(conn, which, gyre__ns_max(length, 0));
    }
    return 0;
}
