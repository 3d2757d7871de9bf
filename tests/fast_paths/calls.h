/* Counts what the library asks of the kernel while a loop is taking turns.
 *
 * A fast path changes no result, so only a count can show that it is still taken. Each test in this
 * folder fails if the path that it names is switched off. */
#ifndef TESTS_FAST_PATHS_CALLS_H
#define TESTS_FAST_PATHS_CALLS_H

#include "load/throng.h"

struct calls {
    size_t ring_entries;
    size_t single_receives, multishot_receives; /* that were armed */
    size_t eager_receives; /* single ones that try the socket before they wait for it */
    size_t ring_sends, cancels;
    size_t epoll_changes;

    size_t reads, bytes_read;
    size_t direct_sends, corked_sends;
    const void *sent_from; /* the first byte of the latest send of either kind */
    size_t bytes_by_sendfile, bytes_spliced, pipes;
    size_t accepts, shutdowns;
    size_t polls; /* of a batch of lingering sockets */
    size_t alarm_settings, wake_ups;
};

/* Since the last call of start_counting. */
extern struct calls calls;
void start_counting(void);

/* While this is set, the library's clock stands at its last reading. */
extern bool clock_is_held;

bool has_ring(const gyre_loop *loop);

/* Every peer sends `len` bytes, and the loop receives them all. Then it all happens again. */
void exchange(struct throng *throng, size_t len, size_t rounds);

/* An on_data that answers with one byte. */
size_t acknowledge(gyre_conn *conn, const void *bytes, size_t len);

#endif
