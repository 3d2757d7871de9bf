/* Multishot receives, for handles whose traffic is short messages, one at a time.
 *
 * Arming a receive for each such message costs a tenth of all that it takes to answer it. Two rules
 * keep what single receives give by themselves:
 * - The kernel ends the receive after one read quota, so no more than that can arrive unasked.
 * - We end it as soon as two completions are waiting. So a flood is read one quota at a time, and a
 *   fresh receive finds any ending that the kernel forgot behind a burst. */
#include "loop/backend/uring.h"

#include <string.h>

/* The limit came with Linux 6.17, which loses an ending that arrives with a single message. These
 * are the first releases of each later series that do not. */
bool gyre__linux_has_safe_multishot(const char *release) {
    const char *first = strverscmp(release, "6.19") < 0 ? "6.18.20" : "6.19.10";
    return strverscmp(release, first) >= 0;
}

/* Without POLL_FIRST, with which every kernel's multishot receive loses endings. */
void gyre__multishot_arm(struct gyre__uring *uring, struct gyre__handle *handle,
                         struct io_uring_sqe *sqe) {
    handle->in_flight |= GYRE__MULTISHOT;
    sqe->ioprio = IORING_RECV_MULTISHOT;
    sqe->file_index = (uint32_t)uring->base.limits.read_quota; /* `optlen` in newer headers */
}

void gyre__multishot_collected(struct gyre__handle *handle, struct gyre__completion completion) {
    bool is_burst = handle->in_flight & GYRE__HOLDS_INPUT ||
                    (completion.result > 0 && completion.flags & IORING_CQE_F_SOCK_NONEMPTY);
    if (handle->in_flight & GYRE__MULTISHOT && is_burst) {
        handle->in_flight |= GYRE__MULTISHOT_ENDING;
    }
}

void gyre__multishot_end_all(struct gyre__uring *uring) {
    struct gyre__handle *handle;
    for (uint32_t cursor = 0; (handle = gyre__id_next(uring->base.handles, &cursor));) {
        if (handle->in_flight & GYRE__MULTISHOT) {
            gyre__uring_cancel(uring, gyre__tag(handle->id, GYRE__RECEIVE));
        }
    }
}
