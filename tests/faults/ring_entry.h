/* The one call by which the library enters a ring, for a test that links with
 * --wrap=io_uring_enter2. The type of `argument` depends on liburing's version, so WRAP won't do.
 */
#ifndef TESTS_FAULTS_RING_ENTRY_H
#define TESTS_FAULTS_RING_ENTRY_H

#include <stddef.h>

typedef int ring_entry_fn(unsigned fd, unsigned count, unsigned awaited, unsigned flags,
                          void *argument, size_t size);
ring_entry_fn real_enter __asm__("__real_io_uring_enter2");
ring_entry_fn wrapped_enter __asm__("__wrap_io_uring_enter2");

#endif
