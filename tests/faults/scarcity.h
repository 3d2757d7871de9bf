/* Makes chosen requests for memory, descriptors or threads fail. The linker sends the library's
 * calls through here; see meson.build. */
#ifndef TESTS_FAULTS_SCARCITY_H
#define TESTS_FAULTS_SCARCITY_H

#include <stdbool.h>
#include <stddef.h>

enum resource {
    MEMORY,
    KERNEL_OBJECTS, /* descriptors, threads, and registrations with epoll or a ring */
};

/* Request number `nth`, counting from 1, fails; with `lasting`, so do all later ones. */
void scarcity_begin(enum resource resource, size_t nth, bool lasting);

/* Returns whether any request failed. */
bool scarcity_end(void);

/* Blocks allocated and not yet freed. */
size_t live_allocations(void);

#endif
