#include "loop/backend/uring_ring.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    COMPLETIONS_PER_ENTRY = 4,
    SUBMIT_ATTEMPTS = 1000,
    /* Only a forked child that still holds the ring makes a teardown take this long. */
    TEARDOWN_LIMIT_MS = 500,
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
    return io_uring_queue_init_params(entries, io, &params);
}

/* Deferred completions wake an outer poll milliseconds late, so an embedded ring goes without. */
static int create_embedded(struct io_uring *io, uint32_t entries) {
    /* Multishot receive has no feature bit; a kernel that takes the other flags has it. */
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
    ring->death_fd = ends[0];
    int error = io_uring_register_files(&ring->io, &ends[1], 1);
    close(ends[1]);
    return error;
}

static unsigned char *buffer_at(const struct gyre__ring *ring, uint32_t index) {
    return ring->buffers + (size_t)index * ring->buffer_size;
}

static void recycle(struct gyre__ring *ring, uint32_t index) {
    io_uring_buf_ring_add(ring->buffer_ring, buffer_at(ring, index), ring->buffer_size,
                          (unsigned short)index, io_uring_buf_ring_mask(ring->buffer_count),
                          ring->recycled++);
}

static int open_buffers(struct gyre__ring *ring) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t index_size = (ring->buffer_count * sizeof(struct io_uring_buf) + page - 1) / page * page;
    ring->mapped = index_size + (size_t)ring->buffer_count * ring->buffer_size;
    unsigned char *memory =
        mmap(NULL, ring->mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        return -errno;
    }
    ring->buffer_ring = (void *)memory;
    io_uring_buf_ring_init(ring->buffer_ring);
    ring->buffers = memory + index_size;
    for (uint32_t index = 0; index < ring->buffer_count; index++) {
        recycle(ring, index);
    }
    struct io_uring_buf_reg registration = {
        .ring_addr = (uintptr_t)memory,
        .ring_entries = ring->buffer_count,
        .bgid = GYRE__RING_BUFFER_GROUP,
    };
    return io_uring_register_buf_ring(&ring->io, &registration, 0);
}

static void release_resources(struct gyre__ring *ring) {
    if (ring->death_fd >= 0) {
        close(ring->death_fd);
    }
    if (ring->buffer_ring) {
        munmap(ring->buffer_ring, ring->mapped);
    }
}

int gyre__ring_open(struct gyre__ring *ring, const gyre_loop_options *options) {
    *ring = (struct gyre__ring){
        .enabled = options->embedded,
        .death_fd = -1,
        .buffer_count = options->receive_buffers,
        .buffer_size = options->receive_buffer_size,
    };
    int error = options->embedded ? create_embedded(&ring->io, options->ring_entries)
                                  : create(&ring->io, options->ring_entries, OWN_WAIT_FLAGS);
    if (error < 0) {
        return error;
    }
    error = open_death_fd(ring);
    if (error == 0) {
        error = open_buffers(ring);
    }
    if (error < 0) {
        io_uring_queue_exit(&ring->io);
        release_resources(ring);
    }
    return error;
}

static void enable(struct gyre__ring *ring) {
    if (!ring->enabled) {
        ring->enabled = true;
        /* liburing 2.3 declares io_uring_enable_rings but does not export it. */
        ring->failure =
            io_uring_register((unsigned)ring->io.ring_fd, IORING_REGISTER_ENABLE_RINGS, NULL, 0);
    }
}

static bool is_fatal(int result) {
    return result < 0 && result != -EINTR && result != -EAGAIN && result != -EBUSY &&
           result != -ETIME;
}

void gyre__ring_submit(struct gyre__ring *ring) {
    enable(ring);
    for (int attempt = 0; ring->failure == 0 && io_uring_sq_ready(&ring->io) > 0; attempt++) {
        int result = io_uring_submit(&ring->io);
        if (is_fatal(result) || (result < 0 && attempt >= SUBMIT_ATTEMPTS)) {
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

static int enter(struct io_uring *io, gyre_ns timeout) {
    if (timeout == 0) {
        return io_uring_submit_and_get_events(io);
    }
    if (timeout == GYRE_NEVER) {
        return io_uring_submit_and_wait(io, 1);
    }
    struct __kernel_timespec limit = {timeout / GYRE_SEC(1), timeout % GYRE_SEC(1)};
    struct io_uring_cqe *first;
    return io_uring_submit_and_wait_timeout(io, &first, 1, &limit, NULL);
}

int gyre__ring_wait(struct gyre__ring *ring, gyre_ns timeout) {
    enable(ring);
    /* Only here, so that one pool bounds what can arrive between two waits. */
    io_uring_buf_ring_advance(ring->buffer_ring, ring->recycled);
    ring->recycled = 0;
    if (ring->failure == 0) {
        int result = enter(&ring->io, timeout);
        ring->failure = is_fatal(result) ? result : 0;
    }
    return ring->failure;
}

bool gyre__ring_has_completions(const struct gyre__ring *ring) {
    return io_uring_cq_ready(&ring->io) > 0 ||
           IO_URING_READ_ONCE(*ring->io.sq.kflags) & (IORING_SQ_TASKRUN | IORING_SQ_CQ_OVERFLOW);
}

const void *gyre__ring_bytes(const struct gyre__ring *ring, const struct io_uring_cqe *cqe) {
    return cqe->flags & IORING_CQE_F_BUFFER ? buffer_at(ring, cqe->flags >> IORING_CQE_BUFFER_SHIFT)
                                            : NULL;
}

void gyre__ring_done(struct gyre__ring *ring, const struct io_uring_cqe *cqe) {
    if (cqe->flags & IORING_CQE_F_BUFFER) {
        recycle(ring, cqe->flags >> IORING_CQE_BUFFER_SHIFT);
    }
    if (!(cqe->flags & IORING_CQE_F_MORE)) {
        ring->in_flight--;
    }
    io_uring_cq_advance(&ring->io, 1);
}

static size_t reap(struct gyre__ring *ring, gyre__ring_leftover_fn *leftover, void *context) {
    size_t count = 0;
    unsigned head;
    struct io_uring_cqe *cqe;
    io_uring_for_each_cqe(&ring->io, head, cqe) {
        leftover(context, cqe);
        gyre__ring_done(ring, cqe);
        count++;
    }
    return count;
}

/* Fails at once, leaving requests in flight, on a thread that does not own the ring. */
static void cancel_everything(struct gyre__ring *ring, gyre__ring_leftover_fn *leftover,
                              void *context) {
    struct io_uring_sqe *sqe = gyre__ring_next_request(ring);
    io_uring_prep_cancel64(sqe, 0, IORING_ASYNC_CANCEL_ANY);
    io_uring_sqe_set_data64(sqe, 0);
    gyre__ring_submit(ring);
    do {
        if (ring->failure == 0) {
            (void)enter(&ring->io, GYRE_MS(TEARDOWN_LIMIT_MS));
        }
    } while (reap(ring, leftover, context) > 0 && ring->in_flight > 0);
}

void gyre__ring_close(struct gyre__ring *ring, gyre__ring_leftover_fn *leftover, void *context) {
    if (ring->enabled) {
        cancel_everything(ring, leftover, context);
    }
    /* Either this succeeds, or the ring is another thread's and receives only when that thread
     * waits on it, which it never will again. Both ways the buffers are ours. */
    (void)io_uring_unregister_buf_ring(&ring->io, GYRE__RING_BUFFER_GROUP);
    io_uring_queue_exit(&ring->io);
    if (ring->enabled && ring->in_flight > 0) {
        struct pollfd death = {.fd = ring->death_fd};
        while (poll(&death, 1, TEARDOWN_LIMIT_MS) < 0 && errno == EINTR) {
        }
    }
    release_resources(ring);
}
