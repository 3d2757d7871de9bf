/* Multishot receives, for connections that exchange short messages one at a time.
 *
 * Arming a receive for each such message costs a tenth of all that it takes to answer it. So a
 * connection that shows itself to be of that kind gets a multishot receive, on terms that keep what
 * single ones give by themselves:
 * - The kernel ends it after one read quota, so no more than that can arrive unasked.
 * - It is ended as soon as two completions are waiting. So floods are read a read quota at a time,
 * and a fresh receive finds any ending that the kernel forgot behind a burst. */
#include "loop/backend/uring.h"

#include <string.h>

enum {
    /* A short first message is enough. Once that guess has failed, this keeps the cancellations of
     * a bursty connection rare. */
    SHORT_RECEIVES_PER_PROMOTION = 7,
};

/* The limit came with Linux 6.17, which loses an ending that arrives with a single message. These
 * are the first releases of each later series that do not. */
bool gyre__linux_has_safe_multishot(const char *release) {
    const char *first = strverscmp(release, "6.19") < 0 ? "6.18.20" : "6.19.10";
    return strverscmp(release, first) >= 0;
}

/* Without POLL_FIRST, with which every kernel's multishot receive loses endings. */
void gyre__multishot_arm(struct gyre__uring *uring, struct gyre__handle *handle,
                         struct io_uring_sqe *sqe) {
    if (handle->receive_mode == GYRE__MULTISHOT_NEXT) {
        handle->receive_mode = GYRE__MULTISHOT;
        sqe->ioprio = IORING_RECV_MULTISHOT;
        sqe->file_index = (uint32_t)uring->intake.quota; /* `optlen` in newer headers */
    } else if (handle->receive_mode != GYRE__UNTRIED) {
        handle->receive_mode = GYRE__ONE_SHOT;
    }
}

void gyre__multishot_collected(struct gyre__handle *handle, struct gyre__completion completion) {
    bool is_burst = handle->in_flight & GYRE__HOLDS_INPUT ||
                    (completion.result > 0 && completion.flags & IORING_CQE_F_SOCK_NONEMPTY);
    if (handle->receive_mode == GYRE__MULTISHOT && is_burst) {
        handle->receive_mode = GYRE__MULTISHOT_ENDING;
    }
}

static bool has_earned_promotion(struct gyre__uring *uring, const struct gyre__handle *handle) {
    return handle->receive_mode == GYRE__UNTRIED ||
           (handle->receive_mode == GYRE__ONE_SHOT &&
            ++uring->short_receives % SHORT_RECEIVES_PER_PROMOTION == 0);
}

void gyre__multishot_dispatched(struct gyre__uring *uring, struct gyre__handle *handle,
                                struct gyre__completion completion) {
    if (completion.flags & IORING_CQE_F_MORE) {
        return;
    }
    bool is_short = completion.result > 0 && (size_t)completion.result <= uring->intake.slice / 4 &&
                    !(completion.flags & IORING_CQE_F_SOCK_NONEMPTY);
    bool is_promoted = is_short && uring->has_multishot && has_earned_promotion(uring, handle);
    handle->receive_mode = is_promoted ? GYRE__MULTISHOT_NEXT : GYRE__ONE_SHOT;
}

/* Their limit is the old read quota. */
void gyre__multishot_end_all(struct gyre__uring *uring) {
    struct gyre__handle *handle;
    for (uint32_t cursor = 0; (handle = gyre__id_next(uring->base.handles, &cursor));) {
        if (handle->receive_mode == GYRE__MULTISHOT) {
            gyre__uring_cancel(uring, gyre__tag(handle->id, GYRE__RECEIVE));
        }
    }
}
