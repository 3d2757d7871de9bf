#include "loop/clock_bound.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* The kernel keeps time by the counter only if it runs at a constant rate, also while a core is
 * idle, and agrees between cores. `name` ends in a newline. */
__attribute__((unused)) static bool is_clocksource(const char *name) {
    int fd = open("/sys/devices/system/clocksource/clocksource0/current_clocksource",
                  O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return false;
    }
    char current[32] = "";
    ssize_t len = read(fd, current, sizeof current - 1);
    close(fd);
    return len > 0 && strcmp(current, name) == 0;
}

/* The window leaves part of the margin over, as the processor may read the counter a little ahead
 * of the instructions before it. */
uint64_t gyre__counter_window(void) {
#if defined(__x86_64__) || defined(__i386__)
    /* The rate is not to be had, but this takes 33 us even at 500 MHz. */
    return is_clocksource("tsc\n") ? 16384 : 0;
#elif defined(__aarch64__)
    if (!is_clocksource("arch_sys_counter\n")) {
        return 0;
    }
    uint64_t per_second;
    __asm__ volatile("mrs %0, cntfrq_el0" : "=r"(per_second));
    return per_second / (uint64_t)(GYRE_SEC(1) / (GYRE__BOUND_MARGIN / 4));
#else
    return 0;
#endif
}
