/* A set of descriptors that the loop watches as one, whichever its backend.
 *
 * A ring keeps a descriptor's file open until a turn after its poll was cancelled. An epoll set
 * does not, so what is watched through one is gone the moment it is closed. */
#ifndef GYRE_LOOP_BACKEND_EPOLL_SET_H
#define GYRE_LOOP_BACKEND_EPOLL_SET_H

#include <gyre/base.h>

enum {
    GYRE__EPOLL_SET_BATCH = 256
};

struct gyre__epoll_set_event {
    uint64_t id;
    unsigned bits; /* for gyre__readiness */
};

/* Returns a descriptor that is readable while any member is ready, or a negative errno. */
int gyre__epoll_set_open(void);

/* Changes what is wanted of `fd`, level-triggered, from `*watched` to `wanted`. 0 stands for not
 * being in the set. After an error `*watched` is unchanged. */
int gyre__epoll_set_change(int set, int fd, uint64_t id, unsigned *watched, unsigned wanted);

/* Does not wait. Members that stay ready come round in turn. */
size_t gyre__epoll_set_collect(struct gyre__epoll_set_event out[GYRE__EPOLL_SET_BATCH], int set);

#endif
