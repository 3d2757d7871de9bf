/* The loop's max_buffered: who may hold how much. */
#ifndef GYRE_IO_CONN_POLICY_BUFFER_LIMIT_H
#define GYRE_IO_CONN_POLICY_BUFFER_LIMIT_H

#include "base/lesser.h"
#include "io/conn/state/conn.h"

/* What a write would add. */
struct gyre__demand {
    uint64_t held;    /* to its connection */
    uint64_t added;   /* to the loop: less, where shared bytes are queued already */
    uint64_t records; /* that hold them, beyond the first */
};

/* The struct is zeroed, and its timer is the driver's to initialise. */
void gyre__limit_init(struct gyre__buffer_limit *limit, size_t max_buffered);

/* Lent bytes count although they are the program's memory, since a slow reader pins them too. */
static inline uint64_t gyre__limit_held(const struct gyre__conns *conns) {
    return gyre__greater(gyre__count(&conns->pool.held.memory),
                         gyre__count(&conns->pool.held.bytes));
}

/* ---- Output ---- */

static inline uint64_t gyre__demand_cost(uint64_t bytes, struct gyre__demand demand) {
    return bytes + demand.records * gyre__block_memory(0);
}

/* Whether it would fit if nothing else were held. */
static inline bool gyre__limit_could_fit(const struct gyre__conns *conns,
                                         struct gyre__demand demand) {
    uint64_t limit = conns->buffer_limit.limit;
    return limit == 0 || (demand.held <= limit && gyre__demand_cost(demand.held, demand) <= limit);
}

bool gyre__limit_fits_overdraft(const gyre_conn *conn, struct gyre__demand demand);

static inline bool gyre__limit_fits(const gyre_conn *conn, struct gyre__demand demand) {
    const struct gyre__conns *conns = gyre__conns_of(conn);
    uint64_t limit = conns->buffer_limit.limit;
    return limit == 0 ||
           gyre__limit_held(conns) + gyre__demand_cost(demand.added, demand) <= limit ||
           gyre__limit_fits_overdraft(conn, demand);
}

/* A write of `len` did not fit, so the connection joins the writers that wait. -ENOMEM. */
int gyre__limit_await_room(gyre_conn *conn, size_t len);
void gyre__limit_stop_awaiting_room(gyre_conn *conn);

/* How much output one connection may have filtered ahead of the socket. */
size_t gyre__limit_batch_size(const struct gyre__conns *conns);

/* ---- Input ---- */

/* on_data has been offered input, and has `consumed` some or not. If what it has declined is more
 * than its share, this sets `awaits_memory`. */
void gyre__limit_note_offer(gyre_conn *conn, bool consumed);

/* Something that cannot be refused has grown: a filter's inbox, or its own output. */
void gyre__limit_note_growth(gyre_conn *conn);

/* ---- The loop ---- */

/* Call it when buffers have been given back. */
static inline void gyre__limit_freed(struct gyre__conns *conns) {
    const struct gyre__buffer_limit *limit = &conns->buffer_limit;
    if (!gyre__list_empty(&limit->writers) || !gyre__list_empty(&limit->readers) ||
        limit->reads_little) {
        gyre__conns_unsettle(conns);
    }
}

/* The connection waits for nothing any more. */
void gyre__limit_forget(gyre_conn *conn);

/* The readers' line has stood still until its timer fired. */
void gyre__limit_lose_patience(struct gyre__conns *conns);

/* What the driver does with the verdicts of gyre__limit_review. */
struct gyre__limit_actions {
    void (*close)(gyre_conn *conn);
    void (*offer_room)(gyre_conn *conn); /* a write that was refused may fit now */
};

/* Looks at the loop as a whole: who has to give way, and who may go on. */
void gyre__limit_review(struct gyre__conns *conns, const struct gyre__limit_actions *actions);

#endif
