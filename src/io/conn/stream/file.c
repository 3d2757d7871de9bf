/* One rule keeps the loop from waiting for a disk: it takes only the bytes that the kernel gives
 * without waiting, or that a job has just read. So a file system that cannot promise not to wait,
 * such as overlayfs or NFS, has each byte read once by a job. */
#include "io/conn/stream/file.h"
#include "base/lesser.h"
#include "io/conn/policy/progress.h"
#include "io/conn/state/ending.h"

#include <gyre/job.h>

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef RWF_NOWAIT
#define RWF_NOWAIT 8
#endif

enum {
    READ_SIZE = 64 * 1024,
    STRIDE = 256 * 1024,
    FETCH_SIZE = 2 * 1024 * 1024,
};

/* ---- On the loop ---- */

static void mark_ready(struct gyre__piece *file, uint64_t len) {
    file->ready = gyre__lesser(len, FETCH_SIZE) & GYRE__MOST_READY;
}

/* Returns 0 for any kind of failure. A real error comes again when the bytes have been fetched. */
static size_t read_at_once(struct gyre__piece *file, void *to, size_t len, uint64_t offset) {
    /* The kernel takes the offset in two halves. Not every libc has a wrapper. */
    long got = syscall(SYS_preadv2, file->fd, &(struct iovec){to, len}, 1L, (unsigned long)offset,
                       (unsigned long)(offset >> 32), (long)RWF_NOWAIT);
    /* tmpfs refuses the flag, but has no disk to wait for. Only files in memory have seals. */
    if (got < 0 && errno == EOPNOTSUPP && fcntl(file->fd, F_GET_SEALS) >= 0) {
        mark_ready(file, file->end - file->start);
    }
    return got > 0 ? (size_t)got : 0;
}

ssize_t gyre__file_read(struct gyre__piece *file, void *to, size_t len) {
    size_t taken = file->ready == 0 ? read_at_once(file, to, len, file->start) : 0;
    if (file->ready == 0) {
        return taken > 0 ? (ssize_t)taken : -EINPROGRESS;
    }
    ssize_t got = pread(file->fd, to, (size_t)gyre__lesser(len, file->ready), (off_t)file->start);
    if (got < 0) {
        return -errno;
    }
    return got > 0 ? got : -ENODATA;
}

/* sendfile cannot be told not to wait, so a byte of each stride stands for the rest. The kernel
 * reads ahead and evicts in long runs, and closer samples would add a twentieth to the cost. */
bool gyre__file_is_ready(struct gyre__piece *file, size_t len) {
    char byte;
    for (size_t at = 0; file->ready == 0; at += STRIDE) {
        if (read_at_once(file, &byte, 1, file->start + gyre__lesser(at, len - 1)) == 0) {
            break;
        }
        if (at >= len - 1) {
            mark_ready(file, len);
        }
    }
    return file->ready > 0;
}

ssize_t gyre__file_send(gyre_conn *conn, struct gyre__piece *file, size_t len) {
    ssize_t sent = gyre__conn_transport(conn)->send_file(conn->handle.fd, file->fd, file->start,
                                                         (size_t)gyre__lesser(len, file->ready));
    file->refuses_sendfile = sent == -EINVAL || sent == -ENOSYS || sent == -EOPNOTSUPP;
    return file->refuses_sendfile ? -EINTR : sent;
}

/* ---- In a job ---- */

/* The connection may end and hand the file back at any time, so the job reads a duplicate. It makes
 * that only when it starts, or a crowd that waits for the disk would use up the descriptors. */
struct gyre__fetch {
    gyre_conn *conn;
    uint64_t job;
    int lent_fd;
    uint64_t start, end;
    pthread_mutex_t lock; /* orders giving up and duplicating */
    atomic_bool is_given_up;
};

/* Any error will come again when the loop takes the bytes. */
static void read_and_forget(void *data) {
    struct gyre__fetch *fetch = data;
    pthread_mutex_lock(&fetch->lock);
    int fd = fetch->is_given_up ? -1 : fcntl(fetch->lent_fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    pthread_mutex_unlock(&fetch->lock);
    if (fd < 0) {
        return;
    }
    char bytes[READ_SIZE];
    ssize_t got = 1;
    for (uint64_t at = fetch->start; at < fetch->end && got > 0 && !fetch->is_given_up;
         at += (uint64_t)got) {
        got = pread(fd, bytes, (size_t)gyre__lesser(fetch->end - at, sizeof bytes), (off_t)at);
    }
    close(fd);
}

static void detach(gyre_conn *conn) {
    GYRE__MOVE(conn, sender, GYRE__SENDER_FREE);
    conn->parts->fetch = NULL;
    gyre__conn_trim_parts(conn);
}

static void destroy(struct gyre__fetch *fetch) {
    pthread_mutex_destroy(&fetch->lock);
    free(fetch);
}

static void fetched(gyre_loop *loop, void *data, int error) {
    (void)loop;
    struct gyre__fetch *fetch = data;
    if (!fetch->is_given_up) {
        gyre_conn *conn = fetch->conn;
        detach(conn);
        if (error == 0) {
            mark_ready(gyre__piece_unspent(conn->queue->first), fetch->end - fetch->start);
        }
        gyre__progress_fetched(conn);
        gyre__conn_unsettle(conn);
    }
    destroy(fetch);
}

static bool start_fetch(gyre_conn *conn, const struct gyre__piece *file) {
    struct gyre__fetch *fetch = gyre__conn_parts(conn) ? malloc(sizeof *fetch) : NULL;
    if (!fetch) {
        return false;
    }
    *fetch = (struct gyre__fetch){
        .conn = conn,
        .lent_fd = file->fd,
        .start = file->start,
        .end = gyre__lesser(file->end, file->start + FETCH_SIZE),
    };
    pthread_mutex_init(&fetch->lock, NULL);
    if (gyre_job_start(&fetch->job, gyre__conn_loop(conn), read_and_forget, fetched, fetch) < 0) {
        destroy(fetch);
        return false;
    }
    conn->parts->fetch = fetch;
    return true;
}

void gyre__conn_file_failed(gyre_conn *conn, int error) {
    struct gyre__piece *file = gyre__piece_unspent(conn->queue->first);
    if (error != -EINPROGRESS) {
        gyre__conn_end(conn, GYRE__END_ERROR, error);
    } else if (gyre__conn_has_ended(conn) && !gyre__conn_is_on_disk(conn)) {
        GYRE__MOVE(conn, sender, GYRE__SENDER_FETCHING); /* for good: it waits for nothing */
    } else if (!gyre__conn_has_ended(conn) && start_fetch(conn, file)) {
        GYRE__MOVE(conn, sender, GYRE__SENDER_FETCHING);
        if (gyre__conn_transport(conn)->push) { /* a header should not wait for the disk */
            gyre__conn_transport(conn)->push(conn->handle.fd);
        }
    } else {
        mark_ready(file, file->end - file->start); /* better a stall than a lost reply */
        gyre__conn_unsettle(conn);
    }
}

void gyre__conn_stop_fetching(gyre_conn *conn) {
    struct gyre__fetch *fetch = GYRE__PART(conn, fetch);
    if (fetch) {
        pthread_mutex_lock(&fetch->lock);
        fetch->is_given_up = true;
        pthread_mutex_unlock(&fetch->lock);
        /* A job that has started ends with the read that it is in. */
        (void)gyre_job_cancel(gyre__conn_loop(conn), fetch->job);
        (void)gyre_job_set_background(gyre__conn_loop(conn), fetch->job, true);
        detach(conn);
    }
}
