/* What a turn takes in, and from whom: the size of a batch, the read and accept quotas, and what
 * counts as short messages or as bulk. The backend only reports events, and they are served here.
 */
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
    unsigned char *buffer; /* one read quota; every direct read uses it, so it stays in the cache */
    size_t slice;          /* the most that `received` gets at a time */
    size_t events, bytes;  /* in this batch so far */
    /* The batch was one event, and nothing has been sent since. A batched reply's result would end
     * the next wait at once, and so cost a turn as well as a system call. */
    bool reply_is_alone;
    unsigned short_receives, full_receives; /* these wrap */
};

/* The most that one turn reads from one handle. `options` has its defaults filled in. */
size_t gyre__read_quota(const gyre_loop_options *options);

/* Also sets the backend's limits. Call gyre__intake_close even if this fails. */
int gyre__intake_open(struct gyre__intake *intake, struct gyre__backend *backend,
                      const gyre_loop_options *options);
void gyre__intake_close(struct gyre__intake *intake);

/* Follows the backend's wait. Serves one batch of its events, and returns the size of that. */
size_t gyre__intake_serve(struct gyre__intake *intake, struct gyre__backend *backend);

#endif
