/* Makes files in memory behave like those of other file systems, by wrapping libc's calls. */
#ifndef TESTS_STREAM_FILE_SYSTEM_H
#define TESTS_STREAM_FILE_SYSTEM_H

#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>

extern struct file_system {
    bool cannot_say; /* what is cached, like overlayfs */
    bool refuses_sendfile;
    sem_t *_Atomic slow_read; /* the next read posts the first of two, and waits for the second */
    atomic_size_t bytes_read;
    atomic_int duplicates;
} disk;

void wait_at_gate(void *gate);

#endif
