/* The turn, and the three ways of taking turns. */
#include "base/invalid.h"
#include "base/ns.h"
#include "loop/loop.h"

#include <errno.h>

enum {
    /* Lets virtual time move on although some peer never falls silent. */
    MAX_TURNS_AT_ONE_INSTANT = 4096,
    /* Lets a run return although some peer reads as fast as we send. */
    MAX_LAST_SENDS = 256,
};

static bool has_work_now(gyre_loop *loop) {
    return loop->unsettled.first || loop->mailbox.messages > 0 ||
           loop->backend->ops->busy(loop->backend);
}

/* Sets the alarm for the next timer, unless there is work to do first. */
static bool prepare_to_sleep(gyre_loop *loop) {
    if (has_work_now(loop)) {
        return false;
    }
    gyre_ns next = gyre__timers_next(loop);
    if (next <= loop->now) {
        return false;
    }
    gyre__clock_wake_by(&loop->clock, next);
    return true;
}

/* Returns a negative errno, or whether anything happened. */
static int turn(gyre_loop *loop, gyre_ns max_wait) {
    gyre__explain(NULL); /* no old refusal explains an error of this turn */
    struct gyre__backend *backend = loop->backend;
    gyre__handles_flush_batch(loop);
    bool sleeps = max_wait > 0 && !loop->mailbox.stop && prepare_to_sleep(loop);
    int error = backend->ops->wait(backend, sleeps ? max_wait : 0);
    if (error < 0) {
        return error;
    }
    loop->now = gyre__clock_read(&loop->clock);
    gyre__count_up(&loop->stats.turns, 1);
    gyre__count_up(&loop->stats.wakeups, sleeps);

    size_t served =
        gyre__loop_is_catching_up(loop) ? 0 : gyre__intake_serve(&loop->intake, backend);
    served += gyre__mailbox_deliver(loop);
    served += gyre__timers_run(loop);
    served += gyre__handles_settle(loop);
    if (loop->after_turn) {
        loop->after_turn->deliver(loop, loop->after_turn);
    }

    loop->stats.latest = gyre__clock_read(&loop->clock) - loop->now;
    gyre__count_peak(&loop->stats.longest, loop->stats.latest);
    return served > 0;
}

/* A new thread often gets the pthread_t of one that has ended. The id of its CPU clock is made
 * from the kernel's thread id instead, and unlike gettid costs no system call. */
static clockid_t this_thread(void) {
    clockid_t id;
    pthread_getcpuclockid(pthread_self(), &id);
    return id;
}

void gyre__loop_await_owner(gyre_loop *loop, struct gyre__message *message) {
    if (loop->has_owner) {
        message->deliver(loop, message);
    } else {
        gyre__list_append(&loop->awaiting_owner, &message->link);
    }
}

static int take_ownership(gyre_loop *loop) {
    bool lost_workers = loop->pools[GYRE__POOL_JOBS].thread_count > 0 &&
                        gyre__fork_guard_was_inherited(&loop->fork_guard);
    if (lost_workers || !gyre__fork_guard_take(&loop->fork_guard)) {
        return -EPERM;
    }
    int error = loop->backend->ops->start(loop->backend);
    if (error < 0) {
        return error;
    }
    loop->owner = this_thread();
    loop->has_owner = true;
    for (struct gyre__link *link; (link = gyre__list_pop(&loop->awaiting_owner));) {
        struct gyre__message *message = GYRE__OWNER(link, struct gyre__message, link);
        message->deliver(loop, message);
    }
    return 0;
}

static int enter(gyre_loop *loop) {
    if (loop->has_owner && loop->owner != this_thread()) {
        return loop->freeing ? -EBUSY : -EPERM;
    }
    if (loop->running || loop->freeing) {
        return -EBUSY;
    }
    loop->running = true;
    loop->host_waiting = false;
    int error = loop->has_owner ? 0 : take_ownership(loop);
    loop->running = error == 0;
    gyre__mailbox_attend(&loop->mailbox, loop->running);
    return error;
}

/* Sends until every socket is full or every queue empty. */
static void send_all_output(gyre_loop *loop) {
    for (int round = 0; round < MAX_LAST_SENDS; round++) {
        if (loop->backend->ops->submit(loop->backend) < 0 || !gyre__handles_flush_all(loop)) {
            return;
        }
    }
}

/* `result` is the last turn's. */
static int leave(gyre_loop *loop, int result) {
    int error = loop->backend->ops->submit(loop->backend);
    loop->running = false;
    gyre__mailbox_attend(&loop->mailbox, false);
    if (loop->options.embedded) {
        loop->host_waiting = true;
        if (!prepare_to_sleep(loop)) {
            gyre__loop_nudge(loop);
        }
    }
    return result < 0 ? result : error;
}

/* Consumes a stop, so that each one ends exactly one run. */
static bool take_stop(gyre_loop *loop) {
    return loop->mailbox.stop && atomic_exchange(&loop->mailbox.stop, false);
}

bool gyre_loop_alive(const gyre_loop *loop) {
    return loop->keepers > 0 || gyre__timers_keep_alive(&loop->timers) ||
           loop->mailbox.messages > 0 || gyre__handles_await_settling(loop);
}

int gyre_loop_run(gyre_loop *loop) {
    int result = enter(loop);
    if (result < 0) {
        return result;
    }
    while (result >= 0 && !take_stop(loop) && gyre_loop_alive(loop)) {
        result = turn(loop, GYRE_NEVER);
    }
    send_all_output(loop);
    return leave(loop, result);
}

int gyre__loop_finish_posts(gyre_loop *loop) {
    gyre__mailbox_refuse_posts(&loop->mailbox);
    int error = enter(loop);
    if (error < 0) {
        return error;
    }
    while (loop->mailbox.posts > 0) {
        (void)gyre__mailbox_deliver(loop);
    }
    send_all_output(loop);
    return leave(loop, 0);
}

int gyre_loop_step(gyre_loop *loop, gyre_ns max_wait) {
    int result = enter(loop);
    if (result < 0) {
        return result;
    }
    result = turn(loop, max_wait);
    (void)take_stop(loop);
    gyre__handles_flush_batch(loop);
    return leave(loop, result);
}

/* Takes turns until one finds nothing to do. */
static int serve_this_instant(gyre_loop *loop) {
    for (int turns = 0; turns < MAX_TURNS_AT_ONE_INSTANT && !loop->mailbox.stop;) {
        uint64_t started = loop->timers.started_overdue;
        int result = turn(loop, 0);
        if (result < 0) {
            return result;
        }
        if (loop->timers.started_overdue == started && gyre__timers_next(loop) <= loop->now) {
            continue; /* a backlog of timers that nothing adds to comes to an end */
        }
        if (result == 0 && !has_work_now(loop)) {
            break;
        }
        turns++;
    }
    return 0;
}

int gyre_loop_advance(gyre_loop *loop, gyre_ns amount) {
    if (!loop->clock.is_virtual || amount < 0) {
        return gyre__invalid(amount < 0 ? "amount must not be negative"
                                        : "only a loop with GYRE_CLOCK_VIRTUAL can be advanced");
    }
    int result = enter(loop);
    if (result < 0) {
        return result;
    }
    gyre_ns end = gyre__ns_min(gyre__ns_after(loop->now, amount), GYRE_NEVER - 1);
    for (;;) {
        result = serve_this_instant(loop);
        if (take_stop(loop) || result < 0 || loop->now == end) {
            send_all_output(loop);
            return leave(loop, result);
        }
        gyre_ns next = gyre__timers_next(loop);
        if (next <= loop->now) { /* only after MAX_TURNS_AT_ONE_INSTANT */
            next = gyre__timers_next_tick(loop);
        }
        loop->now = gyre__ns_min(next, end);
        loop->clock.virtual_now = loop->now;
    }
}
