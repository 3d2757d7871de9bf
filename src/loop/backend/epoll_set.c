#include "loop/backend/epoll_set.h"
#include "base/fd.h"
#include "loop/backend/readiness.h"

#include <errno.h>
#include <sys/epoll.h>

int gyre__epoll_set_open(void) {
    return gyre__fd_made(epoll_create1(EPOLL_CLOEXEC));
}

int gyre__epoll_set_change(int set, int fd, uint64_t id, unsigned *watched, unsigned wanted) {
    if (wanted == *watched) {
        return 0;
    }
    int operation = EPOLL_CTL_MOD;
    if (*watched == 0) {
        operation = EPOLL_CTL_ADD;
    } else if (wanted == 0) {
        operation = EPOLL_CTL_DEL;
    }
    struct epoll_event event = {.events = gyre__poll_bits(wanted), .data.u64 = id};
    if (epoll_ctl(set, operation, fd, &event) < 0) {
        return -errno;
    }
    *watched = wanted;
    return 0;
}

size_t gyre__epoll_set_collect(struct gyre__epoll_set_event out[GYRE__EPOLL_SET_BATCH], int set) {
    struct epoll_event events[GYRE__EPOLL_SET_BATCH];
    int count = epoll_wait(set, events, GYRE__EPOLL_SET_BATCH, 0);
    for (int i = 0; i < count; i++) {
        out[i] = (struct gyre__epoll_set_event){events[i].data.u64, events[i].events};
    }
    return count < 0 ? 0 : (size_t)count;
}
