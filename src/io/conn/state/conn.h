/* The inside of a connection: its fields, and the questions that every layer asks of them.
 *
 * Public calls and completions only record what has happened, and unsettle the connection. At the
 * end of the turn the driver looks at the whole state, runs the callbacks that have become due and
 * tells the backend what is wanted. So no callback runs inside a call, and a connection is freed
 * in exactly one place. Only fresh input goes to the user straight away, while its buffer is lent.
 *
 * Calls point one way: driver/ -> stream/ -> policy/ -> state/. */
#ifndef GYRE_IO_CONN_STATE_CONN_H
#define GYRE_IO_CONN_STATE_CONN_H

#include "io/buffer/inbox.h"
#include "io/buffer/queue.h"
#include "io/conn/state/profile.h"
#include "io/conn/state/states.h"
#include "io/transport/transport.h"

#include <errno.h>

/* What few connections need. Each feature defines its own struct, and makes it on first use. */
struct gyre__parts {
    struct gyre__stack *stack;             /* stack.h */
    struct gyre__handler *handler;         /* hooks.h */
    struct gyre__own_times *times;         /* policy/progress.h */
    struct gyre__buffer_wait *buffer_wait; /* policy/buffer_limit.c */
    struct gyre__pacing *pacing;           /* policy/bandwidth.c */
    struct gyre__disk *disk;               /* stream/disk.c */
    struct gyre__dial *dial;               /* while it has no socket */
    struct gyre__conn_call *calls;         /* driver/call.c */
    struct gyre__fetch *fetch;             /* stream/file.c */
    struct gyre__departure *departure;     /* driver/move.h */
    void *owner_data;                      /* the owner's, from malloc */
};

enum {
    GYRE__MOST_HOLDS = (1 << 24) - 1,
    GYRE__MAX_ERRNO = 4095,
};

struct gyre_conn {
    struct gyre__handle handle; /* its id is the connection's */
    struct gyre__profile *profile;
    struct gyre__parts *parts; /* or NULL */
    struct gyre__inbox *inbox;
    struct gyre__queue *queue;

    unsigned life : 3, input : 3, output : 3, sender : 3; /* see states.h */
    unsigned transport : 2;                               /* an enum gyre__transport_kind */
    unsigned refused_by : 2;                              /* a gyre_limit */
    unsigned owner_stage : 2;                             /* see gyre__owner */
    unsigned cause : 5; /* of its ending; before that, of the one that a close is heading for */

    /* What the next settling has to do. */
    bool open_due : 1;
    bool ready_due : 1;
    bool offer_due : 1;  /* something has changed, so on_data may take what it declined */
    bool relief_due : 1; /* the congestion is over */
    bool flush_due : 1;
    bool closes_when_idle : 1;

    bool congested : 1;
    bool is_owed_a_read : 1; /* it was throttled, and has had no input since */
    bool heard : 1;          /* any input for the user, ever */

    /* Why input waits. The first three keep it from on_data, the last only in the kernel. */
    unsigned pauses : 16;
    bool throttled : 1;
    bool handler_is_full : 1;
    bool awaits_memory : 1;

    bool failed : 1;            /* the transport has, and input from before that is still to come */
    unsigned error_number : 12; /* of that failure, or of the ending */

    unsigned holds : 24;
    bool is_moving : 1; /* to another loop, so no callback runs on this one unless it ends here */
    bool resets : 1;    /* it has ended, and will send nothing more */
    bool rescues : 1;   /* an error ended it while paused, so on_close is shown all its input */
    bool input_is_paced : 1; /* it waits in the kernel for a bandwidth limit */
    bool lagging : 1;        /* the last look found output in the kernel's buffer */
    bool backlogged : 1;     /* the last send left output behind */

    bool lingers_in_batch : 1; /* see policy/linger.h */

    uint32_t in_kernel; /* no more output than this is still in the kernel's buffer */
    uint64_t bytes_received, bytes_sent;
    gyre_ns since[GYRE_TIMEOUT_WRITE + 1]; /* the last progress of each kind */
    gyre_timer timer; /* serves all the timeouts; its `data` is the user's pointer */
};

_Static_assert(sizeof(gyre_conn) <= 168, "this is all that an idle connection costs");

/* ---- Surroundings ---- */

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

static inline const struct gyre__transport *gyre__conn_transport(const gyre_conn *conn) {
    return gyre__transport_of((enum gyre__transport_kind)conn->transport);
}

/* Any callback may replace the options and the limits, so do not keep a pointer across one. */
static inline const gyre_conn_options *gyre__conn_options(const gyre_conn *conn) {
    return &conn->profile->options;
}

static inline const struct gyre__limits *gyre__conn_limits(const gyre_conn *conn) {
    return &conn->profile->limits;
}

/* Iterates as gyre__handle_next does. */
static inline gyre_conn *gyre__conn_next(const struct gyre__conns *conns, uint32_t *cursor) {
    struct gyre__handle *handle = gyre__handle_next(conns->loop, conns->conn_type, cursor);
    return handle ? gyre__conn_of(handle) : NULL;
}

/* ---- Parts ---- */

/* As in GYRE__PART(conn, stack). NULL if it has not been made. */
#define GYRE__PART(conn, name) ((conn)->parts ? (conn)->parts->name : NULL)

/* Makes conn->parts if need be. NULL without memory. */
struct gyre__parts *gyre__conn_parts(gyre_conn *conn);

/* Frees conn->parts if it has none left. */
void gyre__conn_trim_parts(gyre_conn *conn);

static inline struct gyre__stack *gyre__conn_stack(const gyre_conn *conn) {
    return GYRE__PART(conn, stack);
}

static inline struct gyre__handler *gyre__conn_handler(const gyre_conn *conn) {
    return GYRE__PART(conn, handler);
}

/* ---- Questions ---- */

static inline bool gyre__conn_is_dialling(const gyre_conn *conn) {
    return GYRE__PART(conn, dial) != NULL;
}

static inline bool gyre__conn_is_on_disk(const gyre_conn *conn) {
    return GYRE__PART(conn, disk) != NULL;
}

static inline bool gyre__conn_writes_a_file(const gyre_conn *conn) {
    return gyre__conn_is_on_disk(conn) && conn->output != GYRE__OUTPUT_ABSENT;
}

static inline bool gyre__conn_is_open(const gyre_conn *conn) {
    return conn->life == GYRE__LIFE_OPEN;
}

static inline bool gyre__conn_has_ended(const gyre_conn *conn) {
    return conn->life >= GYRE__LIFE_ENDED;
}

/* Whether it is open and has not been shut down. */
static inline bool gyre__conn_is_not_shut(const gyre_conn *conn) {
    return gyre__conn_is_open(conn) &&
           (conn->output == GYRE__OUTPUT_OPEN || conn->output == GYRE__OUTPUT_ABSENT);
}

static inline bool gyre__conn_saw_eof(const gyre_conn *conn) {
    return conn->input >= GYRE__INPUT_IN_FILTERS && conn->input <= GYRE__INPUT_PASSED;
}

/* Whether anything is told of the peer's EOF, and so has to end the connection itself. */
static inline bool gyre__conn_hears_of_eof(const gyre_conn *conn) {
    return gyre__conn_handler(conn) || gyre__conn_options(conn)->on_eof;
}

/* Whether something keeps input from on_data. */
static inline bool gyre__conn_is_held_up(const gyre_conn *conn) {
    return conn->pauses != 0 || conn->throttled || conn->handler_is_full || conn->is_moving;
}

/* Whether the inbox has input that on_data has yet to be offered, or to be offered again. */
static inline bool gyre__conn_has_backlog(const gyre_conn *conn) {
    return conn->inbox && (conn->inbox->is_due || conn->offer_due);
}

/* Whether fresh input would go straight to on_data. */
static inline bool gyre__conn_takes_input(const gyre_conn *conn) {
    return gyre__conn_is_open(conn) && !gyre__conn_is_held_up(conn) &&
           !gyre__conn_has_backlog(conn);
}

/* Whether congestion throttles it at all. Not an outgoing connection: if both ends throttled, each
 * could wait for the other. */
static inline bool gyre__conn_may_throttle(const gyre_conn *conn) {
    return !gyre__conn_options(conn)->no_throttle && !conn->profile->origin.is_outgoing &&
           !gyre__conn_handler(conn) && !conn->failed;
}

/* Whether congestion throttles it whoever wrote the output, and not only its own on_data. */
static inline bool gyre__conn_always_throttles(const gyre_conn *conn) {
    return conn->profile->origin.owner && gyre__conn_may_throttle(conn);
}

/* Whether such a congestion is there. A write that max_buffered has refused may be waiting for the
 * very memory that an unfinished message holds, so with no output queued that is read on. */
static inline bool gyre__conn_is_due_for_throttling(const gyre_conn *conn) {
    return conn->congested && gyre__conn_always_throttles(conn) &&
           (gyre__queue_size(conn->queue) > 0 || !gyre__inbox_is_declined(conn->inbox));
}

static inline bool gyre__conn_owner_has_news(const gyre_conn *conn) {
    const struct gyre__owner *owner = conn->profile->origin.owner;
    return owner && owner->stage != conn->owner_stage;
}

/* Whether a read would find bytes or an ending, or one has and the loop has yet to hear of it. In
 * this order, since input moves from the socket to the backend. */
static inline bool gyre__conn_input_has_arrived(const gyre_conn *conn) {
    return conn->input == GYRE__INPUT_OPEN &&
           (gyre__conn_transport(conn)->has_input(conn->handle.fd) ||
            gyre__handle_has_input_in_transit(gyre__conn_loop(conn), &conn->handle));
}

/* ---- Recording ---- */

/* One that has ended is unsettled already, awaits a send's result or is being freed. */
static inline void gyre__conn_unsettle(gyre_conn *conn) {
    if (!gyre__conn_has_ended(conn)) {
        gyre__handle_unsettle(gyre__conn_loop(conn), &conn->handle);
    }
}

/* Has each connection settle whose owner has raised its stage. All the news of a turn takes one
 * pass over the loop's connections, however many owners there are. */
static inline void gyre__owner_has_news(struct gyre__conns *conns) {
    conns->owners_have_news = true;
    gyre__conns_unsettle(conns);
}

#endif
