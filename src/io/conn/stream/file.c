/* Keeps the loop from waiting for a disk. sendfile would, so first the page cache is asked, and
 * what it lacks is read by a job. */
#include "io/conn/stream/file.h"
#include "base/lesser.h"
#include "io/conn/policy/progress.h"

#include <gyre/job.h>

#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Linux 6.5, and newer than some headers. */
#ifndef SYS_cachestat
#define SYS_cachestat 451
#endif
#ifndef RWF_NOWAIT
#define RWF_NOWAIT 8
#endif

enum {
    PROBE_SPACING = 64 * 1024,
    MIB = 1024 * 1024,
    FETCH_MIB = 4,
};

/* ---- Asking the page cache ---- */

/* 0, -EAGAIN if the byte is not there yet, or -EOPNOTSUPP on a file system that cannot say. */
static int probe(int fd, uint64_t offset) {
    char byte;
    /* The kernel takes the offset in two halves. Not every libc has a wrapper. */
    long result = syscall(SYS_preadv2, fd, &(struct iovec){&byte, 1}, 1L, (unsigned long)offset,
                          (unsigned long)(offset >> 32), (long)RWF_NOWAIT);
    return result < 0 ? -errno : 0;
}

/* Answers as `probe` does, for a range. */
static int look_up(int fd, uint64_t offset, size_t len) {
    uint64_t last = offset + len - 1;
    uint64_t range[2] = {offset, len};
    uint64_t counts[5];
    if (syscall(SYS_cachestat, fd, range, counts, 0L) == 0) {
        uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
        /* Pages that are still being read count too, and the last is the likeliest to be. */
        bool is_there = counts[0] > last / page - offset / page && probe(fd, last) != -EAGAIN;
        return is_there ? 0 : -EAGAIN;
    }
    /* The kernel counts only for those who may write the file, so others take samples. */
    int answer = probe(fd, last);
    for (uint64_t at = offset; at < last && answer == 0; at += PROBE_SPACING) {
        answer = probe(fd, at);
    }
    return answer;
}

/* ---- Fetching ---- */

struct fetch {
    const struct gyre__handle_type *conn_type;
    uint64_t conn_id;
    int fd; /* a duplicate, since the connection may end and hand the file back meanwhile */
    uint64_t start, end;
};

/* Any error will come again when the bytes are sent. */
static void read_and_forget(void *data) {
    const struct fetch *fetch = data;
    char bytes[PROBE_SPACING];
    ssize_t got = 1;
    for (uint64_t at = fetch->start; at < fetch->end && got > 0; at += (uint64_t)got) {
        got = pread(fetch->fd, bytes, sizeof bytes, (off_t)at);
    }
}

static void destroy(struct fetch *fetch) {
    if (fetch->fd >= 0) {
        close(fetch->fd);
    }
    free(fetch);
}

static uint64_t fetch_end_in_mib(const struct gyre__piece *file) {
    return file->start / MIB + FETCH_MIB;
}

static void fetched(gyre_loop *loop, void *data, int error) {
    (void)error;
    const struct fetch *fetch = data;
    struct gyre__handle *handle = gyre__handle_find(loop, fetch->conn_type, fetch->conn_id);
    gyre_conn *conn = handle ? gyre__conn_of(handle) : NULL;
    destroy(data);
    if (conn && !gyre__conn_has_ended(conn)) {
        GYRE__MOVE(conn, sender, GYRE__SENDER_FREE);
        struct gyre__piece *file = gyre__piece_unspent(conn->queue->first);
        file->fetched_mib = (uint32_t)fetch_end_in_mib(file);
        conn->fetched = true;
        gyre__progress_fetched(conn);
        gyre__conn_unsettle(conn);
    }
}

static bool start_fetch(gyre_conn *conn, const struct gyre__piece *file) {
    struct fetch *fetch = malloc(sizeof *fetch);
    if (!fetch) {
        return false;
    }
    *fetch = (struct fetch){
        .conn_type = conn->handle.type,
        .conn_id = conn->handle.id,
        .fd = fcntl(file->fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1),
        .start = file->start,
        .end = gyre__lesser(file->end, fetch_end_in_mib(file) * MIB),
    };
    if (fetch->fd < 0 ||
        gyre_job_start(NULL, gyre__conn_loop(conn), read_and_forget, fetched, fetch) < 0) {
        destroy(fetch);
        return false;
    }
    GYRE__MOVE(conn, sender, GYRE__SENDER_FETCHING);
    if (gyre__conn_transport(conn)->push) {
        gyre__conn_transport(conn)->push(
            conn->handle.fd); /* a header should not wait for the disk */
    }
    return true;
}

bool gyre__conn_file_is_at_hand(gyre_conn *conn, const struct gyre__piece *file, size_t len) {
    /* Just after a fetch the send goes ahead whatever the answer, and finds any error. */
    int answer = conn->fetched ? 0 : look_up(file->fd, file->start, len);
    conn->fetched = false;
    bool was_fetched = file->start + len <= (uint64_t)file->fetched_mib * MIB;
    if (answer == 0 || (answer != -EAGAIN && was_fetched)) {
        return true;
    }
    if (gyre__conn_has_ended(conn)) {
        GYRE__MOVE(conn, sender, GYRE__SENDER_FETCHING); /* for good: it waits for nothing */
        return false;
    }
    return !start_fetch(conn, file); /* better a stall than a lost reply */
}
