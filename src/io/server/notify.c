#include "io/server/notify.h"
#include "base/fd.h"
#include "base/invalid.h"
#include "io/net/address.h"
#include "io/net/socket.h"
#include "io/server/passed.h"

#include <gyre/restart.h>

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

/* ---- The supervisor ---- */

static int send_datagram(const gyre_address *to, const char *text) {
    int fd = gyre__fd_made(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    if (fd < 0) {
        return fd;
    }
    /* A busy supervisor's queue may be full for a moment. A stuck one must not stop the loop. */
    const struct timeval patience = {.tv_sec = 1};
    (void)setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    ssize_t sent;
    do {
        sent = sendto(fd, text, strlen(text), MSG_NOSIGNAL, gyre__sockaddr(to), to->length);
    } while (sent < 0 && errno == EINTR);
    int error = sent < 0 ? gyre__kernel_error() : 0;
    close(fd);
    return error;
}

static int notify(const char *message) {
    const char *name = secure_getenv("NOTIFY_SOCKET");
    if (!name || !*name) {
        return 0;
    }
    if (*name != '/' && *name != '@') {
        return gyre__invalid("NOTIFY_SOCKET must be an absolute path or an @name");
    }
    char text[GYRE_ADDRESS_TEXT_SIZE];
    gyre_address to;
    (void)snprintf(text, sizeof text, "unix:%s", name); /* what is cut off is too long anyway */
    int error = gyre_address_parse(&to, text);
    return error < 0 ? error : send_datagram(&to, message);
}

int gyre__notify_reloading(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    char message[64];
    (void)snprintf(message, sizeof message, "RELOADING=1\nMONOTONIC_USEC=%" PRId64,
                   (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000);
    return notify(message);
}

int gyre__notify_serving(pid_t server) {
    char message[32];
    (void)snprintf(message, sizeof message, "MAINPID=%d\nREADY=1", (int)server);
    return notify(message);
}

/* ---- The predecessor ---- */

/* The variable reaches this process's children too, but the descriptor does not. */
static int line_to_predecessor(void) {
    const char *text = secure_getenv(GYRE__READY_VARIABLE);
    long fd = text ? strtol(text, NULL, 10) : -1;
    gyre_address address;
    bool is_line = fd > STDERR_FILENO && fd <= INT_MAX && fcntl((int)fd, F_GETFD) == 0 &&
                   gyre__socket_inspect_stream(&address, (int)fd) == 0 &&
                   gyre__address_family(&address) == AF_UNIX && !gyre__socket_is_listening((int)fd);
    return is_line ? (int)fd : -1;
}

int gyre_notify_ready(void) {
    static atomic_flag has_looked = ATOMIC_FLAG_INIT;
    int line = atomic_flag_test_and_set(&has_looked) ? -1 : line_to_predecessor();
    gyre__passed_close_unclaimed();
    if (line < 0) {
        return notify("READY=1");
    }
    /* The supervisor hears first: a predecessor may exit without telling it of its successor. */
    int error = gyre__notify_serving(getpid());
    (void)send(line, "\n", 1, MSG_NOSIGNAL);
    close(line);
    return error;
}
