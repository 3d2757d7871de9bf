/* Translates between a handle's wishes and poll(2) bits, which io_uring and epoll both use. */
#ifndef GYRE_LOOP_BACKEND_READINESS_H
#define GYRE_LOOP_BACKEND_READINESS_H

#include "loop/backend/handle.h"

#include <poll.h>

enum {
    GYRE__ANY_READINESS = GYRE__READABLE | GYRE__WRITABLE | GYRE__FAILED
};

static inline unsigned gyre__poll_bits(unsigned wanted) {
    return (wanted & GYRE__READABLE ? POLLIN | POLLRDHUP : 0U) |
           (wanted & GYRE__WRITABLE ? POLLOUT : 0U) | POLLERR;
}

/* What of `bits` to report to a handle; 0 if nothing. An error or hang-up counts as the readiness
 * it asked for, so that it finds the cause by reading or writing. */
static inline unsigned gyre__readiness(unsigned bits, unsigned wanted) {
    if (!(wanted & GYRE__ANY_READINESS)) {
        return 0;
    }
    unsigned events = (bits & POLLIN ? GYRE__READABLE : 0U) |
                      (bits & POLLOUT ? GYRE__WRITABLE : 0U) |
                      (bits & (POLLERR | POLLHUP) ? GYRE__READABLE | GYRE__WRITABLE : 0U);
    events &= wanted;
    if (bits & POLLERR) {
        events |= GYRE__FAILED;
    }
    if (bits & POLLHUP || (bits & POLLRDHUP && wanted & GYRE__READABLE)) {
        events |= GYRE__HUNG_UP | (wanted & GYRE__READABLE);
    }
    return events;
}

#endif
