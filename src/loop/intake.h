/* What a turn takes in, and how much of it. Both backends read and accept through this. */
#ifndef GYRE_LOOP_INTAKE_H
#define GYRE_LOOP_INTAKE_H

#include "loop/backend/backend.h"

/* A turn's batch ends at whichever it reaches first. The bytes are few enough for their replies to
 * be still in the processor's cache when they are sent. */
enum {
    GYRE__BATCH_EVENTS = 256,
    GYRE__BATCH_BYTES = 320 * 1024,
};

struct gyre__intake {
    struct gyre__backend *backend;
    unsigned char *buffer; /* one read quota; every direct read uses it, so it stays in the cache */
    size_t quota;
    size_t slice;
    size_t events, bytes; /* in this batch so far; the backend counts its own events */
};

/* The most that one turn receives from one handle. `options` has its defaults filled in. */
size_t gyre__read_quota(const gyre_loop_options *options);

int gyre__intake_open(struct gyre__intake *intake, struct gyre__backend *backend,
                      const gyre_loop_options *options);
void gyre__intake_close(struct gyre__intake *intake);

static inline void gyre__intake_begin_batch(struct gyre__intake *intake) {
    intake->events = intake->bytes = 0;
}

static inline bool gyre__intake_has_room(const struct gyre__intake *intake) {
    return intake->events < GYRE__BATCH_EVENTS && intake->bytes < GYRE__BATCH_BYTES;
}

static inline bool gyre__takes_input(const struct gyre__handle *handle) {
    return handle->wanted & GYRE__DATA && !handle->quota_spent;
}

/* Gives `received` the result of a receive, in slices. */
void gyre__intake_deliver(struct gyre__intake *intake, struct gyre__handle *handle,
                          const unsigned char *bytes, ssize_t result);

/* Reads and delivers the rest of a read quota, of which this turn has given the handle `taken`
 * bytes, if it takes input. Returns how many bytes that was. */
size_t gyre__intake_receive(struct gyre__intake *intake, struct gyre__handle *handle, size_t taken);

/* Gives `accepted` some of the waiting clients, for as long as the handle wants them. */
void gyre__intake_accept(struct gyre__intake *intake, struct gyre__handle *handle);

#endif
