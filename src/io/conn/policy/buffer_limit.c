/* Held memory is output, and input that on_data has declined. Up to the limit it goes to whoever
 * asks. Past the limit there is an overdraft of half as much again, and a connection may hold an
 * eighth of what is left of that. So those who hold most are slowed down first, and one that holds
 * almost nothing can always go on.
 *
 * A write past its share is refused. Input past its share waits in the kernel, but only the rest of
 * a message can free its beginning, so a few readers at a time are let through to finish theirs.
 * Connections are closed only if that line stands still for a second, or the overdraft is used up.
 *
 * All other input is waiting memory, which never closes a connection: once it reaches half the
 * limit, the loop reads only 1 KiB at a time. Together that makes twice the limit. */
#include "io/conn/policy/buffer_limit.h"
#include "base/lesser.h"
#include "io/conn/policy/progress.h"

#include <stdlib.h>

#define PATIENCE GYRE_SEC(1)

enum {
    /* These count eighths of the limit. */
    WHOLE_LIMIT = 8,
    READERS_WAIT_AT = 9,
    READS_SHRINK_AT = 10,
    OUTPUT_BACKS_UP_AT = 11, /* input alone stops short of this */
    OVERDRAFT_ENDS_AT = 12,
    MOST_PROMISED = 1,
    MOST_WAITING = 4,
    MOST_UNANSWERED = 2,
    MOST_UNDER_WAY = 2,
    WORTH_MAKING = 1,

    OVERDRAFT_SHARES = 8,
    LARGE_HOLDERS = 16, /* whoever holds more than one in so many parts of the limit is one */
    SHORT_MESSAGE = 4096,
    LITTLE_READ = 1024,
    HEADWAY = 64 * 1024, /* so much input for those who are finishing counts as the line moving */
    SMALLEST_BATCH = 2048,
    WAITING_SLACK = 16 * 1024, /* or one record would fill a tiny limit */
};

struct gyre__buffer_wait {
    gyre_conn *conn;
    struct gyre__link writer; /* in line, after a write of this much was refused */
    size_t wanted;
    struct gyre__link reader; /* in line, */
    uint64_t promised;        /* or let through to finish its message, */
    uint64_t seen;            /* of which bytes_received has been counted up to here */
};

void gyre__limit_init(struct gyre__buffer_limit *limit, size_t max_buffered) {
    uint64_t bytes = max_buffered;
    limit->limit = max_buffered == SIZE_MAX || bytes > UINT64_MAX / 64 ? 0 : bytes;
    gyre__list_init(&limit->writers);
    gyre__list_init(&limit->readers);
}

/* ---- What is left ---- */

static uint64_t eighths(const struct gyre__conns *conns, unsigned count) {
    return conns->buffer_limit.limit * count / 8;
}

static uint64_t left_under(const struct gyre__conns *conns, unsigned ceiling) {
    return eighths(conns, ceiling) - gyre__lesser(gyre__limit_held(conns), eighths(conns, ceiling));
}

size_t gyre__limit_batch_size(const struct gyre__conns *conns) {
    uint64_t share = conns->buffer_limit.limit == 0
                         ? UINT64_MAX
                         : left_under(conns, OVERDRAFT_ENDS_AT) / LARGE_HOLDERS;
    return (size_t)gyre__lesser(gyre__greater(share, SMALLEST_BATCH), GYRE__SCRATCH_SIZE);
}

/* ---- What a connection holds ---- */

static uint64_t input_held_by(const gyre_conn *conn) {
    return conn->inbox && conn->inbox->is_held ? gyre__inbox_size(conn->inbox) : 0;
}

/* Its bytes, or their memory if that is more. */
static uint64_t weight_of(const gyre_conn *conn) {
    const struct gyre__stack *stack = gyre__conn_stack(conn);
    return gyre__greater(gyre__queue_held(conn->queue), gyre__queue_memory(conn->queue)) +
           input_held_by(conn) + (stack && stack->is_backed_up ? gyre__queue_held(stack->wire) : 0);
}

bool gyre__limit_fits_overdraft(const gyre_conn *conn, struct gyre__demand demand) {
    const struct gyre__conns *conns = gyre__conns_of(conn);
    uint64_t weight =
        weight_of(conn) + gyre__greater(demand.added, (demand.records + 1) * gyre__block_memory(0));
    bool is_large_holder = gyre__queue_held(conn->queue) + input_held_by(conn) >
                           conns->buffer_limit.limit / LARGE_HOLDERS;
    return weight <= left_under(conns, OVERDRAFT_ENDS_AT) / OVERDRAFT_SHARES ||
           (weight <= SHORT_MESSAGE && !is_large_holder);
}

static bool input_is_within_share(const gyre_conn *conn) {
    const struct gyre__conns *conns = gyre__conns_of(conn);
    uint64_t share = left_under(conns, READERS_WAIT_AT) / OVERDRAFT_SHARES;
    return gyre__limit_held(conns) <= conns->buffer_limit.limit ||
           input_held_by(conn) <= gyre__greater(share, SHORT_MESSAGE);
}

/* ---- Waiting ---- */

/* Makes it if need be. NULL without memory. */
static struct gyre__buffer_wait *wait_of(gyre_conn *conn) {
    struct gyre__parts *parts = gyre__conn_parts(conn);
    if (parts && !parts->buffer_wait && (parts->buffer_wait = malloc(sizeof *parts->buffer_wait))) {
        *parts->buffer_wait = (struct gyre__buffer_wait){.conn = conn};
    }
    return parts ? parts->buffer_wait : NULL;
}

static void free_wait_if_unused(struct gyre__buffer_wait *wait) {
    if (!gyre__linked(&wait->writer) && !gyre__linked(&wait->reader) && wait->promised == 0) {
        wait->conn->parts->buffer_wait = NULL;
        gyre__conn_trim_parts(wait->conn);
        free(wait);
    }
}

/* ---- Writers ---- */

/* Both ask for more than would just do, or every byte that left would wake a crowd. */
static uint64_t spare_wanted(const struct gyre__buffer_wait *wait) {
    return gyre__greater(wait->wanted, eighths(gyre__conns_of(wait->conn), WORTH_MAKING));
}

static uint64_t overdraft_wanted(const struct gyre__buffer_wait *wait) {
    return (weight_of(wait->conn) + wait->wanted) * 2 * OVERDRAFT_SHARES;
}

static void add_writer(struct gyre__buffer_limit *limit, struct gyre__buffer_wait *wait) {
    if (gyre__list_empty(&limit->writers)) {
        limit->least_spare = limit->least_overdraft = UINT64_MAX;
    }
    gyre__list_append(&limit->writers, &wait->writer);
    limit->least_spare = gyre__lesser(limit->least_spare, spare_wanted(wait));
    limit->least_overdraft = gyre__lesser(limit->least_overdraft, overdraft_wanted(wait));
}

int gyre__limit_await_room(gyre_conn *conn, size_t len) {
    struct gyre__buffer_wait *wait = wait_of(conn);
    if (!wait) {
        return -ENOMEM;
    }
    if (gyre__linked(&wait->writer)) {
        gyre__unlink(&wait->writer);
    }
    wait->wanted = len;
    add_writer(&gyre__conns_of(conn)->buffer_limit, wait);
    return 0;
}

void gyre__limit_stop_awaiting_room(gyre_conn *conn) {
    struct gyre__buffer_wait *wait = GYRE__PART(conn, buffer_wait);
    if (wait && gyre__linked(&wait->writer)) {
        gyre__unlink(&wait->writer);
        free_wait_if_unused(wait);
    }
}

static void wake_writers(struct gyre__conns *conns, void (*offer_room)(gyre_conn *conn)) {
    struct gyre__buffer_limit *limit = &conns->buffer_limit;
    uint64_t spare = left_under(conns, WHOLE_LIMIT);
    uint64_t overdraft = left_under(conns, OVERDRAFT_ENDS_AT);
    if (spare < limit->least_spare && overdraft < limit->least_overdraft) {
        return;
    }
    struct gyre__link writers;
    gyre__list_init(&writers);
    gyre__list_splice(&writers, &limit->writers);
    for (struct gyre__link *link; (link = gyre__list_pop(&writers));) {
        struct gyre__buffer_wait *wait = GYRE__OWNER(link, struct gyre__buffer_wait, writer);
        gyre_conn *conn = wait->conn;
        if (spare >= spare_wanted(wait) || overdraft >= overdraft_wanted(wait)) {
            free_wait_if_unused(wait);
            offer_room(conn);
        } else {
            add_writer(limit, wait);
        }
    }
}

/* ---- Readers ---- */

static void leave_line(struct gyre__buffer_wait *wait) {
    gyre__unlink(&wait->reader);
    wait->conn->awaits_memory = false;
    gyre__progress_restart(wait->conn);
    gyre__conn_unsettle(wait->conn);
}

static void stop_reading_in_turn(struct gyre__buffer_wait *wait) {
    struct gyre__conns *conns = gyre__conns_of(wait->conn);
    if (gyre__linked(&wait->reader)) {
        leave_line(wait);
    }
    conns->buffer_limit.promised -= wait->promised;
    wait->promised = 0;
    free_wait_if_unused(wait);
    gyre__conns_unsettle(conns);
}

/* Without memory for a place in line it reads on, and the end of the overdraft still holds. */
static void join_line(gyre_conn *conn) {
    struct gyre__buffer_wait *wait = wait_of(conn);
    if (wait && !conn->awaits_memory && wait->promised == 0) {
        gyre__list_append(&gyre__conns_of(conn)->buffer_limit.readers, &wait->reader);
        conn->awaits_memory = true;
        gyre__progress_sync(conn);
        gyre__conn_unsettle(conn);
        gyre__conns_unsettle(gyre__conns_of(conn));
    }
}

static void count_headway(struct gyre__buffer_wait *wait) {
    struct gyre__conns *conns = gyre__conns_of(wait->conn);
    struct gyre__buffer_limit *limit = &conns->buffer_limit;
    limit->headway += wait->conn->bytes_received - wait->seen;
    wait->seen = wait->conn->bytes_received;
    if (limit->headway >= HEADWAY && gyre_timer_pending(&limit->patience)) {
        limit->headway = 0;
        gyre_timer_start(conns->loop, &limit->patience, PATIENCE);
    }
}

/* A message whose reply is refused stays unconsumed, as waiting memory. Finishing more of them
 * would only add to that. */
static bool replies_are_backed_up(const struct gyre__conns *conns) {
    return !gyre__list_empty(&conns->buffer_limit.writers) &&
           left_under(conns, OUTPUT_BACKS_UP_AT) == 0 &&
           gyre__count(&conns->pool.waiting.memory) > eighths(conns, MOST_UNANSWERED);
}

static void let_readers_through(struct gyre__conns *conns) {
    struct gyre__buffer_limit *limit = &conns->buffer_limit;
    bool has_moved = false;
    while (!gyre__list_empty(&limit->readers) && !replies_are_backed_up(conns)) {
        struct gyre__buffer_wait *wait =
            GYRE__OWNER(limit->readers.next, struct gyre__buffer_wait, reader);
        if (gyre__limit_held(conns) > limit->limit) {
            uint64_t need = gyre__lesser(gyre__conn_limits(wait->conn)->max_input, limit->limit);
            if (limit->promised > 0 && limit->promised + need > eighths(conns, MOST_PROMISED)) {
                break;
            }
            wait->promised = need;
            wait->seen = wait->conn->bytes_received;
            limit->promised += need;
        }
        leave_line(wait);
        free_wait_if_unused(wait);
        has_moved = true;
    }
    if (gyre__list_empty(&limit->readers)) {
        gyre_timer_stop(conns->loop, &limit->patience);
    } else if (has_moved || !gyre_timer_pending(&limit->patience)) {
        gyre_timer_start(conns->loop, &limit->patience, PATIENCE);
    }
}

/* ---- What cannot be refused ---- */

/* Reads go back to their full size only well below where they shrank. */
static void choose_read_size(struct gyre__conns *conns) {
    struct gyre__buffer_limit *limit = &conns->buffer_limit;
    uint64_t waiting =
        gyre__count(&conns->pool.waiting.memory) + gyre__count(&conns->pool.spare_memory);
    uint64_t most_waiting = eighths(conns, MOST_WAITING) / (limit->reads_little ? 2 : 1);
    unsigned most_held = limit->reads_little ? READERS_WAIT_AT : READS_SHRINK_AT;
    bool reads_little = waiting > most_waiting + WAITING_SLACK ||
                        (!gyre__list_empty(&limit->readers) && left_under(conns, most_held) == 0);
    conns->pool.is_tight = left_under(conns, WHOLE_LIMIT) == 0;
    if (reads_little != limit->reads_little) {
        limit->reads_little = reads_little;
        gyre__loop_limit_read_quota(conns->loop, reads_little ? LITTLE_READ : 0);
    }
}

/* Receives that are under way can bring one pool more, however early reading slows down. */
static void check_overdraft(const gyre_conn *conn) {
    struct gyre__conns *conns = gyre__conns_of(conn);
    const gyre_loop_options *options = gyre__loop_options(conns->loop);
    uint64_t under_way =
        gyre__lesser((uint64_t)options->receive_buffers * options->receive_buffer_size,
                     eighths(conns, MOST_UNDER_WAY));
    if (gyre__limit_held(conns) > eighths(conns, OVERDRAFT_ENDS_AT) + under_way &&
        weight_of(conn) > SHORT_MESSAGE) {
        conns->buffer_limit.must_shed = true;
        gyre__conns_unsettle(conns);
    }
}

void gyre__limit_note_growth(gyre_conn *conn) {
    struct gyre__conns *conns = gyre__conns_of(conn);
    if (conns->buffer_limit.limit != 0) {
        if (gyre__conn_stack(conn)->is_backed_up) {
            check_overdraft(conn);
        }
        choose_read_size(conns);
        gyre__limit_freed(conns);
    }
}

void gyre__limit_note_offer(gyre_conn *conn, bool consumed) {
    struct gyre__conns *conns = gyre__conns_of(conn);
    struct gyre__buffer_wait *wait = GYRE__PART(conn, buffer_wait);
    if (conns->buffer_limit.limit == 0) {
        return;
    }
    if (wait && (consumed || input_held_by(conn) == 0)) {
        stop_reading_in_turn(wait);
    } else if (wait && wait->promised > 0) {
        count_headway(wait);
    }
    if (!input_is_within_share(conn)) {
        join_line(conn);
        check_overdraft(conn);
    }
    choose_read_size(conns);
    gyre__limit_freed(conns);
}

void gyre__limit_forget(gyre_conn *conn) {
    struct gyre__buffer_wait *wait = GYRE__PART(conn, buffer_wait);
    if (wait && gyre__linked(&wait->writer)) {
        gyre__unlink(&wait->writer);
    }
    if (wait) {
        stop_reading_in_turn(wait);
    }
    gyre__limit_freed(gyre__conns_of(conn));
}

/* ---- The last resort ---- */

static unsigned magnitude(uint64_t weight) {
    return 63 - (unsigned)__builtin_clzll(weight | 1);
}

/* A file's output leaves without any peer's help, and a crowd must not cost a log its lines. */
static bool may_be_shed(const gyre_conn *conn) {
    return !gyre__conn_has_ended(conn) && !gyre__conn_writes_a_file(conn);
}

/* Picks those who hold most, to within a factor of two. That visits every connection, so it makes
 * room for an eighth of the limit at once. */
static void shed(struct gyre__conns *conns, void (*close)(gyre_conn *conn)) {
    uint64_t excess = eighths(conns, WORTH_MAKING) + 1;
    uint64_t held_at[64] = {0};
    gyre_conn *conn;
    for (uint32_t cursor = 0; (conn = gyre__conn_next(conns, &cursor));) {
        if (gyre__conn_has_ended(conn)) {
            excess -= gyre__lesser(excess, weight_of(conn));
        } else if (may_be_shed(conn)) {
            held_at[magnitude(weight_of(conn))] += weight_of(conn);
        }
    }
    if (excess == 0) {
        return;
    }
    unsigned least = 63;
    for (; least > 0 && held_at[least] < excess; least--) {
        excess -= held_at[least];
    }
    for (uint32_t cursor = 0; (conn = gyre__conn_next(conns, &cursor));) {
        uint64_t weight = may_be_shed(conn) ? weight_of(conn) : 0;
        bool is_marginal = magnitude(weight) == least && excess > 0;
        if (weight > SHORT_MESSAGE && (magnitude(weight) > least || is_marginal)) {
            excess -= is_marginal ? gyre__lesser(excess, weight) : 0;
            close(conn);
        }
    }
}

/* Whether the line stands only because those who were let through have not been read: the loop is
 * busy, or a bandwidth limit applies. */
static bool line_waits_for_us(const struct gyre__conns *conns) {
    gyre_conn *conn;
    for (uint32_t cursor = 0; (conn = gyre__conn_next(conns, &cursor));) {
        const struct gyre__buffer_wait *wait = GYRE__PART(conn, buffer_wait);
        if (wait && wait->promised > 0 && !gyre__conn_is_held_up(conn) &&
            gyre__conn_transport(conn)->unread(conn->handle.fd) >
                (conn->input_is_paced ? 0 : SHORT_MESSAGE)) {
            return true;
        }
    }
    return false;
}

void gyre__limit_lose_patience(struct gyre__conns *conns) {
    conns->buffer_limit.must_shed |= !line_waits_for_us(conns);
    gyre__conns_unsettle(conns);
}

void gyre__limit_review(struct gyre__conns *conns, const struct gyre__limit_actions *actions) {
    struct gyre__buffer_limit *limit = &conns->buffer_limit;
    if (limit->limit == 0) {
        return;
    }
    if (limit->must_shed && gyre__limit_held(conns) > limit->limit) {
        shed(conns, actions->close);
    }
    limit->must_shed = false;
    wake_writers(conns, actions->offer_room);
    let_readers_through(conns);
    choose_read_size(conns);
}
