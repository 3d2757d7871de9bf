/* A kernel that does everything it is allowed to, as often as not: short sends, one-byte receives,
 * interruptions, an empty buffer pool, multishot requests that end early, and completions in any
 * order. It also fails the test if memory is released while a request could still touch it.
 *
 * The linker puts it between the library and the system; see meson.build. */
#ifndef TESTS_FAULTS_MISCHIEF_H
#define TESTS_FAULTS_MISCHIEF_H

#include <stdint.h>

enum trick {
    SHORT_SEND,
    INTERRUPTED_SEND,
    ONE_BYTE_RECEIVE,
    INTERRUPTED_REQUEST,
    INTERRUPTED_WAIT,
    /* io_uring only: */
    EMPTY_POOL,
    EARLY_END,
    CANCEL_OVERTAKEN,
    TRICK_COUNT,
};

void mischief_seed(uint64_t seed);

/* How often each trick has been played. */
extern uint64_t tricks_played[TRICK_COUNT];

#endif
