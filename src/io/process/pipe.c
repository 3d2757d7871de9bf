/* Adopting a pipe, or whatever else stands in for one as standard input or output. */
#include "base/fd.h"
#include "io/conn/driver/adopt.h"
#include "io/net/socket.h"

#include <gyre/process.h>

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* Opened anew, a named pipe would miss a writer that has left already, and the master side of a
 * terminal would be that of another. */
static bool can_be_reopened(int fd, bool is_pipe) {
    struct statfs system;
    return is_pipe ? fstatfs(fd, &system) == 0 && system.f_type == PIPEFS_MAGIC
                   : ioctl(fd, TIOCGPTN, &(unsigned){0}) < 0;
}

static int duplicate(int fd) {
    return gyre__fd_made(fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
}

/* Duplicates share their flags, and a shell does not expect its terminal back non-blocking. */
static int open_non_blocking(int fd, const struct stat *status) {
    int flags = fcntl(fd, F_GETFL);
    if (!S_ISSOCK(status->st_mode) && can_be_reopened(fd, S_ISFIFO(status->st_mode))) {
        char path[sizeof "/proc/self/fd/2147483647"];
        (void)snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
        int own =
            gyre__fd_made(open(path, (flags & O_ACCMODE) | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0));
        if (own >= 0 || own == -EMFILE) {
            return own;
        }
    }
    int own = duplicate(fd);
    if (own >= 0) {
        (void)fcntl(own, F_SETFL, flags | O_NONBLOCK);
    }
    return own;
}

/* As under inetd, systemd and Node.js. */
static bool is_standard_socket(int fd) {
    gyre_address local;
    return fd <= STDERR_FILENO && gyre__socket_inspect_stream(&local, fd) == 0;
}

/* One terminal or socket often serves as both. Standard output would then take the input away from
 * standard input, and drop it. */
static int mode_of(int fd, const struct stat *status, bool has_on_data) {
    if ((fd == STDOUT_FILENO || fd == STDERR_FILENO) && !has_on_data) {
        return (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY ? O_RDONLY : O_WRONLY;
    }
    return S_ISSOCK(status->st_mode) ? O_RDONLY : fcntl(fd, F_GETFL) & O_ACCMODE;
}

static int open_pipe(gyre_conn *conn, int fd, const struct stat *status, bool has_on_data) {
    int own = open_non_blocking(fd, status);
    if (own < 0) {
        return own;
    }
    gyre__conn_open_pipe(conn, own, mode_of(fd, status, has_on_data));
    return 0;
}

/* A duplicate shares the position, as `>file 2>&1` needs. */
static int open_file(gyre_conn *conn, int fd, bool has_on_data) {
    int own = duplicate(fd);
    if (own < 0) {
        return own;
    }
    int error = gyre__conn_open_file(conn, own, has_on_data || fd == STDIN_FILENO);
    if (error != 0) {
        close(own);
    }
    return error;
}

int gyre_conn_adopt_pipe(gyre_conn **out, gyre_loop *loop, int fd, const gyre_conn_options *conn) {
    struct stat status;
    if (fstat(fd, &status) < 0) {
        return -errno;
    }
    bool is_file = gyre__is_file(&status);
    if (!is_file && !S_ISFIFO(status.st_mode) && !isatty(fd) && !is_standard_socket(fd)) {
        return -ENOTTY;
    }
    gyre_conn *made;
    int error = gyre__conn_prepare(&made, loop, conn);
    if (error != 0) {
        return error;
    }
    bool has_on_data = conn && conn->on_data;
    error = is_file ? open_file(made, fd, has_on_data) : open_pipe(made, fd, &status, has_on_data);
    if (error != 0) {
        gyre__conn_unprepare(made);
    } else if (out) {
        *out = made;
    }
    return error;
}
