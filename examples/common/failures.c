#include "failures.h"
#include "flags.h"

#include <errno.h>
#include <pthread.h>

#define PERIOD GYRE_SEC(10)

enum {
    LINES_A_PERIOD = 10
};

static struct {
    pthread_mutex_t lock;
    gyre_ns period_ends;
    int lines;
    size_t left_out;
} quota = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Returns the line's number within its period, or 0 if it is one too many. */
static int take_line(size_t *left_out, gyre_ns now) {
    pthread_mutex_lock(&quota.lock);
    if (now >= quota.period_ends) {
        quota.period_ends = now + PERIOD;
        quota.lines = 0;
    }
    int line = quota.lines < LINES_A_PERIOD ? ++quota.lines : 0;
    *left_out = quota.left_out;
    quota.left_out = line > 0 ? 0 : quota.left_out + 1;
    pthread_mutex_unlock(&quota.lock);
    return line;
}

void log_failure(const gyre_conn *conn, const char *who, gyre_close_reason reason, int error) {
    bool late = reason == GYRE_CLOSE_HANDSHAKE_TIMEOUT;
    if (!late && (reason != GYRE_CLOSE_FILTER || (!who && error == -ENODATA))) {
        return;
    }
    size_t left_out;
    int line = take_line(&left_out, gyre_loop_now(gyre_conn_loop(conn)));
    if (line == 0) {
        return;
    }
    gyre_address peer;
    char address[GYRE_ADDRESS_TEXT_SIZE];
    if (!who) {
        who = gyre_conn_peer_address(&peer, conn) == 0 ? gyre_address_format(address, &peer)
                                                       : "a peer that has gone";
    }
    if (left_out > 0) {
        complain("%zu failures were not logged", left_out);
    }
    complain("%s: %s%s", who, late ? "the handshake timed out" : gyre_conn_failure(conn),
             line == LINES_A_PERIOD ? " (further failures are only counted for now)" : "");
}
