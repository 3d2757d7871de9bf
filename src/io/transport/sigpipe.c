#include "io/transport/sigpipe.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/sendfile.h>
#include <time.h>
#include <unistd.h>

/* SIGPIPE is blocked around each call, and one that the call raises is taken back. */
struct muffle {
    sigset_t sigpipe;
    bool was_blocked;
    bool was_pending; /* then it is somebody else's, and ours merges with it */
};

static void muffle(struct muffle *state) {
    sigset_t signals;
    sigemptyset(&state->sigpipe);
    sigaddset(&state->sigpipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &state->sigpipe, &signals);
    state->was_blocked = sigismember(&signals, SIGPIPE) == 1;
    state->was_pending =
        state->was_blocked && sigpending(&signals) == 0 && sigismember(&signals, SIGPIPE) == 1;
}

/* A call that sent only a part of `len` may have raised it too. */
static ssize_t unmuffle(const struct muffle *state, ssize_t result, size_t len) {
    result = result < 0 ? -errno : result;
    bool may_have_raised = result == -EPIPE || (result >= 0 && (size_t)result < len);
    if (may_have_raised && !state->was_pending) {
        (void)sigtimedwait(&state->sigpipe, NULL, &(struct timespec){0});
    }
    if (!state->was_blocked) {
        pthread_sigmask(SIG_UNBLOCK, &state->sigpipe, NULL);
    }
    return result;
}

ssize_t gyre__quiet_writev(int fd, const struct iovec *pieces, size_t count, bool more) {
    (void)more;
    struct muffle state;
    muffle(&state);
    return unmuffle(&state, writev(fd, pieces, (int)count), SIZE_MAX);
}

ssize_t gyre__quiet_sendfile(int fd, int file, uint64_t offset, size_t len) {
    struct muffle state;
    off_t position = (off_t)offset;
    muffle(&state);
    ssize_t sent = unmuffle(&state, sendfile(fd, file, &position, len), len);
    return sent == 0 ? -ENODATA : sent;
}

ssize_t gyre__quiet_splice(int fd, int pipe, size_t len) {
    struct muffle state;
    muffle(&state);
    return unmuffle(&state, splice(pipe, NULL, fd, NULL, len, SPLICE_F_NONBLOCK), len);
}
