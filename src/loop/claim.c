#include "loop/claim.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

int gyre__claim_open(struct gyre__claim *claim) {
    void *shared = mmap(NULL, sizeof *claim->holder, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    *claim = (struct gyre__claim){getpid(), shared == MAP_FAILED ? NULL : shared};
    return claim->holder ? 0 : -ENOMEM;
}

void gyre__claim_close(struct gyre__claim *claim) {
    if (claim->holder) {
        munmap((void *)claim->holder, sizeof *claim->holder);
    }
}

bool gyre__claim_take(struct gyre__claim *claim) {
    pid_t holder = 0;
    pid_t self = getpid();
    return atomic_compare_exchange_strong(claim->holder, &holder, self) || holder == self;
}

bool gyre__claim_is_held_elsewhere(const struct gyre__claim *claim) {
    pid_t holder = claim->holder ? *claim->holder : 0;
    return holder != 0 && holder != getpid();
}

bool gyre__claim_was_inherited(const struct gyre__claim *claim) {
    return claim->maker != getpid();
}
