/* Turns the completions that a wait has queued into the events that the loop takes. */
#include "loop/backend/readiness.h"
#include "loop/backend/uring.h"

#include <errno.h>

static bool is_last(struct gyre__completion completion) {
    return !(completion.flags & IORING_CQE_F_MORE);
}

/* The request ended through no fault of its descriptor, and is armed again if still wanted. */
static bool merely_interrupted(int result) {
    return result == -ECANCELED || result == -EINTR || result == -EAGAIN;
}

void gyre__uring_drop(struct gyre__uring *uring, struct gyre__completion completion) {
    gyre__buffers_recycle(&uring->ring.buffers, completion);
    if (!is_last(completion)) {
        gyre__uring_cancel(uring, completion.tag); /* in case the first one missed it */
    }
}

/* A burst is one read quota, so it is served at once rather than holding several places in the
 * queue. False if the queue has no more of it. */
static bool bring_burst_forward(struct gyre__uring *uring, uint64_t tag) {
    for (size_t i = 0; i < uring->events.count; i++) {
        if (gyre__completion_at(&uring->events, i)->tag == tag) {
            gyre__completions_bring_forward(&uring->events, i);
            uring->reportable += i >= uring->reportable;
            return true;
        }
    }
    return false;
}

static void report_receive(struct gyre__event *out, struct gyre__uring *uring,
                           struct gyre__completion completion) {
    struct gyre__handle *handle = out->handle;
    bool was_refused = completion.result == -EINVAL && handle->in_flight & GYRE__MULTISHOT;
    if (was_refused) {
        uring->has_multishot = false; /* the kernel is older than it says */
    }
    if (is_last(completion)) {
        handle->in_flight &= (uint8_t) ~(GYRE__MULTISHOT | GYRE__MULTISHOT_ENDING);
    }
    out->continues =
        handle->in_flight & GYRE__MULTISHOT_ENDING && bring_burst_forward(uring, completion.tag);
    if (!out->continues) {
        handle->in_flight &= (uint8_t)~GYRE__HOLDS_INPUT;
    }
    uring->lent = completion;

    /* A receive that ends empty has held its handle's place in the queue, and must not cost it
     * that. So the loop reads whatever may be waiting. */
    if (was_refused || completion.result == -ENOBUFS || merely_interrupted(completion.result)) {
        out->kind = GYRE__EVENT_INPUT;
        return;
    }
    out->kind = GYRE__EVENT_RECEIVED;
    out->bytes = gyre__buffers_bytes(&uring->ring.buffers, completion);
    out->result = completion.result;
    out->socket_has_more = completion.flags & IORING_CQE_F_SOCK_NONEMPTY;
}

static void report_poll(struct gyre__event *out, int result) {
    struct gyre__handle *handle = out->handle;
    if (merely_interrupted(result)) {
        return;
    }
    out->readiness = gyre__readiness(result < 0 ? POLLERR : (unsigned)result, handle->wanted);
    if (out->readiness == 0) {
        handle->in_flight |= GYRE__POLL_OVERSHOOT;
        return;
    }
    if (handle->in_flight & GYRE__POLL_OVERSHOOT && !(handle->wanted & GYRE__EDGE)) {
        handle->in_flight &= (uint8_t)~GYRE__POLL_OVERSHOOT;
        handle->polled = 0; /* has the multishot poll replaced by a single one */
    }
    out->kind = GYRE__EVENT_READY;
}

bool gyre__uring_next(struct gyre__event *out, struct gyre__backend *backend) {
    struct gyre__uring *uring = gyre__uring_of(backend);
    gyre__uring_take_back_buffer(uring);
    if (uring->reportable == 0) {
        return false;
    }
    uring->reportable--;
    struct gyre__completion completion = gyre__uring_dequeue(uring);
    *out = (struct gyre__event){.handle = gyre__uring_handle(uring, completion.tag)};
    if (!out->handle) {
        gyre__uring_drop(uring, completion);
        return true;
    }
    enum gyre__request request = gyre__tag_request(completion.tag);
    if (is_last(completion)) {
        out->handle->in_flight &= (uint8_t) ~(1U << request);
    }
    if (request == GYRE__RECEIVE) {
        report_receive(out, uring, completion);
    } else if (request == GYRE__AWAIT_CLIENTS) {
        out->kind = GYRE__EVENT_CLIENTS;
    } else {
        report_poll(out, completion.result);
    }
    return true;
}
