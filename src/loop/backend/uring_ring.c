#include "loop/backend/uring_ring.h"
#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <unistd.h>

enum {
    COMPLETIONS_PER_ENTRY = 4,
    SUBMIT_ATTEMPTS = 1000,
    /* Only a forked child that still holds the ring makes a teardown take this long. */
    TEARDOWN_LIMIT_MS = 500,
};

/* Linux 6.15, and so newer than the oldest headers. */
enum {
    FEATURE_NO_IOWAIT = 1 << 17,
    ENTER_NO_IOWAIT = 1 << 7,
};

/* A ring of this kind runs completions only inside our own wait, so receives cannot land during a
 * callback. It starts disabled because the thread that enables it owns it for good. */
#define OWN_WAIT_FLAGS                                                                             \
    (IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN | IORING_SETUP_R_DISABLED)

static int create(struct io_uring *io, uint32_t entries, unsigned flags) {
    struct io_uring_params params = {
        .cq_entries = entries * COMPLETIONS_PER_ENTRY,
        .flags = flags | IORING_SETUP_CQSIZE | IORING_SETUP_SUBMIT_ALL | IORING_SETUP_TASKRUN_FLAG,
    };
    int error = io_uring_queue_init_params(entries, io, &params);
    if (error < 0) {
        return error;
    }
    int fd = gyre__fd_made(io->ring_fd);
    io->ring_fd = io->enter_ring_fd = fd < 0 ? -1 : fd;
    if (fd < 0) {
        io_uring_queue_exit(io);
    }
    return fd < 0 ? fd : 0;
}

/* Deferred completions wake an outer poll milliseconds late, so an embedded ring goes without. */
static int create_embedded(struct io_uring *io, uint32_t entries) {
    /* Nothing else that we need has a feature bit; a kernel that takes these flags has it all. */
    int error = create(io, 1, OWN_WAIT_FLAGS);
    if (error < 0) {
        return error;
    }
    io_uring_queue_exit(io);
    return create(io, entries, IORING_SETUP_COOP_TASKRUN);
}

/* The kernel destroys a ring in the background, and drops its registered files last. */
static int open_death_fd(struct gyre__ring *ring) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) {
        return -errno;
    }
    ring->death_fd = gyre__fd_made(ends[0]);
    int error =
        ring->death_fd < 0 ? ring->death_fd : io_uring_register_files(&ring->io, &ends[1], 1);
    close(ends[1]);
    return error;
}

static void release_resources(struct gyre__ring *ring) {
    if (ring->death_fd >= 0) {
        close(ring->death_fd);
    }
    gyre__buffers_close(&ring->buffers);
}

int gyre__ring_open(struct gyre__ring *ring, const gyre_loop_options *options) {
    *ring = (struct gyre__ring){
        .embedded = options->embedded,
        .enabled = options->embedded,
        .death_fd = -1,
    };
    int error = options->embedded ? create_embedded(&ring->io, options->ring_entries)
                                  : create(&ring->io, options->ring_entries, OWN_WAIT_FLAGS);
    if (error < 0) {
        return error;
    }
    error = open_death_fd(ring);
    if (error == 0) {
        error = gyre__buffers_open(&ring->buffers, &ring->io, options);
    }
    if (error < 0) {
        io_uring_queue_exit(&ring->io);
        release_resources(ring);
    }
    return error;
}

int gyre__ring_enable(struct gyre__ring *ring) {
    if (!ring->enabled) {
        ring->enabled = true;
        /* liburing 2.3 declares io_uring_enable_rings but does not export it. */
        ring->failure =
            io_uring_register((unsigned)ring->io.ring_fd, IORING_REGISTER_ENABLE_RINGS, NULL, 0);
    }
    return ring->failure;
}

static bool is_fatal(int result) {
    return result < 0 && result != -EINTR && result != -EAGAIN && result != -EBUSY &&
           result != -ETIME;
}

/* The one system call. liburing's wrappers cannot pass ENTER_NO_IOWAIT before 2.10. */
static int enter(struct gyre__ring *ring, unsigned flags, gyre_ns timeout) {
    struct io_uring *io = &ring->io;
    io->sq.sqe_head = io->sq.sqe_tail;
    io_uring_smp_store_release(io->sq.ktail, io->sq.sqe_tail);

    struct __kernel_timespec limit = {timeout / GYRE_SEC(1), timeout % GYRE_SEC(1)};
    struct io_uring_getevents_arg argument = {.ts = (uintptr_t)&limit};
    bool limited = timeout > 0 && timeout != GYRE_NEVER;
    flags |= limited ? IORING_ENTER_EXT_ARG : 0;
    flags |= io->features & FEATURE_NO_IOWAIT ? ENTER_NO_IOWAIT : 0;
    int result = io_uring_enter2((unsigned)io->ring_fd, io_uring_sq_ready(io), timeout > 0, flags,
                                 limited ? (void *)&argument : NULL, limited ? sizeof argument : 0);
    if (is_fatal(result)) {
        ring->failure = result;
    }
    if (io_uring_sq_ready(io) == 0) {
        ring->submissions++;
    }
    return result;
}

void gyre__ring_submit(struct gyre__ring *ring) {
    if (!ring->enabled) {
        return; /* a fresh loop's few requests wait for its thread */
    }
    for (int attempt = 0; ring->failure == 0 && io_uring_sq_ready(&ring->io) > 0; attempt++) {
        int result = enter(ring, 0, 0);
        if (result < 0 && attempt >= SUBMIT_ATTEMPTS) {
            ring->failure = result;
        } else if (result < 0) {
            sched_yield();
        }
    }
}

struct io_uring_sqe *gyre__ring_next_request(struct gyre__ring *ring) {
    if (io_uring_sq_space_left(&ring->io) == 0) {
        gyre__ring_submit(ring);
    }
    if (ring->failure < 0) {
        return &ring->sink;
    }
    ring->in_flight++;
    return io_uring_get_sqe(&ring->io);
}

void gyre__ring_wait(struct gyre__ring *ring, gyre_ns timeout) {
    gyre__buffers_offer(&ring->buffers);
    ring->false_alarm = false;
    /* Embedded rings share their thread's list of woken requests, and only one gets the flag. */
    bool pointless = timeout == 0 && !ring->embedded && io_uring_sq_ready(&ring->io) == 0 &&
                     !gyre__ring_has_completions(ring);
    if (ring->failure == 0 && !pointless) {
        (void)enter(ring, IORING_ENTER_GETEVENTS, timeout);
        gyre__ring_submit(ring); /* in case the kernel was short of memory */
        ring->false_alarm = io_uring_cq_ready(&ring->io) == 0 && gyre__ring_has_woken(ring);
    }
}

void gyre__ring_close(struct gyre__ring *ring) {
    /* Either this succeeds, or the ring is another thread's and receives only when that thread
     * waits on it, which it never will again. Both ways the buffers are ours. */
    (void)io_uring_unregister_buf_ring(&ring->io, GYRE__BUFFER_GROUP);
    io_uring_queue_exit(&ring->io);
    if (ring->enabled && ring->in_flight > 0) {
        struct pollfd death = {.fd = ring->death_fd};
        while (poll(&death, 1, TEARDOWN_LIMIT_MS) < 0 && errno == EINTR) {
        }
    }
    release_resources(ring);
}
