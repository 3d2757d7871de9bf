/* The io_uring backend's parts. uring_request.c keeps each handle's requests in line with its
 * wishes, uring.c collects their completions, and uring_event.c reports those to the loop.
 *
 * A handle has at most one request of each kind in flight. One that is no longer wanted is
 * cancelled, and its successor is armed only after its last completion has been reported, so
 * completions can never be taken for each other's. */
#ifndef GYRE_LOOP_BACKEND_URING_H
#define GYRE_LOOP_BACKEND_URING_H

#include "base/list.h"
#include "loop/backend/backend.h"
#include "loop/backend/uring_ring.h"

#include <sys/socket.h>

/* Stored in the spare bits of a handle's id to make a request's tag. */
enum gyre__request {
    GYRE__RECEIVE,
    GYRE__AWAIT_CLIENTS,
    GYRE__POLL,
    GYRE__SEND,
    GYRE__CANCEL_RECEIVE,
    GYRE__IGNORED,
};

/* handle->in_flight has a bit for each of the first four, and these. */
enum {
    GYRE__HOLDS_INPUT = 1 << 4,    /* the result of its receive has been collected */
    GYRE__POLL_OVERSHOOT = 1 << 5, /* its poll keeps reporting something that it did not ask for */
    GYRE__MULTISHOT = 1 << 6,      /* its receive is a multishot one, */
    GYRE__MULTISHOT_ENDING = 1 << 7, /* which has had a burst, and is to be cancelled */
};

_Static_assert(GYRE__RECEIVING == 1 << GYRE__RECEIVE, "the loop reads this bit");

enum {
    GYRE__GATHERED_SENDS = 32,
    GYRE__FD_CLASSES = 1024,
    GYRE__MISSED_CANCELS = 256,
};

/* What sendmsg points to, which has to last until it is submitted. */
struct gyre__gathered_send {
    struct msghdr message;
    struct iovec pieces[GYRE__MAX_SEND_PIECES];
};

struct gyre__uring {
    struct gyre__backend base;
    struct gyre__ring ring;
    struct gyre__completion_queue events;
    struct gyre__completion_queue sends; /* results that came when `sent` could not be called */
    size_t queued_bytes;                 /* of the events */
    size_t reportable; /* events; a later one may be a handle's second quota, and waits a turn */
    struct gyre__completion lent; /* the loop may still be reading its buffer */
    size_t read_quota;            /* the one that the kernel has been told */
    bool has_multishot;

    /* By descriptor, modulo the size: ring.submissions when a request last named it. */
    uint16_t named_in[GYRE__FD_CLASSES];
    size_t missed_count;
    uint64_t missed[GYRE__MISSED_CANCELS];
    size_t gathered_count;
    struct gyre__gathered_send gathered[GYRE__GATHERED_SENDS];
};

static inline struct gyre__uring *gyre__uring_of(struct gyre__backend *backend) {
    return GYRE__OWNER(backend, struct gyre__uring, base);
}

static inline uint64_t gyre__tag(uint64_t id, enum gyre__request request) {
    return id | (uint64_t)request << GYRE__ID_INDEX_BITS;
}

static inline enum gyre__request gyre__tag_request(uint64_t tag) {
    return (enum gyre__request)((tag & GYRE__ID_SPARE_BITS) >> GYRE__ID_INDEX_BITS);
}

static inline uint64_t gyre__tag_id(uint64_t tag) {
    return tag & ~GYRE__ID_SPARE_BITS;
}

/* NULL if the request's handle has gone. */
static inline struct gyre__handle *gyre__uring_handle(const struct gyre__uring *uring,
                                                      uint64_t tag) {
    return gyre__id_find(uring->base.handles, gyre__tag_id(tag));
}

/* Takes the oldest of the events, of which there must be one. */
static inline struct gyre__completion gyre__uring_dequeue(struct gyre__uring *uring) {
    struct gyre__completion completion = gyre__completions_pop(&uring->events);
    uring->queued_bytes -= gyre__buffers_len(completion);
    return completion;
}

static inline void gyre__uring_take_back_buffer(struct gyre__uring *uring) {
    gyre__buffers_recycle(&uring->ring.buffers, uring->lent);
    uring->lent.flags = 0;
}

/* ---- uring_event.c ---- */

/* The backend's `next`. */
bool gyre__uring_next(struct gyre__event *out, struct gyre__backend *backend);

/* Disposes of a completion that nobody will be told of. */
void gyre__uring_drop(struct gyre__uring *uring, struct gyre__completion completion);

/* ---- uring_request.c ---- */

/* The backend's operations of the same names. */
int gyre__uring_update(struct gyre__backend *backend, struct gyre__handle *handle);
void gyre__uring_send(struct gyre__backend *backend, struct gyre__handle *handle,
                      const struct iovec *pieces, size_t count, bool may_batch);
void gyre__uring_forget(struct gyre__backend *backend, struct gyre__handle *handle);

void gyre__uring_cancel(struct gyre__uring *uring, uint64_t tag);

/* A receive that is waiting to run cannot be cancelled, and should its input be gone by then it
 * goes back to sleep, holding its socket. These note such a miss, and try them all once more. */
void gyre__uring_note_missed_cancel(struct gyre__uring *uring, uint64_t id);
void gyre__uring_repeat_missed_cancels(struct gyre__uring *uring);

/* ---- uring_multishot.c ---- */

/* `release` is as uname gives it. */
bool gyre__linux_has_safe_multishot(const char *release);

/* Makes a prepared receive a multishot one. */
void gyre__multishot_arm(struct gyre__uring *uring, struct gyre__handle *handle,
                         struct io_uring_sqe *sqe);

/* A receive's completion is being queued. */
void gyre__multishot_collected(struct gyre__handle *handle, struct gyre__completion completion);

/* For when the read quota that they were armed with has become too large. */
void gyre__multishot_end_all(struct gyre__uring *uring);

#endif
