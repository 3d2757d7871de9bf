#include "io/conn/driver/conns.h"
#include "io/conn/driver/driver.h"
#include "io/conn/policy/buffer_limit.h"
#include "io/conn/policy/handshake_queue.h"
#include "io/conn/policy/linger.h"
#include "io/conn/policy/progress.h"
#include "io/conn/state/ending.h"
#include "io/conn/stream/congestion.h"
#include "io/conn/stream/filter_input.h"
#include "io/conn/stream/read.h"

#include <stdlib.h>
#include <string.h>

static struct gyre__conns *conns_of(struct gyre__handle *handle) {
    return GYRE__OWNER(handle, struct gyre__conns, handle);
}

/* ---- Acting for all connections ---- */

static void serve_handshakes(gyre_loop *loop, struct gyre__message *reminder) {
    struct gyre__conns *conns = GYRE__OWNER(reminder, struct gyre__conns, handshakes.reminder);
    conns->handshakes.is_reminded = false;
    for (struct gyre__stack *stack;
         !gyre__loop_is_freeing(loop) && (stack = gyre__handshake_next(conns));) {
        gyre__progress_restart(stack->conn);
        stack->is_first_in_line = true;
        gyre__stack_settle(stack);
        stack->is_first_in_line = false;
        gyre__conn_settle_now(stack->conn); /* its answer does not wait behind downloads either */
    }
}

static void give_way(gyre_conn *conn) {
    gyre__conn_end(conn, GYRE__END_BUFFER_LIMIT, 0);
}

static void lose_patience(gyre_loop *loop, gyre_timer *timer) {
    (void)loop;
    gyre__limit_lose_patience(timer->data);
}

static void pass_on_news(struct gyre__conns *conns) {
    conns->owners_have_news = false;
    gyre_conn *conn;
    for (uint32_t cursor = 0; (conn = gyre__conn_next(conns, &cursor));) {
        if (!gyre__conn_has_ended(conn) && gyre__conn_owner_has_news(conn)) {
            gyre__conn_unsettle(conn);
        }
    }
}

static void settle(struct gyre__handle *handle) {
    static const struct gyre__limit_actions actions = {give_way, gyre__conn_check_congestion};
    struct gyre__conns *conns = conns_of(handle);
    if (conns->owners_have_news) {
        pass_on_news(conns);
    }
    gyre__limit_review(conns, &actions);
}

static void poll_lingering(gyre_loop *loop, gyre_timer *timer) {
    (void)loop;
    gyre__linger_poll(timer->data, gyre__conn_readable);
}

static void close_spare_pipe(gyre_loop *loop, gyre_timer *timer) {
    (void)loop;
    gyre__pipe_pool_close_spare(timer->data);
}

/* ---- Beginning and ending ---- */

static void discard(struct gyre__handle *handle) {
    struct gyre__conns *conns = conns_of(handle);
    if (conns->latest_profile) { /* a listener may be discarded later */
        conns->latest_profile->is_latest = false;
    }
    gyre__block_pool_destroy(&conns->pool);
    free(conns);
}

static const struct gyre__handle_type conns_type = {.settle = settle, .discard = discard};

static void init_timer(gyre_loop *loop, gyre_timer *timer, gyre_timer_fn *fn, void *data) {
    gyre__timer_init_internal(timer, fn, data);
    gyre_timer_set_background(loop, timer, true);
}

void gyre__conns_init(struct gyre__conns *conns, gyre_loop *loop, size_t max_buffered) {
    memset(conns, 0, offsetof(struct gyre__conns, scratch));
    conns->loop = loop;
    conns->conn_type = &gyre__conn_type;
    gyre__block_pool_init(&conns->pool, max_buffered);
    gyre__limit_init(&conns->buffer_limit, max_buffered);
    for (size_t i = 0; i < GYRE__HANDSHAKE_LINES; i++) {
        gyre__list_init(&conns->handshakes.lines[i]);
    }
    conns->handshakes.reminder.deliver = serve_handshakes;
    init_timer(loop, &conns->buffer_limit.patience, lose_patience, conns);
    init_timer(loop, &conns->lingering.timer, poll_lingering, conns);
    init_timer(loop, &conns->spare_pipe_timer, close_spare_pipe, &conns->pool.pipes);
}

static int attach(gyre_loop *loop) {
    struct gyre__conns *conns = malloc(sizeof *conns);
    if (!conns) {
        return -ENOMEM;
    }
    gyre__conns_init(conns, loop, gyre__loop_options(loop)->max_buffered);
    if (gyre__handle_add(loop, &conns->handle, &conns_type, -1) < 0) {
        free(conns);
        return -ENOMEM;
    }
    gyre__loop_attach(loop, GYRE__ATTACHED_CONNS, &conns->handle);
    return 0;
}

int gyre__conns_get(struct gyre__conns **out, gyre_loop *loop) {
    if (gyre__loop_is_freeing(loop)) {
        return -ECANCELED;
    }
    if (!gyre__loop_attached(loop, GYRE__ATTACHED_CONNS) && attach(loop) < 0) {
        return -ENOMEM;
    }
    *out = conns_of(gyre__loop_attached(loop, GYRE__ATTACHED_CONNS));
    return 0;
}

int gyre__conns_profile(struct gyre__profile **out, gyre_loop *loop,
                        const gyre_conn_options *options, struct gyre__origin origin) {
    struct gyre__conns *conns;
    int error = gyre__options_check(options);
    if (error == 0) {
        error = gyre__conns_get(&conns, loop);
    }
    return error != 0 ? error : gyre__profile_get(out, conns, options, origin);
}

/* ---- Statistics ---- */

bool gyre__conns_are_at_work(const gyre_loop *loop) {
    struct gyre__handle *handle = gyre__loop_attached(loop, GYRE__ATTACHED_CONNS);
    return handle && gyre__count(&conns_of(handle)->connections) > conns_of(handle)->resting_files;
}

static void add_stats(gyre_stats *stats, const struct gyre__conns *conns) {
    const struct gyre__block_pool *pool = &conns->pool;
    stats->connections = gyre__count(&conns->connections);
    stats->bytes_received = gyre__count(&conns->bytes_received);
    stats->bytes_sent = gyre__count(&conns->bytes_sent);
    stats->bytes_buffered = gyre__count(&pool->held.bytes) + gyre__count(&pool->waiting.bytes);
    stats->buffer_memory = gyre__count(&pool->held.memory) + gyre__count(&pool->waiting.memory) +
                           gyre__count(&pool->spare_memory);
    stats->accept_errors = gyre__count(&conns->accept_errors);
    for (size_t reason = 0; reason < GYRE_STATS_CLOSE_REASONS; reason++) {
        stats->closes[reason] = gyre__count(&conns->closes[reason]);
    }
}

void gyre_loop_stats(gyre_stats *out, const gyre_loop *loop) {
    *out = (gyre_stats){0};
    gyre__loop_add_stats(out, loop);
    struct gyre__handle *conns = gyre__loop_attached(loop, GYRE__ATTACHED_CONNS);
    if (conns) {
        add_stats(out, conns_of(conns));
    }
}
