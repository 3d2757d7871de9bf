#include "stream/file_system.h"
#include "faults/wrap.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <unistd.h>

struct file_system disk;

void wait_at_gate(void *gate) {
    while (sem_wait(gate) < 0) {
    }
}

WRAP_LARGE_FILE(int, fcntl, int fd, int command, ...) {
    va_list rest;
    va_start(rest, command);
    long argument = va_arg(rest, long);
    va_end(rest);
    if (command == F_GET_SEALS && disk.cannot_say) {
        errno = EINVAL;
        return -1;
    }
    disk.duplicates += command == F_DUPFD_CLOEXEC;
    return REAL(fcntl)(fd, command, argument);
}

WRAP_LARGE_FILE(ssize_t, pread, int fd, void *to, size_t len, off_t offset) {
    sem_t *gates = atomic_exchange(&disk.slow_read, NULL);
    if (gates) {
        sem_post(&gates[0]);
        wait_at_gate(&gates[1]);
    }
    ssize_t got = REAL(pread)(fd, to, len, offset);
    disk.bytes_read += got > 0 ? (size_t)got : 0;
    return got;
}

WRAP_LARGE_FILE(ssize_t, sendfile, int to, int from, off_t *offset, size_t len) {
    if (disk.refuses_sendfile) {
        errno = EINVAL;
        return -1;
    }
    return REAL(sendfile)(to, from, offset, len);
}
