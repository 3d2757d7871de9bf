/* The io_uring backend's completions.
 *
 * A wait empties the ring into a queue, so that the results of sends need not wait behind input,
 * and a turn dispatches one batch from the front of that queue. A handle's next receive is armed
 * only afterwards, and so joins the back: that is all there is to fairness. (Linux 6.1 reverses
 * the requests that one wait runs, so there neighbours in the queue can swap places.) */
#include "loop/backend/uring.h"
#include "loop/backend/readiness.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/utsname.h>

enum {
    /* Collecting more at once would outgrow the kernel's caches of requests. */
    GOOD_BATCH = 64,
    BULK_TRIAL_INTERVAL = 16,
    /* Finding a request to cancel takes the kernel time in proportion to their number. Beyond this
     * many, it is quicker to have it destroy the ring with them in it. */
    MOST_CANCELLED_AT_CLOSE = 4096,
};

#define CANCEL_PATIENCE GYRE_MS(500)

static struct gyre__handle *handle_of(const struct gyre__uring *uring, uint64_t tag) {
    return gyre__id_find(uring->base.handles, gyre__tag_id(tag));
}

static bool is_last(struct gyre__completion completion) {
    return !(completion.flags & IORING_CQE_F_MORE);
}

/* The request ended through no fault of its descriptor, and is armed again if still wanted. */
static bool merely_interrupted(int result) {
    return result == -ECANCELED || result == -EINTR || result == -EAGAIN;
}

/* Such a receive has held its handle's place in the queue, and must not cost it that. So what may
 * be waiting is read directly. */
static bool ended_empty(struct gyre__completion completion) {
    return completion.result == -ENOBUFS || merely_interrupted(completion.result);
}

static size_t bytes_in(struct gyre__completion completion) {
    return completion.flags & IORING_CQE_F_BUFFER && completion.result > 0
               ? (size_t)completion.result
               : 0;
}

static struct gyre__completion next_event(struct gyre__uring *uring) {
    struct gyre__completion completion = gyre__completions_pop(&uring->events);
    uring->queued_bytes -= bytes_in(completion);
    return completion;
}

/* For a completion whose handle has gone. */
static void drop(struct gyre__uring *uring, struct gyre__completion completion) {
    gyre__buffers_recycle(&uring->ring.buffers, completion);
    if (!is_last(completion)) {
        gyre__uring_cancel(uring, completion.tag); /* in case the first one missed it */
    }
}

/* ---- Collecting ---- */

static void report_send(struct gyre__uring *uring, struct gyre__completion completion) {
    struct gyre__handle *handle = handle_of(uring, completion.tag);
    if (handle) {
        handle->in_flight &= (uint8_t) ~(1U << GYRE__SEND);
        handle->type->sent(handle, completion.result);
    }
}

static bool queue_event(struct gyre__uring *uring, struct gyre__completion completion) {
    struct gyre__handle *handle = handle_of(uring, completion.tag);
    if (!handle) {
        drop(uring, completion);
        return true;
    }
    if (!gyre__completions_push(&uring->events, completion)) {
        return false;
    }
    uring->queued_bytes += bytes_in(completion);
    if (gyre__tag_request(completion.tag) == GYRE__RECEIVE) {
        gyre__multishot_collected(handle, completion);
    }
    if (completion.result == -ENOBUFS && !(handle->in_flight & GYRE__BULKY)) {
        gyre__buffers_note_shortage(&uring->ring.buffers);
    } else if (completion.result >= 0 && gyre__tag_request(completion.tag) == GYRE__RECEIVE) {
        handle->in_flight |= GYRE__HOLDS_INPUT;
    }
    return true;
}

/* False if there was no memory to keep it. */
static bool sort_out(struct gyre__uring *uring, struct gyre__completion completion,
                     bool may_report) {
    switch (gyre__tag_request(completion.tag)) {
    case GYRE__SEND:
        if (!may_report) {
            return gyre__completions_push(&uring->sends, completion);
        }
        report_send(uring, completion);
        return true;
    case GYRE__CANCEL_RECEIVE:
        if (completion.result < 0) {
            gyre__uring_note_missed_cancel(uring, gyre__tag_id(completion.tag));
        }
        return true;
    case GYRE__IGNORED:
        return true;
    default:
        return queue_event(uring, completion);
    }
}

/* Empties the ring, overflow included. False if memory ran out; the rest then waits there. */
static bool reap(struct gyre__uring *uring, bool may_report) {
    struct gyre__ring *ring = &uring->ring;
    uring->base.transfers++;
    while (may_report && uring->sends.count > 0) {
        report_send(uring, gyre__completions_pop(&uring->sends));
    }
    for (;;) {
        for (struct gyre__completion completion; gyre__ring_peek(&completion, ring);) {
            if (!sort_out(uring, completion, may_report)) {
                return false;
            }
            gyre__ring_take(ring, completion);
        }
        if (!gyre__ring_overflowed(ring) || ring->failure < 0) {
            return true;
        }
        gyre__ring_wait(ring, 0);
        uring->base.transfers++;
    }
}

/* A receive that finds the pool empty costs a system call, so it had better wait for a turn. */
static bool could_use_more(const struct gyre__uring *uring, size_t collected) {
    bool has_buffers = gyre__buffers_suffice(&uring->ring.buffers);
    return (has_buffers ? collected : uring->events.count) < GOOD_BATCH &&
           uring->queued_bytes < GYRE__BATCH_BYTES;
}

/* Follows a wait, and repeats it until there is a good batch or nothing more. */
static int collect(struct gyre__uring *uring) {
    struct gyre__ring *ring = &uring->ring;
    size_t left_over = uring->events.count;
    while (reap(uring, true) && ring->failure == 0 && !ring->embedded &&
           gyre__ring_has_woken(ring) && could_use_more(uring, uring->events.count - left_over)) {
        gyre__ring_wait(ring, 0);
    }
    if (!gyre__ring_has_woken(ring)) {
        gyre__uring_repeat_missed_cancels(uring);
    }
    return ring->failure;
}

static int wait_for_completions(struct gyre__backend *backend, gyre_ns timeout) {
    struct gyre__uring *uring = gyre__uring_of(backend);
    bool has_batch = !could_use_more(uring, 0);
    /* A wait that also submits runs twice as many receives: too many, if they are large ones. */
    if (has_batch || uring->intake.bytes >= GYRE__BATCH_BYTES) {
        gyre__ring_submit(&uring->ring);
    }
    if (!has_batch) {
        gyre__ring_wait(&uring->ring, timeout);
    }
    return collect(uring);
}

/* Leaves a completion in the ring, which makes an embedded one's descriptor readable. */
static void ask_host_for_turn(struct gyre__ring *ring) {
    struct io_uring_sqe *sqe = gyre__ring_next_request(ring);
    io_uring_prep_nop(sqe);
    io_uring_sqe_set_data64(sqe, gyre__tag(0, GYRE__IGNORED));
    gyre__ring_submit(ring);
}

/* Waits for no time at all, since a cancelled request lets go of its socket only in a wait. */
static int submit(struct gyre__backend *backend) {
    struct gyre__uring *uring = gyre__uring_of(backend);
    int error;
    do {
        gyre__ring_wait(&uring->ring, 0);
        error = collect(uring);
    } while (error == 0 && io_uring_sq_ready(&uring->ring.io) > 0);
    /* The loop's bell will not do: the end of its own poll may be among these events. */
    if (uring->ring.embedded && uring->events.count > 0) {
        ask_host_for_turn(&uring->ring);
    }
    return uring->ring.failure;
}

static bool holds_input(struct gyre__backend *backend, const struct gyre__handle *handle) {
    (void)reap(gyre__uring_of(backend), false); /* an embedded ring receives at any time */
    return handle->in_flight & GYRE__HOLDS_INPUT;
}

static bool receives(const struct gyre__handle *handle) {
    return handle->in_flight & 1U << GYRE__RECEIVE;
}

/* The receives that are armed already can be reached only through the buffers they will take. */
static void limit_share(struct gyre__backend *backend, size_t most) {
    struct gyre__uring *uring = gyre__uring_of(backend);
    if (most < uring->intake.quota) {
        gyre__multishot_end_all(uring);
    }
    uring->intake.quota = most;
    struct gyre__buffer_pool *pool = &uring->ring.buffers;
    pool->usable_size = most < pool->size ? (uint32_t)most : pool->size;
}

static void count_input(struct gyre__backend *backend, size_t len) {
    gyre__uring_of(backend)->intake.bytes += len;
}

static bool busy(struct gyre__backend *backend) {
    const struct gyre__uring *uring = gyre__uring_of(backend);
    return uring->events.count > 0 || uring->sends.count > 0 ||
           gyre__ring_has_completions(&uring->ring);
}

/* ---- Dispatching ---- */

/* Not every kind of socket says that more is waiting, so now and then a full buffer is enough. */
static bool suggests_bulk(struct gyre__uring *uring, struct gyre__completion completion) {
    return bytes_in(completion) == uring->intake.slice &&
           (completion.flags & IORING_CQE_F_SOCK_NONEMPTY ||
            ++uring->full_receives % BULK_TRIAL_INTERVAL == 0);
}

static void complete_receive(struct gyre__uring *uring, struct gyre__handle *handle,
                             struct gyre__completion completion) {
    struct gyre__intake *intake = &uring->intake;
    handle->in_flight &= (uint8_t) ~(GYRE__HOLDS_INPUT | GYRE__BULKY | GYRE__FLOODED);
    if (ended_empty(completion)) {
        size_t len = gyre__intake_receive(intake, handle, 0);
        handle->in_flight |= len > intake->slice ? GYRE__BULKY : 0;
        handle->in_flight |= len > intake->slice && len == intake->quota ? GYRE__FLOODED : 0;
    } else {
        bool bulky = suggests_bulk(uring, completion);
        gyre__intake_deliver(intake, handle, gyre__buffers_bytes(&uring->ring.buffers, completion),
                             completion.result);
        handle->in_flight |= bulky ? GYRE__BULKY : 0;
        /* Or a message just over a buffer's size, such as a TLS record, would take two turns. */
        if (bulky && completion.flags & IORING_CQE_F_SOCK_NONEMPTY) {
            (void)gyre__intake_receive(intake, handle, intake->slice);
        }
    }
}

static void deliver_multishot(struct gyre__uring *uring, struct gyre__handle *handle,
                              struct gyre__completion completion) {
    if (completion.result == -EINVAL) {
        uring->has_multishot = false; /* the kernel is older than it says */
    } else if (!ended_empty(completion)) {
        gyre__intake_deliver(&uring->intake, handle,
                             gyre__buffers_bytes(&uring->ring.buffers, completion),
                             completion.result);
    }
}

static void put_away(struct gyre__uring *uring, struct gyre__handle *handle,
                     struct gyre__completion completion) {
    gyre__multishot_dispatched(uring, handle, completion);
    gyre__buffers_recycle(&uring->ring.buffers, completion);
}

/* A burst is one read quota, so it is served at once rather than holding several places in the
 * queue. */
static void deliver_rest_of_burst(struct gyre__uring *uring, struct gyre__handle *handle) {
    for (size_t i = 0; handle->receive_mode == GYRE__MULTISHOT_ENDING && i < uring->events.count;
         i++) {
        struct gyre__completion *place = gyre__completion_at(&uring->events, i);
        struct gyre__completion completion = *place;
        if (completion.tag == gyre__tag(handle->id, GYRE__RECEIVE)) {
            *place = (struct gyre__completion){.tag = gyre__tag(0, GYRE__IGNORED)};
            uring->queued_bytes -= bytes_in(completion);
            if (is_last(completion)) {
                handle->in_flight &= (uint8_t) ~(1U << GYRE__RECEIVE);
            }
            deliver_multishot(uring, handle, completion);
            put_away(uring, handle, completion);
        }
    }
}

static void complete_multishot_receive(struct gyre__uring *uring, struct gyre__handle *handle,
                                       struct gyre__completion completion) {
    if (ended_empty(completion)) {
        (void)gyre__intake_receive(&uring->intake, handle, 0);
    }
    deliver_multishot(uring, handle, completion);
    put_away(uring, handle, completion);
    deliver_rest_of_burst(uring, handle);
    handle->in_flight &= (uint8_t)~GYRE__HOLDS_INPUT;
}

static void complete_poll(struct gyre__handle *handle, int result) {
    if (merely_interrupted(result)) {
        return;
    }
    unsigned events = gyre__readiness(result < 0 ? POLLERR : (unsigned)result, handle->wanted);
    if (events == 0) {
        handle->in_flight |= GYRE__POLL_OVERSHOOT;
        return;
    }
    if (handle->in_flight & GYRE__POLL_OVERSHOOT && !(handle->wanted & GYRE__EDGE)) {
        handle->in_flight &= (uint8_t)~GYRE__POLL_OVERSHOOT;
        handle->polled = 0; /* has the multishot poll replaced by a single one */
    }
    handle->type->ready(handle, events);
}

static void complete(struct gyre__uring *uring, struct gyre__completion completion) {
    enum gyre__request request = gyre__tag_request(completion.tag);
    struct gyre__handle *handle = handle_of(uring, completion.tag);
    if (!handle) {
        drop(uring, completion);
        return;
    }
    if (is_last(completion)) {
        handle->in_flight &= (uint8_t) ~(1U << request);
    }
    if (request == GYRE__RECEIVE && gyre__receive_is_multishot(handle)) {
        complete_multishot_receive(uring, handle, completion);
    } else if (request == GYRE__RECEIVE) {
        complete_receive(uring, handle, completion);
        put_away(uring, handle, completion);
    } else if (request == GYRE__AWAIT_CLIENTS) {
        gyre__intake_accept(&uring->intake, handle);
    } else {
        complete_poll(handle, completion.result);
        handle = handle_of(uring, completion.tag); /* `ready` may have freed it */
    }
    if (handle && !handle->quota_spent) {
        (void)gyre__uring_update(&uring->base, handle);
    }
}

static size_t dispatch(struct gyre__backend *backend) {
    struct gyre__uring *uring = gyre__uring_of(backend);
    struct gyre__intake *intake = &uring->intake;
    gyre__intake_begin_batch(intake);
    backend->transfers++; /* an embedded ring also receives while it is being emptied */
    /* What is queued meanwhile may be a handle's second read quota, and is for the next turn. */
    for (size_t left = uring->events.count; left > 0 && gyre__intake_has_room(intake); left--) {
        complete(uring, next_event(uring));
        intake->events++;
    }
    uring->may_send_directly = intake->events == 1;
    return intake->events;
}

/* ---- Beginning and ending ---- */

static int start(struct gyre__backend *backend) {
    return gyre__ring_enable(&gyre__uring_of(backend)->ring);
}

static void cancel_everything(struct gyre__uring *uring) {
    const struct gyre__handle *handle;
    for (uint32_t cursor = 0; (handle = gyre__id_next(uring->base.handles, &cursor));) {
        for (enum gyre__request request = 0; request < GYRE__SEND; request++) {
            if (handle->in_flight & 1U << request) {
                gyre__uring_cancel(uring, gyre__tag(handle->id, request));
            }
        }
    }
}

static void discard_events(struct gyre__uring *uring) {
    while (uring->events.count > 0) {
        drop(uring, next_event(uring));
    }
}

/* On a thread that does not own the ring, the first system call fails and all stays in flight. */
static void wind_down(struct gyre__uring *uring) {
    struct gyre__ring *ring = &uring->ring;
    (void)submit(&uring->base);
    if (ring->in_flight > MOST_CANCELLED_AT_CLOSE) {
        return;
    }
    cancel_everything(uring);
    while (ring->in_flight > 0 && ring->failure == 0) {
        discard_events(uring);
        gyre__ring_wait(ring, CANCEL_PATIENCE);
        if (!gyre__ring_has_completions(ring)) {
            return;
        }
        (void)collect(uring);
    }
}

static void destroy(struct gyre__uring *uring) {
    gyre__completions_destroy(&uring->events);
    gyre__completions_destroy(&uring->sends);
    gyre__intake_close(&uring->intake);
    free(uring);
}

static void close_backend(struct gyre__backend *backend) {
    struct gyre__uring *uring = gyre__uring_of(backend);
    if (uring->ring.enabled) {
        wind_down(uring);
    }
    gyre__ring_close(&uring->ring);
    destroy(uring);
}

static const struct gyre__backend_ops uring_ops = {
    .start = start,
    .update = gyre__uring_update,
    .send = gyre__uring_send,
    .forget = gyre__uring_forget,
    .holds_input = holds_input,
    .receives = receives,
    .limit_share = limit_share,
    .count_input = count_input,
    .busy = busy,
    .wait = wait_for_completions,
    .dispatch = dispatch,
    .submit = submit,
    .close = close_backend,
};

int gyre__uring_open(struct gyre__backend **out, const struct gyre__id_table *handles,
                     const gyre_loop_options *options) {
    struct gyre__uring *uring = calloc(1, sizeof *uring);
    if (!uring) {
        return -ENOMEM;
    }
    int error = gyre__intake_open(&uring->intake, &uring->base, options);
    if (error == 0) {
        error = gyre__completions_grow(&uring->events);
    }
    if (error == 0) {
        error = gyre__ring_open(&uring->ring, options);
    }
    if (error < 0) {
        destroy(uring);
        return error;
    }
    uring->base =
        (struct gyre__backend){.ops = &uring_ops, .handles = handles, .fd = uring->ring.io.ring_fd};
    struct utsname system;
    uring->has_multishot =
        !options->embedded && uname(&system) == 0 && gyre__linux_has_safe_multishot(system.release);
    if (options->embedded) {
        ask_host_for_turn(&uring->ring); /* lasting requests have to come from the loop's thread */
    }
    *out = &uring->base;
    return 0;
}
