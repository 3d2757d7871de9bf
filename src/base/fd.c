#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

int gyre__fd_made(int result) {
    if (result > STDERR_FILENO) {
        return result;
    }
    if (result < 0) {
        return -errno;
    }
    int moved = fcntl(result, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (moved < 0) {
        moved = -errno;
    }
    close(result);
    return moved;
}
