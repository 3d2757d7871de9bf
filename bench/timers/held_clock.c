#include "timers/held_clock.h"

#include <dlfcn.h>
#include <time.h>

static struct timespec held = {.tv_sec = 1000};

void held_clock_advance(int seconds) {
    held.tv_sec += seconds;
}

/* Takes the place of libc's function. */
int held_clock_gettime(clockid_t clock, struct timespec *time) __asm__("clock_gettime");

int held_clock_gettime(clockid_t clock, struct timespec *time) {
    static int (*real)(clockid_t, struct timespec *);
    if (!real) {
        *(void **)&real = dlsym(RTLD_NEXT, "clock_gettime");
    }
    int result = real(clock, time);
    if (clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_COARSE) {
        *time = held;
    }
    return result;
}
