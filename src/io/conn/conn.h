/* The inside of a connection.
 *
 * Public calls and completions only record what has happened and unsettle the connection. At the
 * end of the turn, conn.c looks at the whole state, runs the callbacks that have become due and
 * tells the backend what is wanted. So no callback runs inside a call, and a connection is freed
 * in exactly one place. Only fresh input goes to the user straight away, while its buffer is lent.
 *
 *   conn.c          birth, settling, endings      conn_timeout.c  the timeouts
 *   conn_read.c     from the socket to on_data    conn_call.c     delayed calls
 *   conn_write.c    from a write to the socket    conn_facts.c    accessors */
#ifndef GYRE_IO_CONN_CONN_H
#define GYRE_IO_CONN_CONN_H

#include "io/conn/kept.h"
#include "io/conn/ledger.h"
#include "io/net/dial.h"

#include <gyre/conn.h>

/* Connections that share their options: all of a listener's, or a single other one. */
struct gyre__family {
    gyre_loop *loop;
    struct gyre__io *io;
    gyre_conn_options options; /* with defaults filled in, apart from idle_timeout */
    size_t members;
    bool throttles;
    void (*member_left)(struct gyre__family *family); /* after its on_close */
};

struct gyre__conn_times {
    gyre_ns length[GYRE_TIMEOUT_WRITE + 1]; /* an idle length of 0 is the default */
    gyre_ns since[GYRE_TIMEOUT_WRITE + 1];
    gyre_ns deadline;
    gyre_ns linger;
};

/* An outgoing connection, while it has no socket. */
struct gyre__connecting {
    struct gyre__dial *dial;
    gyre_ns deadline;
};

struct gyre__conn_call;

struct gyre_conn {
    struct gyre__handle handle; /* its id is the connection's */
    gyre_timer timer;           /* serves all the timeouts; its `data` is the user's pointer */
    struct gyre__family *family;
    struct gyre__connecting *connecting;
    struct gyre__input *input;
    struct gyre__output output;
    struct gyre__conn_call *calls;
    struct gyre__conn_times times;
    uint32_t holds;
    uint32_t in_kernel; /* no more output than this is still in the kernel's buffer */

    int16_t error;  /* with `reason` once ended, and see `broken` */
    uint8_t reason; /* a gyre_close_reason */
    bool is_tcp : 1;
    bool open_due : 1; /* on_open has yet to run */
    bool closing : 1;  /* gyre_conn_close was called */
    bool ended : 1;    /* only the cleaning up and on_close are left */

    /* Input */
    bool paused : 1;
    bool throttled : 1;
    bool offer_due : 1;  /* the kept input has not been declined as it stands */
    bool declined : 1;   /* the kept input counts as buffered, not as waiting */
    bool eof_seen : 1;   /* from the socket */
    bool eof_passed : 1; /* to the user, all input having been offered */

    /* Output */
    bool wrote : 1;   /* since on_data was last called */
    bool sending : 1; /* a send is with the backend */
    bool broken : 1;  /* a send failed with `error`; the input from before that is being read */
    bool blocked : 1; /* until the socket is writable */
    bool lagging : 1; /* the last look found output in the kernel's buffer */
    bool congested : 1;
    bool awaits_room : 1; /* under the loop's max_buffered */
    bool drain_due : 1;
    bool shut_down : 1; /* no more writes; FIN follows the output */
    bool fin_sent : 1;
    bool lingering : 1; /* closing, and the peer has everything */
};

_Static_assert(sizeof(gyre_conn) <= 216, "this is all that an idle connection costs");

static inline gyre_conn *gyre__conn_of(struct gyre__handle *handle) {
    return GYRE__OWNER(handle, gyre_conn, handle);
}

static inline gyre_loop *gyre__conn_loop(const gyre_conn *conn) {
    return conn->family->loop;
}

static inline const gyre_conn_options *gyre__conn_options(const gyre_conn *conn) {
    return &conn->family->options;
}

/* Once a connection has ended, it is unsettled already, awaits a send's result or is being freed.
 */
static inline void gyre__conn_unsettle(gyre_conn *conn) {
    if (!conn->ended) {
        gyre__handle_unsettle(gyre__conn_loop(conn), &conn->handle);
    }
}

/* Whether the socket is being read. A closing connection reads in order to discard. Kept input is
 * offered first, or on_data could pause again and each resume would add to it. */
static inline bool gyre__conn_receiving(const gyre_conn *conn) {
    bool held_up = conn->paused || conn->throttled || (conn->input && conn->offer_due);
    return !conn->eof_seen && (conn->closing || !held_up);
}

/* ---- conn.c ---- */

/* Checks and copies a caller's options. */
int gyre__family_init(struct gyre__family *family, gyre_loop *loop,
                      const gyre_conn_options *options, size_t options_size);

/* A connection with no socket yet, and no callback due. */
int gyre__conn_new(gyre_conn **out, struct gyre__family *family);

/* Undoes gyre__conn_new. */
void gyre__conn_destroy(gyre_conn *conn);

/* Gives the connection its socket. on_open follows. */
void gyre__conn_attach(gyre_conn *conn, int fd, bool is_tcp);

/* Runs on_open now, if it is due. */
void gyre__conn_announce(gyre_conn *conn);

/* Ends the connection at the end of the turn, without waiting for the peer. The first call wins. */
void gyre__conn_end(gyre_conn *conn, gyre_close_reason reason, int error);

/* Iterates as gyre__handle_next does. */
gyre_conn *gyre__conn_next(const gyre_loop *loop, uint32_t *cursor);

/* ---- conn_read.c ---- */

void gyre__conn_received(struct gyre__handle *handle, const void *bytes, ssize_t result);

/* Offers kept input, and then EOF, as far as they are due. */
void gyre__conn_deliver_input(gyre_conn *conn);

void gyre__conn_drop_input(gyre_conn *conn);

/* ---- conn_write.c ---- */

void gyre__conn_sent(struct gyre__handle *handle, ssize_t result);

/* Starts the next send, or sends the FIN once it is due. */
void gyre__conn_send(gyre_conn *conn);

/* Runs the callbacks of sent loans, and on_drain, as far as they are due. */
void gyre__conn_report_output(gyre_conn *conn);

/* Sends what the socket takes at once, for a connection that has ended. */
void gyre__conn_send_last_words(gyre_conn *conn);

/* Hands all loans back and empties the queue. */
void gyre__conn_drop_output(gyre_conn *conn);

/* The loop is under max_buffered again. */
void gyre__conn_room_returned(gyre_conn *conn);

/* ---- conn_timeout.c ---- */

void gyre__conn_init_times(gyre_conn *conn);

/* Starts the period of the idle timeout, and of the read timeout, afresh. */
void gyre__conn_restart_idle_and_read(gyre_conn *conn);

/* A send is about to start; the kernel has taken `len` bytes of it; the FIN has been sent. */
void gyre__conn_time_send(gyre_conn *conn);
void gyre__conn_time_sent(gyre_conn *conn, size_t len);
void gyre__conn_time_fin(gyre_conn *conn);

/* Acts on the timeouts that have run out. */
void gyre__conn_check_timeouts(gyre_conn *conn);

/* Starts or ends the lingering when that is due, and sets the timer for the next timeout. */
void gyre__conn_set_timer(gyre_conn *conn);

/* ---- conn_call.c ---- */

/* Releases the data of all delayed calls, without making them. */
void gyre__conn_drop_calls(gyre_conn *conn);

#endif
