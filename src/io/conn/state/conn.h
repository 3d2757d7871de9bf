/* The inside of a connection.
 *
 * Public calls and completions only record what has happened and unsettle the connection. At the
 * end of the turn, life.c looks at the whole state, runs the callbacks that have become due and
 * tells the backend what is wanted. So no callback runs inside a call, and a connection is freed
 * in exactly one place. Only fresh input goes to the user straight away, while its buffer is lent.
 *
 *     socket -> read.c -> stack.c -> offer.c -> on_data, or relay.c
 *     socket <- send.c <- stack.c <- queue.c <- write.c */
#ifndef GYRE_IO_CONN_STATE_CONN_H
#define GYRE_IO_CONN_STATE_CONN_H

#include "io/buffer/inbox.h"
#include "io/buffer/queue.h"
#include "io/conn/state/profile.h"
#include "io/conn/state/states.h"
#include "io/transport/transport.h"

#include <errno.h>

/* Why input is held up; any number of these. */
enum {
    GYRE__PAUSED = 1 << 0,
    GYRE__THROTTLED = 1 << 1,
    GYRE__RELAY_FULL = 1 << 2,
};

/* What the next settling has to do; any number of these. */
enum {
    GYRE__DUE_OPEN = 1 << 0,
    GYRE__DUE_READY = 1 << 1,
    GYRE__DUE_OFFER = 1 << 2,  /* the kept input has not been declined as it stands */
    GYRE__DUE_RELIEF = 1 << 3, /* the congestion is over: on_drain */
    GYRE__DUE_DRAIN_NOTICE = 1 << 4,
    GYRE__DUE_CUT_OFF = 1 << 5,
    GYRE__DUE_CLOSE_WHEN_IDLE = 1 << 6,
};

struct gyre__conn_call;
struct gyre__dial;
struct gyre__stack;

/* What few connections need. Made on first use. */
struct gyre__extra {
    gyre_conn *conn;
    struct gyre__lengths lengths; /* in place of the profile's */

    struct gyre__dial *dial; /* while it has no socket */
    gyre_ns dial_deadline;

    struct gyre__conn_call *calls;
    struct gyre__stack *stack;

    gyre_conn *relay; /* the other side, until either has ended */
    bool is_relayed;
    bool splices;          /* its input, into the other side's output */
    uint8_t small_splices; /* in a row */

    int32_t drain_allowance; /* input that may still come before on_draining; see members.c */

    /* The time that the bytes so far would have taken until, at the minimum rates. */
    gyre_ns read_paid_until;
    gyre_ns write_paid_until;

    struct gyre__link room_link; /* among the waiters, after a write of this much was refused */
    size_t room_wanted;
};

struct gyre_conn {
    struct gyre__handle handle; /* its id is the connection's */
    struct gyre__profile *profile;
    struct gyre__extra *extra;
    struct gyre__inbox *inbox;
    struct gyre__queue *queue;

    uint8_t life, input, output, sender; /* see states.h */
    uint8_t transport;                   /* an enum gyre__transport */
    uint8_t held_up;
    uint8_t due;
    uint8_t refused_by; /* a gyre_limit */

    bool congested : 1;
    bool wrote : 1;      /* since on_data was last called */
    bool heard : 1;      /* any input for the user, ever */
    bool lagging : 1;    /* the last look found output in the kernel's buffer */
    bool backlogged : 1; /* the last send left output behind */
    bool fetched : 1;    /* a job has just read the file that is next */
    bool resets : 1;     /* it has ended, and will send nothing more */
    bool rescues : 1;    /* an error ended it while paused, so on_close is shown all its input */
    uint8_t reason;      /* a gyre_close_reason, once it has ended */
    int16_t error;       /* with `reason`; before that, of the send that broke it */
    uint32_t holds;

    gyre_ns since[GYRE_TIMEOUT_WRITE + 1]; /* the last progress of each kind */
    gyre_ns deadline;
    uint32_t in_kernel; /* no more output than this is still in the kernel's buffer */
    gyre_timer timer;   /* serves all the timeouts; its `data` is the user's pointer */
};

_Static_assert(sizeof(gyre_conn) <= 168, "this is all that an idle connection costs");

static inline gyre_conn *gyre__conn_of(struct gyre__handle *handle) {
    return GYRE__OWNER(handle, gyre_conn, handle);
}

static inline gyre_loop *gyre__conn_loop(const gyre_conn *conn) {
    return conn->profile->loop;
}

static inline struct gyre__conns *gyre__conns_of(const gyre_conn *conn) {
    return conn->profile->conns;
}

static inline struct gyre__block_pool *gyre__conn_pool(const gyre_conn *conn) {
    return &conn->profile->conns->pool;
}

/* Any callback may replace these, so do not keep the pointer across one. */
static inline const gyre_conn_options *gyre__conn_options(const gyre_conn *conn) {
    return &conn->profile->options;
}

/* NULL without filters. */
static inline struct gyre__stack *gyre__conn_stack(const gyre_conn *conn) {
    return conn->extra ? conn->extra->stack : NULL;
}

static inline bool gyre__conn_is_dialling(const gyre_conn *conn) {
    return conn->extra && conn->extra->dial;
}

static inline bool gyre__conn_is_relayed(const gyre_conn *conn) {
    return conn->extra && conn->extra->is_relayed;
}

static inline bool gyre__conn_is_open(const gyre_conn *conn) {
    return conn->life == GYRE__LIFE_OPEN;
}

static inline bool gyre__conn_has_ended(const gyre_conn *conn) {
    return conn->life >= GYRE__LIFE_ENDED;
}

/* Whether it has not been shut down. The reading end of a pipe never had any output to shut. */
static inline bool gyre__conn_is_not_shut(const gyre_conn *conn) {
    bool only_reads = conn->transport == GYRE__PIPE && conn->output == GYRE__OUTPUT_FINISHED &&
                      conn->input != GYRE__INPUT_ABSENT;
    return gyre__conn_is_open(conn) && (conn->output == GYRE__OUTPUT_OPEN || only_reads);
}

/* Whether the flag was due. It is not any more. */
static inline bool gyre__conn_take_due(gyre_conn *conn, unsigned flag) {
    bool was_due = conn->due & flag;
    conn->due &= (uint8_t)~flag;
    return was_due;
}

/* One that has ended is unsettled already, awaits a send's result or is being freed. */
static inline void gyre__conn_unsettle(gyre_conn *conn) {
    if (!gyre__conn_has_ended(conn)) {
        gyre__handle_unsettle(gyre__conn_loop(conn), &conn->handle);
    }
}

/* Runs a callback of the options that takes just the connection, if it is set. */
#define GYRE__CONN_TELL(conn, callback)                                                            \
    gyre__conn_tell(conn, #callback, gyre__conn_options(conn)->callback)
void gyre__conn_tell(gyre_conn *conn, const char *kind, void (*callback)(gyre_conn *conn));

/* ---- life.c ---- */

/* A connection with no socket yet, and no callback due. It takes a reference to the profile. */
int gyre__conn_new(gyre_conn **out, struct gyre__profile *profile);

/* Undoes gyre__conn_new. */
void gyre__conn_destroy(gyre_conn *conn);

/* Gives the connection its descriptor. on_open follows. */
void gyre__conn_attach(gyre_conn *conn, int fd, enum gyre__transport transport);

/* Runs on_open and on_ready now, as far as they are due. */
void gyre__conn_announce(gyre_conn *conn);

/* Ends the connection at the end of the turn, without waiting for the peer. The first call wins. */
void gyre__conn_end(gyre_conn *conn, gyre_close_reason reason, int error);

/* Does now what the end of the turn would. Inside a turn, and not from a callback of its own. */
void gyre__conn_settle_now(gyre_conn *conn);

/* Iterates as gyre__handle_next does. */
gyre_conn *gyre__conn_next(const gyre_loop *loop, uint32_t *cursor);

/* ---- options.c ---- */

/* Makes conn->extra if need be. NULL without memory. */
struct gyre__extra *gyre__conn_extra(gyre_conn *conn);

/* Frees conn->extra if nothing in it is in use. */
void gyre__conn_trim_extra(gyre_conn *conn);

/* Makes what the options need of conn->extra. -ENOMEM. */
int gyre__conn_provide_for(gyre_conn *conn, const gyre_conn_options *options);

void gyre__conn_apply_notsent_lowat(const gyre_conn *conn);

/* ---- read.c ---- */

/* Whether the socket is being read. */
bool gyre__conn_receiving(const gyre_conn *conn);

/* The backend's completion, and its like for a descriptor that the connection reads itself. */
void gyre__conn_received(struct gyre__handle *handle, const void *bytes, ssize_t result);
void gyre__conn_readable(gyre_conn *conn);

/* Acts on the result of a read, whoever made it. */
void gyre__conn_take_read(gyre_conn *conn, const void *bytes, ssize_t result, gyre_ns now);

/* Counts `len` bytes as having left the socket. */
void gyre__conn_count_received(gyre_conn *conn, size_t len, gyre_ns now);

/* Whether a read would find bytes or an ending, or one has and the loop has yet to hear of it. */
bool gyre__conn_input_has_arrived(gyre_conn *conn);

/* Keeps what the kernel still has for a connection that has ended, for on_close to see. */
void gyre__conn_rescue_input(gyre_conn *conn);

/* ---- offer.c ---- */

/* Whether fresh input would go straight to the user. */
static inline bool gyre__conn_takes_input(const gyre_conn *conn) {
    return gyre__conn_is_open(conn) && !conn->held_up &&
           !(conn->inbox && conn->due & GYRE__DUE_OFFER);
}

/* Input that has passed the filters. */
void gyre__conn_offer(gyre_conn *conn, const void *bytes, size_t len);

/* Offers kept input, and then EOF, as far as they are due. */
void gyre__conn_offer_due(gyre_conn *conn);

/* Takes away one reason for holding input up. */
void gyre__conn_let_input_go(gyre_conn *conn, unsigned reason);

void gyre__conn_drop_input(gyre_conn *conn);

/* ---- write.c ---- */

/* Takes `len` sent bytes off the queue. */
void gyre__conn_output_sent(gyre_conn *conn, uint64_t len);

/* Something has given way, so the congestion may be over. */
void gyre__conn_check_congestion(gyre_conn *conn);

/* The marks have changed. */
void gyre__conn_apply_marks(gyre_conn *conn);

/* Runs the callbacks of sent pieces, and on_drain, as far as they are due. */
void gyre__conn_report_output(gyre_conn *conn);

/* Hands everything that was lent back, and empties the queue. */
void gyre__conn_drop_output(gyre_conn *conn);

/* ---- send.c ---- */

/* Sends a share of the output, and the FIN once it is due. True if anything moved. For a connection
 * that has ended, sends what the socket takes at once. */
bool gyre__conn_send(gyre_conn *conn);

void gyre__conn_sent(struct gyre__handle *handle, ssize_t result);

/* ---- file.c ---- */

/* Whether the next `len` bytes of a file can be read without waiting for a disk. If not, a job is
 * fetching them, and unsettles the connection when it is done. */
bool gyre__conn_file_is_at_hand(gyre_conn *conn, const struct gyre__piece *file, size_t len);

/* ---- call.c ---- */

/* Releases the data of all delayed calls, without making them. */
void gyre__conn_drop_calls(gyre_conn *conn);

#endif
