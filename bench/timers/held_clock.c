#include "timers/held_clock.h"

#include <dlfcn.h>
#include <sys/time.h>
#include <time.h>

static struct timespec held = {.tv_sec = 1000};

void held_clock_advance(int64_t ns) {
    int64_t sum = held.tv_nsec + ns;
    held.tv_sec += (time_t)(sum / NS_PER_SEC);
    held.tv_nsec = (long)(sum % NS_PER_SEC);
}

/* These take the place of libc's functions. */
int held_gettimeofday(struct timeval *time, void *zone) __asm__("gettimeofday");
int held_clock_gettime(clockid_t clock, struct timespec *time) __asm__("clock_gettime");

int held_clock_gettime(clockid_t clock, struct timespec *time) {
    static int (*real)(clockid_t, struct timespec *);
    if (!real) {
        *(void **)&real = dlsym(RTLD_NEXT, "clock_gettime");
    }
    int result = real(clock, time);
    if (clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_COARSE || clock == CLOCK_REALTIME) {
        *time = held;
    }
    return result;
}

/* libev tells the time by the wall clock, and would take the difference for a step. */
int held_gettimeofday(struct timeval *time, void *zone) {
    (void)zone;
    struct timespec now;
    int result = held_clock_gettime(CLOCK_REALTIME, &now);
    *time = (struct timeval){.tv_sec = now.tv_sec, .tv_usec = now.tv_nsec / 1000};
    return result;
}
