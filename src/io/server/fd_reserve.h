/* Accepting clients without using up the descriptors that their work will need.
 *
 * The reserve is one free descriptor for each accepted connection that the process has, up to a
 * sixteenth of its limit and at most 256. What is free is asked of the kernel, so the descriptors
 * of other loops and of the program itself count too. */
#ifndef GYRE_IO_SERVER_FD_RESERVE_H
#define GYRE_IO_SERVER_FD_RESERVE_H

#include <gyre/base.h>

/* What one acceptor last found out. Zeroed, it knows nothing. */
struct gyre__fd_headroom {
    int accepts;    /* that may follow before it looks again, */
    int ceiling;    /* unless one gets a descriptor this high */
    bool is_scarce; /* the last look found few descriptors beyond the reserve */
};

/* accept4, giving a descriptor or a negative errno. -EMFILE also if only the reserve is left. */
int gyre__accept_within_reserve(struct gyre__fd_headroom *headroom, int listening_fd);

/* That many of the descriptors which it gave have been closed. Any thread. */
void gyre__fd_reserve_count_closed(size_t count);

#endif
