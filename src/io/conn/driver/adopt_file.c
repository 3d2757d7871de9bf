/* Which descriptors are files, and which way a file goes. */
#include "base/invalid.h"
#include "io/conn/driver/adopt.h"
#include "io/conn/driver/driver.h"
#include "io/conn/stream/disk.h"

#include <gyre/file.h>

#include <fcntl.h>
#include <linux/major.h>
#include <sys/sysmacros.h>

/* Any other character device may keep a worker waiting for ever, and gyre_loop_free with it. */
bool gyre__is_file(const struct stat *status) {
    enum {
        DEV_NULL = 3,
        DEV_ZERO = 5,
        DEV_FULL = 7,
        DEV_URANDOM = 9
    };
    if (!S_ISCHR(status->st_mode)) {
        return S_ISREG(status->st_mode) || S_ISBLK(status->st_mode);
    }
    unsigned device = minor(status->st_rdev);
    return major(status->st_rdev) == MEM_MAJOR && (device == DEV_NULL || device == DEV_ZERO ||
                                                   device == DEV_FULL || device == DEV_URANDOM);
}

int gyre__conn_open_file(gyre_conn *conn, int fd, bool prefers_reading) {
    int flags = fcntl(fd, F_GETFL);
    if (flags & O_PATH) {
        return -EBADF;
    }
    if (flags & O_DIRECT) {
        return gyre__invalid("a file must be opened without O_DIRECT");
    }
    if ((flags & O_ACCMODE) == O_RDONLY || ((flags & O_ACCMODE) == O_RDWR && prefers_reading)) {
        GYRE__MOVE(conn, output, GYRE__OUTPUT_ABSENT);
    } else {
        GYRE__MOVE(conn, input, GYRE__INPUT_ABSENT);
    }
    int error = gyre__disk_provide(conn);
    if (error == 0) {
        (void)fcntl(fd, F_SETFD, FD_CLOEXEC);
        gyre__conn_attach(conn, fd, GYRE__FILE);
    }
    return error;
}

int gyre_conn_adopt_file(gyre_conn **out, gyre_loop *loop, int fd, const gyre_conn_options *conn) {
    struct stat status;
    if (fstat(fd, &status) < 0) {
        return -errno;
    }
    if (!gyre__is_file(&status)) {
        return gyre__invalid("fd must be a file; a pipe or terminal is for gyre_conn_adopt_pipe");
    }
    gyre_conn *made;
    int error = gyre__conn_prepare(&made, loop, conn);
    if (error != 0) {
        return error;
    }
    error = gyre__conn_open_file(made, fd, conn && conn->on_data);
    if (error != 0) {
        gyre__conn_unprepare(made);
    } else if (out) {
        *out = made;
    }
    return error;
}
