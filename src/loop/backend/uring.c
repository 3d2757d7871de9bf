/* The io_uring backend's waits, and its beginning and end.
 *
 * A wait empties the ring into a queue, so that the results of sends need not wait behind input,
 * and a turn takes one batch from the front of that queue. A handle's next receive is armed only
 * afterwards, and so joins the back: that is all there is to fairness. (Linux 6.1 reverses the
 * requests that one wait runs, so there neighbours in the queue can swap places.) */
#include "loop/backend/uring.h"
#include "base/lesser.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/utsname.h>

enum {
    /* Finding a request to cancel takes the kernel time in proportion to their number. Beyond this
     * many, it is quicker to have it destroy the ring with them in it. */
    MOST_CANCELLED_AT_CLOSE = 4096,
};

#define CANCEL_PATIENCE GYRE_MS(500)

/* ---- Collecting ---- */

static void report_send(struct gyre__uring *uring, struct gyre__completion completion) {
    struct gyre__handle *handle = gyre__uring_handle(uring, completion.tag);
    if (handle) {
        handle->in_flight &= (uint8_t) ~(1U << GYRE__SEND);
        handle->type->sent(handle, completion.result);
    }
}

static bool queue_event(struct gyre__uring *uring, struct gyre__completion completion) {
    struct gyre__handle *handle = gyre__uring_handle(uring, completion.tag);
    if (!handle) {
        gyre__uring_drop(uring, completion);
        return true;
    }
    if (!gyre__completions_push(&uring->events, completion)) {
        return false;
    }
    uring->queued_bytes += gyre__buffers_len(completion);
    if (gyre__tag_request(completion.tag) == GYRE__RECEIVE) {
        gyre__multishot_collected(handle, completion);
    }
    if (completion.result == -ENOBUFS && handle->traffic < GYRE__TRAFFIC_BULK) {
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
    }
}

/* A receive that finds the pool empty costs a system call, so it had better wait for a turn. */
static bool could_use_more(const struct gyre__uring *uring, size_t collected) {
    bool has_buffers = gyre__buffers_suffice(&uring->ring.buffers);
    return (has_buffers ? collected : uring->events.count) < uring->base.limits.events &&
           uring->queued_bytes < uring->base.limits.bytes;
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

/* A new read quota reaches the receives that are armed already through the buffers that they will
 * take. A multishot one also has a limit of its own. */
static void prepare_to_wait(struct gyre__uring *uring) {
    gyre__uring_take_back_buffer(uring);
    size_t quota = uring->base.limits.read_quota;
    if (quota < uring->read_quota) {
        gyre__multishot_end_all(uring);
    }
    uring->read_quota = quota;
    uring->ring.buffers.usable_size = (uint32_t)gyre__lesser(quota, uring->ring.buffers.size);
}

static int wait_for_completions(struct gyre__backend *backend, gyre_ns timeout) {
    struct gyre__uring *uring = gyre__uring_of(backend);
    prepare_to_wait(uring);
    if (could_use_more(uring, 0)) {
        gyre__ring_wait(&uring->ring, timeout);
    } else {
        gyre__ring_submit(&uring->ring);
    }
    int error = collect(uring);
    uring->reportable = uring->events.count;
    return error;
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
    prepare_to_wait(uring);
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

static bool busy(struct gyre__backend *backend) {
    const struct gyre__uring *uring = gyre__uring_of(backend);
    return uring->events.count > 0 || uring->sends.count > 0 ||
           gyre__ring_has_completions(&uring->ring);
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
        gyre__uring_drop(uring, gyre__uring_dequeue(uring));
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
    .busy = busy,
    .wait = wait_for_completions,
    .next = gyre__uring_next,
    .submit = submit,
    .close = close_backend,
};

int gyre__uring_open(struct gyre__backend **out, const struct gyre__id_table *handles,
                     const gyre_loop_options *options) {
    struct gyre__uring *uring = calloc(1, sizeof *uring);
    if (!uring) {
        return -ENOMEM;
    }
    int error = gyre__completions_grow(&uring->events);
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
