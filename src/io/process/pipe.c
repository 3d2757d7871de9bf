/* Adopting a pipe or terminal that the program already has. */
#include "base/fd.h"
#include "io/conn/driver/adopt.h"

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

/* Duplicates share their flags, and a shell does not expect its terminal back non-blocking. */
static int open_non_blocking(int fd, bool is_pipe) {
    int flags = fcntl(fd, F_GETFL);
    if (can_be_reopened(fd, is_pipe)) {
        char path[sizeof "/proc/self/fd/2147483647"];
        (void)snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
        int own =
            gyre__fd_made(open(path, (flags & O_ACCMODE) | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0));
        if (own >= 0 || own == -EMFILE) {
            return own;
        }
    }
    int duplicate = gyre__fd_made(fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
    if (duplicate >= 0) {
        (void)fcntl(duplicate, F_SETFL, flags | O_NONBLOCK);
    }
    return duplicate;
}

int gyre_conn_adopt_pipe(gyre_conn **out, gyre_loop *loop, int fd, const gyre_conn_options *conn) {
    struct stat file;
    if (fstat(fd, &file) < 0) {
        return -errno;
    }
    if (!S_ISFIFO(file.st_mode) && !isatty(fd)) {
        return -ENOTTY;
    }
    gyre_conn *made;
    int error = gyre__conn_prepare(&made, loop, conn);
    if (error != 0) {
        return error;
    }
    int own = open_non_blocking(fd, S_ISFIFO(file.st_mode));
    if (own < 0) {
        gyre__conn_unprepare(made);
        return own;
    }
    gyre__conn_open_pipe(made, own);
    if (out) {
        *out = made;
    }
    return 0;
}
