#include "scarcity.h"
#include "wrap.h"

#include <errno.h>
#include <fcntl.h>
#include <liburing.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/mman.h>

static struct {
    enum resource resource;
    size_t nth; /* 0 while nothing is scarce */
    bool lasting;
    atomic_size_t requests;
} plan;

static atomic_size_t live;

void scarcity_begin(enum resource resource, size_t nth, bool lasting) {
    plan.resource = resource;
    plan.nth = nth;
    plan.lasting = lasting;
    plan.requests = 0;
}

bool scarcity_end(void) {
    bool struck = plan.requests >= plan.nth;
    plan.nth = 0;
    return struck;
}

size_t live_allocations(void) {
    return live;
}

static bool refused(enum resource resource, int error) {
    if (plan.nth == 0 || plan.resource != resource) {
        return false;
    }
    size_t number = ++plan.requests;
    if (number == plan.nth || (plan.lasting && number > plan.nth)) {
        errno = error;
        return true;
    }
    return false;
}

/* ---- Memory ---- */

static void *counted(void *block, const void *replaced) {
    live += block && !replaced;
    return block;
}

WRAP(void *, malloc, size_t size) {
    return refused(MEMORY, ENOMEM) ? NULL : counted(REAL(malloc)(size), NULL);
}

WRAP(void *, calloc, size_t count, size_t size) {
    return refused(MEMORY, ENOMEM) ? NULL : counted(REAL(calloc)(count, size), NULL);
}

WRAP(void *, realloc, void *old, size_t size) {
    return refused(MEMORY, ENOMEM) ? NULL : counted(REAL(realloc)(old, size), old);
}

WRAP(void *, reallocarray, void *old, size_t count, size_t size) {
    return refused(MEMORY, ENOMEM) ? NULL : counted(REAL(reallocarray)(old, count, size), old);
}

WRAP(void, free, void *block) {
    live -= block != NULL;
    REAL(free)(block);
}

WRAP_LARGE_FILE(void *, mmap, void *at, size_t size, int access, int flags, int fd, off_t offset) {
    return refused(MEMORY, ENOMEM) ? MAP_FAILED : REAL(mmap)(at, size, access, flags, fd, offset);
}

/* ---- Kernel objects ---- */

static bool no_descriptor(void) {
    return refused(KERNEL_OBJECTS, EMFILE);
}

WRAP(int, socket, int family, int type, int protocol) {
    return no_descriptor() ? -1 : REAL(socket)(family, type, protocol);
}

WRAP(int, accept4, int fd, struct sockaddr *peer, socklen_t *length, int flags) {
    return no_descriptor() ? -1 : REAL(accept4)(fd, peer, length, flags);
}

WRAP(int, eventfd, unsigned count, int flags) {
    return no_descriptor() ? -1 : REAL(eventfd)(count, flags);
}

WRAP(int, timerfd_create, clockid_t clock, int flags) {
    return no_descriptor() ? -1 : REAL(timerfd_create)(clock, flags);
}

WRAP(int, signalfd, int fd, const sigset_t *set, int flags) {
    return no_descriptor() ? -1 : REAL(signalfd)(fd, set, flags);
}

WRAP(int, pipe2, int *ends, int flags) {
    return no_descriptor() ? -1 : REAL(pipe2)(ends, flags);
}

/* The library's commands all take an int, or ignore it. */
WRAP_LARGE_FILE(int, fcntl, int fd, int command, int argument) {
    if (command == F_GET_SEALS) { /* so that a file in memory passes for one on a disk */
        errno = EINVAL;
        return -1;
    }
    return command == F_DUPFD_CLOEXEC && no_descriptor() ? -1 : REAL(fcntl)(fd, command, argument);
}

WRAP_LARGE_FILE(int, open, const char *path, int flags, mode_t mode) {
    return no_descriptor() ? -1 : REAL(open)(path, flags, mode);
}

WRAP_LARGE_FILE(int, openat, int directory, const char *path, int flags, mode_t mode) {
    return no_descriptor() ? -1 : REAL(openat)(directory, path, flags, mode);
}

WRAP(int, epoll_create1, int flags) {
    return no_descriptor() ? -1 : REAL(epoll_create1)(flags);
}

WRAP(int, epoll_ctl, int epoll, int operation, int fd, struct epoll_event *event) {
    return operation == EPOLL_CTL_ADD && refused(KERNEL_OBJECTS, ENOMEM)
               ? -1
               : REAL(epoll_ctl)(epoll, operation, fd, event);
}

WRAP(int, io_uring_queue_init_params, unsigned entries, struct io_uring *ring,
     struct io_uring_params *params) {
    return no_descriptor() ? -EMFILE : REAL(io_uring_queue_init_params)(entries, ring, params);
}

WRAP(int, io_uring_register_files, struct io_uring *ring, const int *files, unsigned count) {
    return no_descriptor() ? -EMFILE : REAL(io_uring_register_files)(ring, files, count);
}

WRAP(int, io_uring_register_buf_ring, struct io_uring *ring, struct io_uring_buf_reg *buffers,
     unsigned flags) {
    return refused(KERNEL_OBJECTS, ENOMEM) ? -ENOMEM
                                           : REAL(io_uring_register_buf_ring)(ring, buffers, flags);
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
     void *argument) {
    return refused(KERNEL_OBJECTS, EAGAIN)
               ? EAGAIN
               : REAL(pthread_create)(thread, attributes, run, argument);
}
