/* Every thread that gyre starts is started here. */
#ifndef GYRE_LOOP_THREAD_H
#define GYRE_LOOP_THREAD_H

#include <pthread.h>

/* pthread_create, but it returns a negative errno. The thread has a stack of at least 8 MiB and
 * blocks the asynchronous signals; for faults and profiling it inherits the caller's mask. */
int gyre__thread_start(pthread_t *out, void *(*run)(void *), void *argument);

/* Names the calling thread, for top, gdb and perf. The kernel keeps 15 bytes. */
void gyre__thread_set_name(const char *name);

#endif
