#include "io/conn/ledger.h"
#include "io/conn/room.h"
#include "io/conn/roster.h"
#include "io/conn/stack.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define SPARE_PIPE_LIFE GYRE_MS(100)

static struct gyre__ledger *ledger_of(struct gyre__handle *handle) {
    return GYRE__OWNER(handle, struct gyre__ledger, handle);
}

static void close_spare_pipe(gyre_loop *loop, gyre_timer *timer) {
    (void)loop;
    gyre__store_stop_keeping_pipe(timer->data);
}

void gyre__ledger_keep_pipe(struct gyre__ledger *ledger) {
    ledger->store.keeps_pipe = true;
    gyre_timer_start_at(ledger->loop, &ledger->pipe_timer,
                        gyre_loop_now(ledger->loop) + SPARE_PIPE_LIFE);
}

static void settle(struct gyre__handle *handle) {
    gyre__room_settle(ledger_of(handle));
    gyre__handshakes_serve_line(ledger_of(handle));
}

static void discard(struct gyre__handle *handle) {
    if (ledger_of(handle)->latest_profile) { /* a listener may be discarded later */
        ledger_of(handle)->latest_profile->is_latest = false;
    }
    gyre__store_destroy(&ledger_of(handle)->store);
    free(ledger_of(handle));
}

static const struct gyre__handle_type ledger_type = {.settle = settle, .discard = discard};

static int attach_ledger(gyre_loop *loop) {
    struct gyre__ledger *ledger = malloc(sizeof *ledger);
    if (!ledger) {
        return -ENOMEM;
    }
    memset(ledger, 0, offsetof(struct gyre__ledger, scratch));
    if (gyre__handle_add(loop, &ledger->handle, &ledger_type, -1) < 0) {
        free(ledger);
        return -ENOMEM;
    }
    size_t max_buffered = gyre__loop_options(loop)->max_buffered;
    ledger->loop = loop;
    gyre__store_init(&ledger->store, max_buffered);
    gyre__room_init(&ledger->room, max_buffered);
    gyre__list_init(&ledger->handshakes.line);
    gyre__timer_init_internal(&ledger->pipe_timer, close_spare_pipe, &ledger->store);
    gyre_timer_set_background(loop, &ledger->pipe_timer, true);
    gyre__loop_attach(loop, GYRE__ATTACHED_LEDGER, &ledger->handle);
    return 0;
}

int gyre__ledger_get(struct gyre__ledger **out, gyre_loop *loop) {
    if (gyre__loop_is_freeing(loop)) {
        return -ECANCELED;
    }
    if (!gyre__loop_attached(loop, GYRE__ATTACHED_LEDGER) && attach_ledger(loop) < 0) {
        return -ENOMEM;
    }
    *out = ledger_of(gyre__loop_attached(loop, GYRE__ATTACHED_LEDGER));
    return 0;
}

void gyre__ledger_count_departure(struct gyre__ledger *ledger) {
    gyre__count_down(&ledger->connections, 1);
    if (ledger->awaits_last && gyre__count(&ledger->connections) == 0) {
        gyre__handle_unsettle(ledger->loop, ledger->awaits_last);
        ledger->awaits_last = NULL;
    }
}

bool gyre__conns_await_last(gyre_loop *loop, struct gyre__handle *waiter) {
    struct gyre__handle *ledger = gyre__loop_attached(loop, GYRE__ATTACHED_LEDGER);
    if (!ledger || gyre__count(&ledger_of(ledger)->connections) == 0) {
        return true;
    }
    ledger_of(ledger)->awaits_last = waiter;
    return false;
}

static void add_stats(gyre_stats *stats, const struct gyre__ledger *ledger) {
    const struct gyre__store *store = &ledger->store;
    stats->connections = gyre__count(&ledger->connections);
    stats->bytes_received = gyre__count(&ledger->bytes_received);
    stats->bytes_sent = gyre__count(&ledger->bytes_sent);
    stats->bytes_buffered = gyre__count(&store->held.bytes) + gyre__count(&store->waiting.bytes);
    stats->buffer_memory = gyre__count(&store->held.memory) + gyre__count(&store->waiting.memory) +
                           gyre__count(&store->spare_memory);
    stats->accept_errors = gyre__count(&ledger->accept_errors);
    for (size_t reason = 0; reason < GYRE_STATS_CLOSE_REASONS; reason++) {
        stats->closes[reason] = gyre__count(&ledger->closes[reason]);
    }
}

void gyre_loop_stats(gyre_stats *out, const gyre_loop *loop) {
    *out = (gyre_stats){0};
    gyre__loop_add_stats(out, loop);
    struct gyre__handle *ledger = gyre__loop_attached(loop, GYRE__ATTACHED_LEDGER);
    if (ledger) {
        add_stats(out, ledger_of(ledger));
    }
}
