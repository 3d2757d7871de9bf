#include "io/server/fd_reserve.h"
#include "base/fd.h"
#include "base/lesser.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    LIMIT_PER_RESERVED = 16,
    LARGEST_RESERVE = 256,
    ACCEPTS_PER_LOOK = 64,
    PLENTY = 2 * ACCEPTS_PER_LOOK, /* beyond the reserve: those clients, and one more for each */
};

static atomic_size_t clients;

/* The kernel gives out the lowest free number, so the highest are the likeliest to be free. One
 * poll tells which of them are. */
static int count_free_between(int first, int end) {
    struct pollfd probes[LARGEST_RESERVE + PLENTY];
    for (int fd = first; fd < end; fd++) {
        probes[fd - first] = (struct pollfd){.fd = fd};
    }
    while (poll(probes, (nfds_t)(end - first), 0) < 0 && errno == EINTR) {
    }
    int count = 0;
    for (int fd = first; fd < end; fd++) {
        count += probes[fd - first].revents == POLLNVAL;
    }
    return count;
}

/* Has the kernel find the gaps, so the cost does not grow with the descriptors that are in use. */
static int count_free_below(int end, int most, int open_fd) {
    int count = 0;
    for (int from = STDERR_FILENO + 1; from < end && count < most; count++) {
        int gap = fcntl(open_fd, F_DUPFD_CLOEXEC, from);
        if (gap < 0) {
            break;
        }
        close(gap);
        if (gap >= end) {
            break;
        }
        from = gap + 1;
    }
    return count;
}

static struct gyre__fd_headroom measure(int open_fd) {
    struct rlimit files = {.rlim_cur = RLIM_INFINITY};
    (void)getrlimit(RLIMIT_NOFILE, &files);
    int limit = (int)gyre__lesser(files.rlim_cur, INT_MAX);
    int reserve = (int)gyre__lesser(gyre__lesser(clients, LARGEST_RESERVE),
                                    (uint64_t)limit / LIMIT_PER_RESERVED);
    int enough = reserve + PLENTY;
    int ceiling = limit > enough ? limit - enough : 0;
    int count = count_free_between(ceiling, limit);
    count += count_free_below(ceiling, enough - count, open_fd);
    return (struct gyre__fd_headroom){count == enough ? ACCEPTS_PER_LOOK : count > reserve, ceiling,
                                      .is_scarce = count < enough};
}

int gyre__accept_within_reserve(struct gyre__fd_headroom *headroom, int listening_fd) {
    if (headroom->accepts == 0) {
        *headroom = measure(listening_fd);
    }
    if (headroom->accepts == 0) {
        return -EMFILE;
    }
    int fd = gyre__fd_made(accept4(listening_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (fd >= 0) {
        clients++;
        headroom->accepts = fd < headroom->ceiling ? headroom->accepts - 1 : 0;
    } else if (fd != -EAGAIN || headroom->accepts == 1) {
        headroom->accepts = 0;
    }
    return fd;
}

void gyre__fd_reserve_count_closed(size_t count) {
    clients -= count;
}
