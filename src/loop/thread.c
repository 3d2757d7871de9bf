#include "loop/thread.h"

#include <signal.h>
#include <sys/prctl.h>

enum {
    STACK_SIZE = 8 * 1024 * 1024 /* what glibc usually gives; musl gives 128 KiB */
};

/* A fault that is blocked kills the process without running its handler, and a profiler's tick
 * that is blocked is charged to some other thread. */
static const int left_alone[] = {SIGABRT, SIGBUS,  SIGFPE,  SIGILL,   SIGSEGV,
                                 SIGSYS,  SIGTRAP, SIGPROF, SIGVTALRM};

static void block_asynchronous_signals(sigset_t *previous) {
    sigset_t set;
    sigfillset(&set);
    for (size_t i = 0; i < sizeof left_alone / sizeof *left_alone; i++) {
        sigdelset(&set, left_alone[i]);
    }
    pthread_sigmask(SIG_BLOCK, &set, previous);
}

/* A larger default, as from `ulimit -s`, was asked for by someone, and stays. */
static int ensure_stack_size(pthread_attr_t *attributes) {
    size_t size = 0;
    pthread_attr_getstacksize(attributes, &size);
    return size < STACK_SIZE ? pthread_attr_setstacksize(attributes, STACK_SIZE) : 0;
}

void gyre__thread_set_name(const char *name) {
    (void)prctl(PR_SET_NAME, name);
}

int gyre__thread_start(pthread_t *out, void *(*run)(void *), void *argument) {
    pthread_attr_t attributes;
    int error = pthread_attr_init(&attributes);
    if (error != 0) {
        return -error;
    }
    error = ensure_stack_size(&attributes);
    if (error == 0) {
        sigset_t previous;
        block_asynchronous_signals(&previous);
        error = pthread_create(out, &attributes, run, argument);
        pthread_sigmask(SIG_SETMASK, &previous, NULL);
    }
    pthread_attr_destroy(&attributes);
    return -error;
}
