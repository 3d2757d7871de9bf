#include "io/transport/transport.h"
#include "io/net/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/sendfile.h>
#include <time.h>
#include <unistd.h>

/* Only a socket's own calls take MSG_NOSIGNAL. Around the others SIGPIPE is blocked, and one that
 * they raise is taken back. */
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

ssize_t gyre__transport_send(int fd, enum gyre__transport transport, const struct iovec *pieces,
                             size_t count, bool more) {
    if (transport == GYRE__PIPE) {
        struct muffle state;
        muffle(&state);
        return unmuffle(&state, writev(fd, pieces, (int)count), SIZE_MAX);
    }
    struct msghdr message = {.msg_iov = (struct iovec *)pieces};
    message.msg_iovlen = (__typeof__(message.msg_iovlen))count; /* an int on musl */
    ssize_t sent = sendmsg(fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL | (more ? MSG_MORE : 0));
    return sent < 0 ? -errno : sent;
}

ssize_t gyre__transport_send_file(int fd, int file, uint64_t offset, size_t len) {
    struct muffle state;
    off_t position = (off_t)offset;
    muffle(&state);
    ssize_t sent = unmuffle(&state, sendfile(fd, file, &position, len), len);
    return sent == 0 ? -ENODATA : sent;
}

ssize_t gyre__transport_splice(int to, int from, size_t len) {
    struct muffle state;
    muffle(&state);
    return unmuffle(&state, splice(from, NULL, to, NULL, len, SPLICE_F_NONBLOCK), len);
}

int gyre__transport_error(int fd, enum gyre__transport transport) {
    return transport == GYRE__PIPE ? -EPIPE : gyre__socket_error(fd);
}

void gyre__transport_close(int fd, enum gyre__transport transport, bool resets) {
    if (transport == GYRE__PIPE) {
        close(fd);
    } else if (resets) {
        gyre__socket_close_with_reset(fd, transport == GYRE__TCP);
    } else {
        gyre__socket_close_with_fin(fd, transport == GYRE__TCP);
    }
}
