/* Up to the limit, room goes to whoever asks. Past it there is an overdraft, of which a connection
 * may hold an eighth of what is left: the more the others hold the less that is, but those who hold
 * most are always refused first. And one that holds almost nothing may always write a little. */
#include "io/conn/policy/buffer_limit.h"
#include "base/lesser.h"
#include "io/conn/state/stack.h"

#include <errno.h>

enum {
    OVERDRAFT_SHARES = 8,
    LARGE_HOLDERS = 16, /* whoever holds more than one in so many parts of the limit is one */
    SHORT_MESSAGE = 4096,
    LITTLE_READ = 1024,
    SMALLEST_BATCH = 2048,
    MEMORY_SLACK = 16 * 1024, /* or records alone would fill a tiny limit */
};

void gyre__limit_init(struct gyre__buffer_limit *room, size_t max_buffered) {
    uint64_t limit = max_buffered;
    room->limit = max_buffered == SIZE_MAX || limit > UINT64_MAX / 64 ? 0 : limit;
    gyre__list_init(&room->waiters);
}

/* ---- What is left ---- */

static uint64_t left_under(uint64_t ceiling, const gyre__counter *used) {
    return ceiling - gyre__lesser(gyre__count(used), ceiling);
}

static uint64_t memory_limit(const struct gyre__buffer_limit *room) {
    return room->limit / 4 * 7 + MEMORY_SLACK;
}

static uint64_t spare_memory(const struct gyre__conns *conns) {
    return left_under(memory_limit(&conns->room), &conns->pool.held.memory);
}

static uint64_t spare(const struct gyre__conns *conns) {
    return gyre__lesser(left_under(conns->room.limit, &conns->pool.held.bytes),
                        spare_memory(conns));
}

static uint64_t overdraft(const struct gyre__conns *conns) {
    uint64_t limit = conns->room.limit;
    return gyre__lesser(left_under(limit + limit / 2, &conns->pool.held.bytes),
                        left_under(2 * limit + MEMORY_SLACK, &conns->pool.held.memory));
}

size_t gyre__limit_batch_size(const struct gyre__conns *conns) {
    uint64_t share = conns->room.limit == 0 ? UINT64_MAX : spare_memory(conns) / LARGE_HOLDERS;
    return (size_t)gyre__lesser(gyre__greater(share, SMALLEST_BATCH), GYRE__SCRATCH_SIZE);
}

/* ---- What a connection holds ---- */

static uint64_t declined_size(const struct gyre__inbox *inbox) {
    return inbox && inbox->declined ? gyre__inbox_size(inbox) : 0;
}

static uint64_t input_held_by(const gyre_conn *conn) {
    const struct gyre__stack *stack = gyre__conn_stack(conn);
    uint64_t size = declined_size(conn->inbox);
    for (size_t i = 0; stack && i < stack->count; i++) {
        size += declined_size(stack->layers[i].inbox);
    }
    return size;
}

static uint64_t bytes_held_by(const gyre_conn *conn) {
    return gyre__queue_held(conn->queue) + input_held_by(conn);
}

/* Its bytes, or their memory if that is more. */
static uint64_t weight_of(const gyre_conn *conn) {
    const struct gyre__stack *stack = gyre__conn_stack(conn);
    return gyre__greater(gyre__queue_held(conn->queue), gyre__queue_memory(conn->queue)) +
           input_held_by(conn) + (stack && stack->is_backed_up ? gyre__queue_held(stack->wire) : 0);
}

static bool is_large_holder(const gyre_conn *conn) {
    return bytes_held_by(conn) > gyre__conns_of(conn)->room.limit / LARGE_HOLDERS;
}

bool gyre__limit_could_fit(const struct gyre__buffer_limit *room, struct gyre__demand demand) {
    return room->limit == 0 ||
           (demand.held <= room->limit &&
            demand.held + demand.records * gyre__block_memory(0) <= memory_limit(room));
}

bool gyre__limit_fits_within_limit(const gyre_conn *conn, struct gyre__demand demand) {
    const struct gyre__conns *conns = gyre__conns_of(conn);
    uint64_t records = demand.records * gyre__block_memory(0);
    if (demand.added <= spare(conns) && demand.added + records <= spare_memory(conns)) {
        return true;
    }
    uint64_t weight = weight_of(conn) + gyre__greater(demand.held, records);
    return weight <= overdraft(conns) / OVERDRAFT_SHARES ||
           (weight <= SHORT_MESSAGE && !is_large_holder(conn));
}

/* ---- Waiting for room ---- */

/* Both ask for more than would just do, or every byte that left would wake a crowd. */
static uint64_t spare_wanted(const struct gyre__extra *waiter) {
    return gyre__greater(waiter->room_wanted, gyre__conns_of(waiter->conn)->room.limit / 8);
}

static uint64_t overdraft_wanted(const struct gyre__extra *waiter) {
    return (weight_of(waiter->conn) + waiter->room_wanted) * 2 * OVERDRAFT_SHARES;
}

static void add_waiter(struct gyre__buffer_limit *room, struct gyre__extra *waiter) {
    if (gyre__list_empty(&room->waiters)) {
        room->least_spare = room->least_overdraft = UINT64_MAX;
    }
    gyre__list_append(&room->waiters, &waiter->room_link);
    room->least_spare = gyre__lesser(room->least_spare, spare_wanted(waiter));
    room->least_overdraft = gyre__lesser(room->least_overdraft, overdraft_wanted(waiter));
}

int gyre__limit_await(gyre_conn *conn, size_t len) {
    struct gyre__extra *extra = gyre__conn_extra(conn);
    if (!extra) {
        return -ENOMEM;
    }
    gyre__limit_stop_awaiting(conn);
    extra->room_wanted = len;
    add_waiter(&gyre__conns_of(conn)->room, extra);
    return 0;
}

void gyre__limit_stop_awaiting(gyre_conn *conn) {
    if (conn->extra && gyre__linked(&conn->extra->room_link)) {
        gyre__unlink(&conn->extra->room_link);
    }
}

static void wake_waiters(struct gyre__conns *conns) {
    struct gyre__buffer_limit *room = &conns->room;
    if (spare(conns) < room->least_spare && overdraft(conns) < room->least_overdraft) {
        return;
    }
    struct gyre__link waiters;
    gyre__list_init(&waiters);
    gyre__list_splice(&waiters, &room->waiters);
    for (struct gyre__link *link; (link = gyre__list_pop(&waiters));) {
        struct gyre__extra *waiter = GYRE__OWNER(link, struct gyre__extra, room_link);
        if (spare(conns) >= spare_wanted(waiter) || overdraft(conns) >= overdraft_wanted(waiter)) {
            gyre__conn_check_congestion(waiter->conn);
        } else {
            add_waiter(room, waiter);
        }
    }
}

/* ---- Input, which cannot be refused ---- */

static bool is_over_limit(const struct gyre__conns *conns) {
    return gyre__count(&conns->pool.held.bytes) > conns->room.limit || spare_memory(conns) == 0;
}

/* One that was busy sending is cut short, even if the kernel would take all that it has queued. */
static void give_way(gyre_conn *conn) {
    if (!gyre__conn_has_ended(conn)) {
        gyre__conn_end(conn, GYRE_CLOSE_BUFFER_LIMIT, -ENOBUFS);
        conn->resets |= conn->congested || gyre__queue_held(conn->queue) > input_held_by(conn);
    }
}

void gyre__limit_check_input(gyre_conn *conn, bool declined) {
    struct gyre__conns *conns = gyre__conns_of(conn);
    struct gyre__buffer_limit *room = &conns->room;
    if (room->limit == 0) {
        return;
    }
    if (declined && is_over_limit(conns) &&
        !gyre__limit_fits(conn, (struct gyre__demand){.added = 1})) {
        if (is_large_holder(conn)) {
            give_way(conn);
        } else {
            room->must_shed = true;
            gyre__conns_unsettle(conns);
        }
    }
    /* A pause must not close anyone, so instead those who pause next are left with very little. */
    if (!room->reads_little &&
        gyre__count(&conns->pool.waiting.memory) > room->limit + MEMORY_SLACK) {
        room->reads_little = true;
        gyre__loop_limit_share(conns->loop, LITTLE_READ);
    }
    gyre__limit_freed(conns);
}

static unsigned magnitude(uint64_t weight) {
    return 63 - (unsigned)__builtin_clzll(weight | 1);
}

/* Ends those who hold most, to within a factor of two. That visits every connection, so it makes
 * room for an eighth of the limit at once. */
static void shed(struct gyre__conns *conns) {
    uint64_t limit = conns->room.limit;
    uint64_t used = gyre__greater(gyre__count(&conns->pool.held.bytes),
                                  gyre__count(&conns->pool.held.memory) / 7 * 4);
    uint64_t excess = used - gyre__lesser(used, limit - limit / 8);
    uint64_t held_at[64] = {0};
    gyre_conn *conn;
    for (uint32_t cursor = 0; (conn = gyre__conn_next(conns->loop, &cursor));) {
        if (gyre__conn_has_ended(conn)) {
            excess -= gyre__lesser(excess, weight_of(conn));
        } else {
            held_at[magnitude(weight_of(conn))] += weight_of(conn);
        }
    }
    unsigned least = 63;
    for (; least > 0 && held_at[least] < excess; least--) {
        excess -= held_at[least];
    }
    for (uint32_t cursor = 0; (conn = gyre__conn_next(conns->loop, &cursor));) {
        uint64_t weight = gyre__conn_has_ended(conn) ? 0 : weight_of(conn);
        bool is_marginal = magnitude(weight) == least && excess > 0;
        if (weight > SHORT_MESSAGE && (magnitude(weight) > least || is_marginal)) {
            excess -= is_marginal ? gyre__lesser(excess, weight) : 0;
            give_way(conn);
        }
    }
}

void gyre__limit_settle(struct gyre__conns *conns) {
    struct gyre__buffer_limit *room = &conns->room;
    if (room->must_shed && is_over_limit(conns)) {
        shed(conns);
    }
    room->must_shed = false;
    if (room->reads_little && gyre__count(&conns->pool.waiting.memory) <= room->limit / 2) {
        room->reads_little = false;
        gyre__loop_limit_share(conns->loop, 0);
    }
    wake_waiters(conns);
}
