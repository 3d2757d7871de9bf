#include "file/disk.h"
#include "faults/wrap.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

struct disk disk = {.fd = -1};
static _Thread_local bool is_main_thread;

/* ---- The disk ---- */

static bool fails(enum disk_call call) {
    int number = ++disk.calls[call];
    disk.on_main_thread += is_main_thread;
    for (gyre_ns limit = real_now() + GYRE_SEC(60); disk.stalls[call] && real_now() < limit;) {
        real_sleep(GYRE_US(200));
    }
    errno = EIO;
    return number == disk.failing[call];
}

static size_t size_of(int fd) {
    struct stat status;
    return fstat(fd, &status) == 0 ? (size_t)status.st_size : 0;
}

WRAP(ssize_t, writev, int fd, const struct iovec *pieces, int count) {
    if (fd == disk.fd && fails(WRITE)) {
        return -1;
    }
    if (fd == disk.fd && disk.longest_write > 0) {
        return write(fd, pieces->iov_base, lesser(pieces->iov_len, disk.longest_write));
    }
    return REAL(writev)(fd, pieces, count);
}

/* No real sync is made, as no test cuts the power. */
WRAP(int, fdatasync, int fd) {
    if (fd != disk.fd) {
        return 0;
    }
    size_t size = size_of(fd);
    if (fails(SYNC)) {
        return -1;
    }
    disk.durable = size;
    return 0;
}

WRAP(int, close, int fd) {
    if (fd != disk.fd) {
        return REAL(close)(fd);
    }
    bool has_failed = fails(CLOSE);
    disk.fd = -1;
    int result = REAL(close)(fd);
    errno = EIO;
    return has_failed ? -1 : result;
}

WRAP(long, syscall, long number, long a, long b, long c, long d, long e, long f) {
    if (number == SYS_preadv2 && disk.has_no_cache) {
        errno = EOPNOTSUPP;
        return -1;
    }
    return REAL(syscall)(number, a, b, c, d, e, f);
}

/* ---- Files ---- */

int make_file(struct file *file, int flags, size_t len) {
    char path[] = "/tmp/gyre-file-XXXXXX";
    *file = (struct file){.witness = mkstemp(path)};
    int fd = open(path, flags);
    require(file->witness >= 0 && fd >= 0 && unlink(path) == 0);
    for (size_t at = 0; at < len; at += MIB) {
        size_t part = lesser(len - at, MIB);
        require(write(file->witness, stream_at(at), part) == (ssize_t)part);
    }
    return fd;
}

void open_file(struct file *file, gyre_loop *loop, int flags, size_t len,
               gyre_conn_options options) {
    int fd = make_file(file, flags, len);
    is_main_thread = true;
    for (int call = 0; call < DISK_CALLS; call++) {
        disk.calls[call] = disk.stalls[call] = disk.failing[call] = 0;
    }
    disk.on_main_thread = 0;
    disk.longest_write = disk.durable = 0;
    disk.has_no_cache = false;
    disk.fd = fd;

    gyre_conn_options chosen = recorded(&file->rig, options);
    chosen.filters[0] = options.filters[0]; /* not the codec's */
    chosen.on_data = flags == O_RDONLY ? chosen.on_data : options.on_data;
    file->rig.loop = loop ? loop : new_loop(GYRE_CLOCK_MONOTONIC);
    require_ok(gyre_conn_adopt_file(&file->rig.conn, file->rig.loop, fd, &chosen));
}

void close_file(struct file *file) {
    gyre_loop_free(file->rig.loop);
    assert_int_equal(file->rig.closes, 1);
    assert_int_equal(file->syncs_done + file->syncs_failed, file->syncs_asked);
    require_ok(close(file->witness));
}

static void note_sync(gyre_conn *conn, void *covered, int error) {
    struct file *file = (struct file *)rig_of(conn);
    require(covered == &file->covered[file->syncs_done + file->syncs_failed]);
    if (error == 0) {
        require(file->syncs_failed == 0);
        require(gyre_conn_fd(conn) != disk.fd || *(size_t *)covered <= disk.durable);
        file->syncs_done++;
    } else {
        file->syncs_failed++;
        file->sync_error = error;
    }
}

void ask_for_sync(struct file *file) {
    require((size_t)file->syncs_asked < COUNT_OF(file->covered));
    size_t *covered = &file->covered[file->syncs_asked++];
    *covered = file->rig.written;
    require_ok(gyre_conn_sync(file->rig.conn, note_sync, covered));
}

size_t file_size(const struct file *file) {
    return size_of(file->witness);
}

void expect_contents(const struct file *file, size_t len) {
    static char bytes[64 * KIB];
    assert_int_equal(file_size(file), len);
    for (size_t at = 0; at < len; at += sizeof bytes) {
        size_t part = lesser(len - at, sizeof bytes);
        require(pread(file->witness, bytes, part, (off_t)at) == (ssize_t)part);
        require(is_stream(bytes, part, at));
    }
}

void expect_end(struct file *file, gyre_close_reason reason, int error) {
    STEP_UNTIL(file->rig.loop, file->rig.closes > 0);
    assert_string_equal(gyre_close_reason_name(file->rig.reason), gyre_close_reason_name(reason));
    assert_int_equal(file->rig.error, error);
}
