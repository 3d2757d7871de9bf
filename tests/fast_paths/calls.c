#include "fast_paths/calls.h"
#include "faults/ring_entry.h"
#include "faults/wrap.h"

#include <liburing.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

struct calls calls;
bool clock_is_held;

static _Thread_local bool in_loop; /* tells the library's calls from those of the peers */
static _Thread_local struct calls ignored;
static const struct io_uring *ring;

void start_counting(void) {
    calls = (struct calls){0};
}

static struct calls *tally(void) {
    return in_loop ? &calls : &ignored;
}

static size_t bytes_in(ssize_t result) {
    return result > 0 ? (size_t)result : 0;
}

bool has_ring(const gyre_loop *loop) {
    return gyre_loop_backend(loop) == GYRE_BACKEND_IO_URING;
}

void exchange(struct throng *throng, size_t len, size_t rounds) {
    while (rounds-- > 0) {
        size_t expected = throng->received + len * throng->size;
        for (size_t i = 0; i < throng->size; i++) {
            require(peer_send(&throng->members[i].peer, len) == len);
        }
        STEP_UNTIL(throng->loop, throng->received == expected);
        (void)peers_read(throng);
    }
}

size_t acknowledge(gyre_conn *conn, const void *bytes, size_t len) {
    const struct member *member = gyre_conn_context(conn);
    size_t offset = member->peer.received + gyre_conn_output_size(conn);
    require_ok(gyre_conn_write(conn, stream_at(offset), 1));
    return count_input(conn, bytes, len);
}

/* ---- Taking turns ---- */

static int leave_loop(int result) {
    in_loop = false;
    return result;
}

WRAP(int, gyre_loop_step, gyre_loop *loop, gyre_ns max_wait) {
    in_loop = true;
    return leave_loop(REAL(gyre_loop_step)(loop, max_wait));
}

WRAP(int, gyre_loop_advance, gyre_loop *loop, gyre_ns amount) {
    in_loop = true;
    return leave_loop(REAL(gyre_loop_advance)(loop, amount));
}

WRAP(int, gyre_loop_run, gyre_loop *loop) {
    in_loop = true;
    return leave_loop(REAL(gyre_loop_run)(loop));
}

/* ---- The ring ---- */

WRAP(int, io_uring_queue_init_params, unsigned entries, struct io_uring *made,
     struct io_uring_params *params) {
    ring = made;
    return REAL(io_uring_queue_init_params)(entries, made, params);
}

static void count_request(const struct io_uring_sqe *sqe) {
    const void *address;
    memcpy((void *)&address, &sqe->addr, sizeof address);
    if (sqe->opcode == IORING_OP_RECV && sqe->ioprio & IORING_RECV_MULTISHOT) {
        calls.multishot_receives++;
    } else if (sqe->opcode == IORING_OP_RECV) {
        calls.single_receives++;
        calls.eager_receives += !(sqe->ioprio & IORING_RECVSEND_POLL_FIRST);
    } else if (sqe->opcode == IORING_OP_SEND) {
        calls.ring_sends++;
        calls.sent_from = address;
    } else if (sqe->opcode == IORING_OP_SENDMSG) {
        calls.ring_sends++;
        calls.sent_from = ((const struct msghdr *)address)->msg_iov->iov_base;
    } else if (sqe->opcode == IORING_OP_ASYNC_CANCEL) {
        calls.cancels++;
    }
}

int wrapped_enter(unsigned fd, unsigned count, unsigned awaited, unsigned flags, void *argument,
                  size_t size) {
    tally()->ring_entries++;
    for (unsigned i = 0; in_loop && i < count; i++) {
        count_request(&ring->sq.sqes[(*ring->sq.khead + i) & ring->sq.ring_mask]);
    }
    return real_enter(fd, count, awaited, flags, argument, size);
}

/* ---- Other calls ---- */

WRAP(int, epoll_ctl, int epoll, int operation, int fd, struct epoll_event *event) {
    tally()->epoll_changes++;
    return REAL(epoll_ctl)(epoll, operation, fd, event);
}

WRAP(ssize_t, recv, int fd, void *bytes, size_t len, int flags) {
    ssize_t result = REAL(recv)(fd, bytes, len, flags);
    tally()->reads++;
    tally()->bytes_read += bytes_in(result);
    return result;
}

static void count_send(const void *bytes, int flags) {
    tally()->direct_sends++;
    tally()->corked_sends += (flags & MSG_MORE) != 0;
    tally()->sent_from = bytes;
}

WRAP(ssize_t, send, int fd, const void *bytes, size_t len, int flags) {
    count_send(bytes, flags);
    return REAL(send)(fd, bytes, len, flags);
}

WRAP(ssize_t, sendmsg, int fd, const struct msghdr *message, int flags) {
    count_send(message->msg_iov->iov_base, flags);
    return REAL(sendmsg)(fd, message, flags);
}

WRAP_LARGE_FILE(ssize_t, sendfile, int to, int from, off_t *offset, size_t len) {
    ssize_t result = REAL(sendfile)(to, from, offset, len);
    tally()->bytes_by_sendfile += bytes_in(result);
    return result;
}

WRAP(ssize_t, splice, int from, void *from_offset, int to, void *to_offset, size_t len,
     unsigned flags) {
    ssize_t result = REAL(splice)(from, from_offset, to, to_offset, len, flags);
    tally()->bytes_spliced += bytes_in(result);
    return result;
}

WRAP(int, pipe2, int ends[2], int flags) {
    tally()->pipes++;
    return REAL(pipe2)(ends, flags);
}

WRAP(int, accept4, int fd, struct sockaddr *address, socklen_t *length, int flags) {
    tally()->accepts++;
    return REAL(accept4)(fd, address, length, flags);
}

WRAP(int, shutdown, int fd, int how) {
    tally()->shutdowns++;
    return REAL(shutdown)(fd, how);
}

WRAP(void, gyre__transport_poll, struct pollfd *probes, size_t count) {
    tally()->polls++;
    REAL(gyre__transport_poll)(probes, count);
}

WRAP(int, clock_gettime, clockid_t id, struct timespec *time) {
    static _Thread_local struct timespec last;
    if (!in_loop || id != CLOCK_MONOTONIC) {
        return REAL(clock_gettime)(id, time);
    }
    int result = clock_is_held ? 0 : REAL(clock_gettime)(id, &last);
    *time = last;
    return result;
}

WRAP(int, timerfd_settime, int fd, int flags, const struct itimerspec *setting,
     struct itimerspec *old) {
    tally()->alarm_settings++;
    return REAL(timerfd_settime)(fd, flags, setting, old);
}

WRAP(int, eventfd_write, int fd, eventfd_t value) {
    tally()->wake_ups++;
    return REAL(eventfd_write)(fd, value);
}
