#include "loop/fork_guard.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

int gyre__fork_guard_open(struct gyre__fork_guard *guard) {
    void *shared = mmap(NULL, sizeof *guard->holder, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    *guard = (struct gyre__fork_guard){getpid(), shared == MAP_FAILED ? NULL : shared};
    return guard->holder ? 0 : -ENOMEM;
}

void gyre__fork_guard_close(struct gyre__fork_guard *guard) {
    if (guard->holder) {
        munmap((void *)guard->holder, sizeof *guard->holder);
    }
}

bool gyre__fork_guard_take(struct gyre__fork_guard *guard) {
    pid_t holder = 0;
    pid_t self = getpid();
    return atomic_compare_exchange_strong(guard->holder, &holder, self) || holder == self;
}

bool gyre__fork_guard_is_held_elsewhere(const struct gyre__fork_guard *guard) {
    pid_t holder = guard->holder ? *guard->holder : 0;
    return holder != 0 && holder != getpid();
}

bool gyre__fork_guard_was_inherited(const struct gyre__fork_guard *guard) {
    return guard->maker != getpid();
}
