/* The loop as the rest of the library sees it. Loop thread only, unless stated. The struct is for
 * src/loop alone; the folders above it call the functions. */
#ifndef GYRE_LOOP_LOOP_H
#define GYRE_LOOP_LOOP_H

#include "loop/backend/backend.h"
#include "loop/clock.h"
#include "loop/fork_guard.h"
#include "loop/inspect.h"
#include "loop/intake.h"
#include "loop/mailbox.h"
#include "loop/pool.h"
#include "loop/timer.h"

#include <gyre/stats.h>

struct gyre__turn_stats {
    gyre__counter turns;
    gyre__counter wakeups;
    gyre__counter longest;
    gyre_ns latest; /* the length of the last whole turn */
};

enum {
    GYRE__SETTLE_BUDGET = 1024
};

/* The handles that await `settle`, oldest first. */
struct gyre__unsettled {
    struct gyre__handle *first;
    struct gyre__handle **end;
    size_t count;
    size_t arrears; /* those that the last turn to take input had no budget for */
    size_t spent;   /* of the budget */
};

/* What the folders above keep for each loop. */
enum gyre__attachment {
    GYRE__ATTACHED_CONNS,
    GYRE__ATTACHED_RESOLVER,
    GYRE__ATTACHED_DATAGRAMS,
    GYRE__ATTACHED_LISTENERS,
    GYRE__ATTACHED_FD_QUEUE,
    GYRE__ATTACHMENTS,
};

struct gyre_loop {
    gyre_ns now;
    gyre_loop_options options; /* with defaults filled in, and the backend in use */
    struct gyre__backend *backend;
    struct gyre__intake intake;
    int fallback_error;
    void *data;

    atomic_size_t retainers; /* see gyre__loop_retain; the user is one */
    bool running;            /* or in some other call that runs callbacks */
    bool host_waiting;       /* embedded and between steps: new work has to wake the host */
    struct gyre__fork_guard fork_guard;
    bool has_owner;
    clockid_t owner;                  /* the thread, known by its CPU clock */
    atomic_bool freeing;              /* any thread may read it */
    struct gyre__link awaiting_owner; /* messages */
    struct gyre__message *after_turn; /* or NULL */

    struct gyre__id_table handles;
    struct gyre__unsettled unsettled;
    struct gyre__handle *_Atomic attached[GYRE__ATTACHMENTS];
    struct gyre__slow_watch slow;
    size_t keepers; /* what keeps the loop alive, besides timers and messages */

    struct gyre__clock clock;
    struct gyre__mailbox mailbox;
    struct gyre__id_table calls;
    struct gyre__id_table jobs;
    size_t foreground_jobs; /* until their `done` */
    struct gyre__pool pools[GYRE__POOLS];
    struct gyre__turn_stats stats;
    struct gyre__timers timers;
};

/* The time right now, where gyre_loop_now is the turn's. Any thread. */
static inline gyre_ns gyre__loop_clock(const gyre_loop *loop) {
    return gyre__clock_read(&loop->clock);
}

/* A time that is never before the real now, and at most GYRE__BOUND_MARGIN after it. Far cheaper
 * than gyre__loop_clock, so count timeouts from it. It never goes back, and on the virtual clock it
 * is exact. */
static inline gyre_ns gyre__loop_time_bound(gyre_loop *loop) {
    struct gyre__clock *clock = &loop->clock;
    return gyre__clock_bound_holds(&clock->bound, loop->now) ? clock->bound.time
                                                             : gyre__clock_renew_bound(clock);
}

/* The wall time that timers go by: gyre_loop_wall_time, unless time() is still in the second
 * before. Any thread. */
static inline gyre_ns gyre__loop_wall_reached(const gyre_loop *loop) {
    return gyre__clock_wall_reached(&loop->clock, gyre__clock_read_wall(&loop->clock));
}

/* With defaults filled in, and the backend in use. Any thread. */
static inline const gyre_loop_options *gyre__loop_options(const gyre_loop *loop) {
    return &loop->options;
}

/* For a loop that was put on epoll because another had to fall back. */
static inline void gyre__loop_set_fallback_error(gyre_loop *loop, int error) {
    loop->fallback_error = error;
}

/* The most that one turn receives from one handle. */
static inline size_t gyre__loop_read_quota(const gyre_loop *loop) {
    return gyre__read_quota(&loop->options);
}

/* Lowers the read quota to `most` bytes, or with 0 restores it. On io_uring the buffers that the
 * kernel has already keep their size for one more receive each. */
void gyre__loop_limit_read_quota(gyre_loop *loop, size_t most);

/* The most that a handle should read for itself at a time. */
static inline size_t gyre__loop_read_size(const gyre_loop *loop) {
    size_t quota = loop->backend->limits.read_quota;
    return quota < loop->intake.slice ? quota : loop->intake.slice;
}

/* Charges to this turn's budget for I/O what a handle has read for itself, in `ready`. */
static inline void gyre__loop_count_input(gyre_loop *loop, size_t len) {
    loop->intake.bytes += len;
}

/* Whether more handles are unsettled than this turn will get to. */
static inline bool gyre__loop_settling_is_behind(const gyre_loop *loop) {
    return loop->unsettled.count + loop->unsettled.spent > GYRE__SETTLE_BUDGET;
}

/* Whether handles that an earlier turn left unsettled are still waiting. Such a turn takes no
 * input, which would only add to the output of those who have yet to send theirs. */
static inline bool gyre__loop_is_catching_up(const gyre_loop *loop) {
    return loop->unsettled.arrears > 0;
}

/* Charges heavy work to this turn's budget for settling, in which one handle is one item. */
static inline void gyre__loop_spend(gyre_loop *loop, size_t items) {
    loop->unsettled.spent += items;
}

/* Whether the caller is in a callback, rather than between runs. */
static inline bool gyre__loop_is_running(const gyre_loop *loop) {
    return loop->running;
}

static inline bool gyre__loop_is_virtual(const gyre_loop *loop) {
    return loop->clock.is_virtual;
}

/* Any thread. */
static inline bool gyre__loop_is_freeing(const gyre_loop *loop) {
    return loop->freeing;
}

/* How long input that is served at `now` may have waited for the loop: this turn and the last. */
static inline gyre_ns gyre__loop_busy_for(const gyre_loop *loop, gyre_ns now) {
    return now - loop->now + loop->stats.latest;
}

/* Tells one turn from the next. */
static inline uint64_t gyre__loop_turn_number(const gyre_loop *loop) {
    return gyre__count(&loop->stats.turns);
}

/* Fills in what the loop itself counts. Any thread. */
void gyre__loop_add_stats(gyre_stats *stats, const gyre_loop *loop);

/* NULL until attached. Any thread. */
static inline struct gyre__handle *gyre__loop_attached(const gyre_loop *loop,
                                                       enum gyre__attachment which) {
    return loop->attached[which];
}

static inline void gyre__loop_attach(gyre_loop *loop, enum gyre__attachment which,
                                     struct gyre__handle *handle) {
    loop->attached[which] = handle;
}

/* Any thread; see gyre__mailbox_send. */
static inline void gyre__loop_send(gyre_loop *loop, struct gyre__message *message) {
    gyre__mailbox_send(&loop->mailbox, message);
}

/* While it is retained, a loop's memory outlasts gyre_loop_free, so that the next two calls and
 * gyre__loop_options stay safe. Any thread, for all four. */
static inline void gyre__loop_retain(gyre_loop *loop) {
    loop->retainers++;
}

void gyre__loop_release(gyre_loop *loop);

/* Whether it refuses posts. */
static inline bool gyre__loop_has_ended(const gyre_loop *loop) {
    return loop->mailbox.refuses_posts;
}

/* As gyre__loop_send, for a loop that may have ended: -ECANCELED. `accepted`, unless NULL, runs
 * between the decision and the sending, under a lock, and must send and post nothing. */
int gyre__loop_hand_over(gyre_loop *loop, struct gyre__message *message,
                         void (*accepted)(struct gyre__message *message));

/* See gyre__pool_submit. */
static inline int gyre__loop_submit(gyre_loop *loop, enum gyre__pool_kind pool,
                                    struct gyre__work *work) {
    return gyre__pool_submit(&loop->pools[pool], work);
}

/* Has the loop take a turn. Any thread. */
static inline void gyre__loop_wake(gyre_loop *loop) {
    gyre__mailbox_wake(&loop->mailbox);
}

/* Goes up with every message and post that the loop is sent, and wraps. Any thread. */
static inline size_t gyre__loop_arrivals(const gyre_loop *loop) {
    return loop->mailbox.arrivals;
}

static inline bool gyre__loop_has_messages(const gyre_loop *loop) {
    return loop->mailbox.messages > 0;
}

/* Background jobs do not count. */
static inline bool gyre__loop_has_posts_or_jobs(const gyre_loop *loop) {
    return loop->mailbox.posts > 0 || loop->foreground_jobs > 0;
}

/* Unless a message is waiting, makes gyre_loop_post give -ECANCELED from now on, and is true. */
static inline bool gyre__loop_refuse_posts_if_none(gyre_loop *loop) {
    return gyre__mailbox_refuse_posts_if_empty(&loop->mailbox);
}

/* Has `hook` delivered as the last thing in every turn, until it is replaced by NULL. */
static inline void gyre__loop_after_each_turn(gyre_loop *loop, struct gyre__message *hook) {
    loop->after_turn = hook;
}

/* For work that will end in a message, such as a job. It enlarges the next batch of messages, so
 * that such work cannot be started faster than it is finished. */
static inline void gyre__loop_expect_message(gyre_loop *loop) {
    gyre__budget_earn(&loop->mailbox.budget, loop->running);
}

/* These two keep the loop alive for something that is no handle, and stop doing so; counted. */
static inline void gyre__loop_keep(gyre_loop *loop) {
    loop->keepers++;
}

static inline void gyre__loop_let_go(gyre_loop *loop) {
    loop->keepers--;
}

/* Goes around every call of a user's function `fn`, for gyre_loop_on_slow. `kind` is a literal. */
#define GYRE__TIMED(loop, kind, fn, statement)                                                     \
    do {                                                                                           \
        struct gyre__timed timed_ = gyre__timed_begin(&(loop)->slow, kind, (gyre_any_fn *)(fn));   \
        statement;                                                                                 \
        gyre__timed_end(&timed_);                                                                  \
    } while (0)

/* For the thread of a loop that will not run again, once its run has returned. gyre_loop_post gives
 * -ECANCELED from now on; the posts that it has accepted run inside this call, and their output is
 * handed to the kernel. Errors as for gyre_loop_run. */
int gyre__loop_finish_posts(gyre_loop *loop);

/* For a loop that will not run again. On its own thread a ring closes at once; left to another
 * thread's gyre_loop_free, that takes the kernel tens of milliseconds. */
void gyre__loop_close_backend(gyre_loop *loop);

/* The halves of gyre_loop_free: the one that runs callbacks, and the one that frees memory. */
void gyre__loop_end(gyre_loop *loop);
void gyre__loop_destroy(gyre_loop *loop);

/* Call it after adding work from outside a turn. */
static inline void gyre__loop_nudge(gyre_loop *loop) {
    if (loop->host_waiting) {
        loop->host_waiting = false;
        gyre__mailbox_wake(&loop->mailbox);
    }
}

/* Has the message delivered by the thread that owns the loop: inside this call if there is one
 * already, and otherwise just before the first turn, while loop->now is still the time of creation.
 * It is dropped if the loop never runs. */
void gyre__loop_await_owner(gyre_loop *loop, struct gyre__message *message);

/* These two go around the callbacks of a call that hands entries back, so that none of them can run
 * the loop. The first one's result is for the second. */
static inline bool gyre__loop_begin_callbacks(gyre_loop *loop) {
    bool was_running = loop->running;
    loop->running = true;
    return was_running;
}

static inline void gyre__loop_end_callbacks(gyre_loop *loop, bool was_running) {
    loop->running = was_running;
}

/* Registers a handle, with no wishes; `fd` may be -1. -ENOMEM, -ECANCELED. */
int gyre__handle_add(gyre_loop *loop, struct gyre__handle *handle,
                     const struct gyre__handle_type *type, int fd);

/* Forgets the descriptor, without closing it, and unregisters the handle, which may then be
 * freed. Unless the loop is being freed the handle must not be unsettled, so the usual place is
 * its own `settle`. A handle that never had wishes can also be removed outside a turn. */
void gyre__handle_remove(gyre_loop *loop, struct gyre__handle *handle);

/* A handle keeps the loop alive while it is active and not in the background. It starts as
 * neither. */
void gyre__handle_set_active(gyre_loop *loop, struct gyre__handle *handle, bool active);
void gyre__handle_set_background(gyre_loop *loop, struct gyre__handle *handle, bool background);

static inline bool gyre__handle_keeps_loop_alive(const struct gyre__handle *handle) {
    return handle->active && !handle->background;
}

/* Takes any number; NULL unless it is the id of a handle of that type. */
static inline struct gyre__handle *
gyre__handle_find(const gyre_loop *loop, const struct gyre__handle_type *type, uint64_t id) {
    struct gyre__handle *handle = gyre__id_find(&loop->handles, id);
    return handle && handle->type == type ? handle : NULL;
}

/* The backend's `send` and `holds_input`. Inside a turn only. */
static inline void gyre__handle_send(gyre_loop *loop, struct gyre__handle *handle,
                                     const struct iovec *pieces, size_t count) {
    bool may_batch = !loop->intake.reply_is_alone;
    loop->intake.reply_is_alone = false;
    loop->backend->ops->send(loop->backend, handle, pieces, count, may_batch);
}

static inline bool gyre__handle_has_input_in_transit(gyre_loop *loop,
                                                     const struct gyre__handle *handle) {
    return loop->backend->ops->holds_input(loop->backend, handle);
}

/* Whether `received` may yet be called although GYRE__DATA is no longer wanted. No hook says when
 * that has ceased, a turn or so later: stay unsettled, and ask again. */
static inline bool gyre__handle_is_receiving(const gyre_loop *loop,
                                             const struct gyre__handle *handle) {
    return loop->backend && handle->in_flight & GYRE__RECEIVING;
}

/* Replaces the handle's wishes. Inside a turn only: public calls use gyre__handle_unsettle, and
 * leave this to `settle` and `flush`. Fails only on epoll, with epoll_ctl's error. */
int gyre__handle_want(gyre_loop *loop, struct gyre__handle *handle, unsigned wanted);

/* Withdraws every wish, so that the descriptor may be closed. Inside a turn or the teardown. */
void gyre__handle_forget_fd(gyre_loop *loop, struct gyre__handle *handle);

/* Has `settle` called at the end of this turn, or of the next if none is under way; later, but in
 * order, if more than a turn's budget are waiting. */
static inline void gyre__handle_unsettle(gyre_loop *loop, struct gyre__handle *handle) {
    if (handle->unsettled || loop->freeing) {
        return;
    }
    handle->unsettled = true;
    handle->next_unsettled = NULL;
    *loop->unsettled.end = handle;
    loop->unsettled.end = &handle->next_unsettled;
    loop->unsettled.count++;
    gyre__loop_nudge(loop);
}

/* Iterates: the first handle of `type` (or of any, for NULL) from `*cursor`, which starts at 0.
 * Handles may come and go in between. */
struct gyre__handle *gyre__handle_next(const gyre_loop *loop, const struct gyre__handle_type *type,
                                       uint32_t *cursor);

/* Whether some handle awaits `settle`, other than those that are active in the background. */
bool gyre__handles_await_settling(const gyre_loop *loop);

/* For the turn. These run a batch of `settle` hooks, returning how many; a batch of `flush` hooks;
 * and every `flush` hook, returning whether any moved output along. */
size_t gyre__handles_settle(gyre_loop *loop);
void gyre__handles_flush_batch(gyre_loop *loop);
bool gyre__handles_flush_all(gyre_loop *loop);

#endif
