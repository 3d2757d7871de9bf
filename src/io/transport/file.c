/* Files, and the devices that behave like them. */
#include "base/lesser.h"
#include "io/transport/transport.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#ifndef RWF_NOWAIT
#define RWF_NOWAIT 8
#endif

enum {
    COPY_SIZE = 64 * 1024,
    /* The kernel clears as many new pages as a call brings, and only so many stay in the CPU's
     * cache until they are filled. */
    SPLICE_SIZE = 256 * 1024,
};

/* ---- On the loop's thread ---- */

/* Every answer but bytes is left to a worker. Some file systems refuse RWF_NOWAIT, and with it
 * Linux 5.9 and 5.10 can report an EOF too early. */
static ssize_t read_cached(int fd, void *to, size_t len) {
    /* An offset of -1, in two halves, is the descriptor's position. Not every libc has a wrapper.
     */
    long got = syscall(SYS_preadv2, fd, &(struct iovec){to, len}, 1L, -1L, -1L, (long)RWF_NOWAIT);
    return got > 0 ? got : -EAGAIN;
}

/* Until a read has found the end, a file counts as having more. */
static bool has_input(int fd) {
    (void)fd;
    return true;
}

static uint32_t unread(int fd) {
    (void)fd;
    return COPY_SIZE;
}

static int no_address(gyre_address *out, int fd) {
    (void)out;
    (void)fd;
    return -ENOTSOCK;
}

/* ---- On a worker ---- */

/* Counts what a call has moved. One that moves nothing gives `if_none`, since it never would. */
static size_t count(struct gyre__disk_request *request, ssize_t result, int if_none) {
    if (result > 0) {
        request->moved += (size_t)result;
        return (size_t)result;
    }
    request->error = result == 0 ? if_none : errno == EINTR ? 0 : -errno;
    return 0;
}

/* A short write is taken up again, which either finishes it or gives the reason. */
static void write_all(int fd, struct gyre__disk_request *request, struct iovec *piece,
                      const struct iovec *end) {
    while (piece < end && request->error == 0) {
        size_t len = count(request, writev(fd, piece, (int)(end - piece)), -EIO);
        for (; piece < end && len >= piece->iov_len; piece++) {
            len -= piece->iov_len;
        }
        if (piece < end) {
            *piece = (struct iovec){(char *)piece->iov_base + len, piece->iov_len - len};
        }
    }
}

/* Returns how much is left. splice refuses a file with O_APPEND, and some file systems. */
static size_t splice_all(int fd, struct gyre__disk_request *request,
                         const struct gyre__extent *from) {
    size_t left = from->len;
    while (left > 0 && request->error == 0) {
        ssize_t result =
            splice(from->fd, NULL, fd, NULL, (size_t)gyre__lesser(left, SPLICE_SIZE), 0);
        if (result < 0 && errno == EINVAL) {
            break;
        }
        left -= count(request, result, -EIO);
    }
    return left;
}

static void copy_all(int fd, struct gyre__disk_request *request, const struct gyre__extent *from) {
    char bytes[COPY_SIZE];
    size_t left = from->is_pipe ? splice_all(fd, request, from) : from->len;
    while (left > 0 && request->error == 0) {
        size_t len = (size_t)gyre__lesser(left, sizeof bytes);
        ssize_t got = from->is_pipe
                          ? read(from->fd, bytes, len)
                          : pread(from->fd, bytes, len, (off_t)(from->offset + from->len - left));
        if (got > 0) {
            struct iovec piece = {bytes, (size_t)got};
            write_all(fd, request, &piece, &piece + 1);
            left -= (size_t)got;
        } else {
            (void)count(request, got, -ENODATA);
        }
    }
}

static void write_extents(int fd, struct gyre__disk_request *request) {
    struct iovec pieces[GYRE__MOST_EXTENTS];
    struct iovec *end = pieces;
    for (size_t i = 0; i < request->extent_count; i++) {
        const struct gyre__extent *extent = &request->extents[i];
        if (extent->bytes) {
            *end++ = (struct iovec){(void *)extent->bytes, extent->len};
        } else {
            write_all(fd, request, pieces, end);
            end = pieces;
            copy_all(fd, request, extent);
        }
    }
    write_all(fd, request, pieces, end);
}

/* Past the size limit the kernel raises SIGXFSZ in the writing thread. A worker blocks it anyway,
 * but the loop's thread writes too when the loop is freed. */
static void write_quietly(int fd, struct gyre__disk_request *request) {
    sigset_t sigxfsz;
    sigset_t before;
    sigemptyset(&sigxfsz);
    sigaddset(&sigxfsz, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &sigxfsz, &before);
    write_extents(fd, request);
    if (request->error == -EFBIG) {
        (void)sigtimedwait(&sigxfsz, NULL, &(struct timespec){0});
    }
    if (!sigismember(&before, SIGXFSZ)) {
        pthread_sigmask(SIG_UNBLOCK, &sigxfsz, NULL);
    }
}

static void perform(int fd, struct gyre__disk_request *request) {
    if (request->buffer) {
        ssize_t result;
        do {
            result = read(fd, request->buffer, request->buffer_size);
        } while (result < 0 && errno == EINTR);
        (void)count(request, result, 0);
    }
    if (request->extent_count > 0) {
        write_quietly(fd, request);
    }
    /* A failed sync may have dropped the dirty pages, and a second one would then succeed. */
    if (request->syncs && request->error == 0) {
        request->has_synced = fdatasync(fd) == 0;
        request->error = request->has_synced ? 0 : -errno;
    }
    if (request->closes && close(fd) < 0 && request->error == 0) {
        request->error = -errno;
    }
}

const struct gyre__transport gyre__file_transport = {
    .read = read_cached,
    .has_input = has_input,
    .unread = unread,
    .local_address = no_address,
    .peer_address = no_address,
    .perform = perform,
};
