#include "client.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/time.h>

int client_connect(const gyre_address *address) {
    int fd = socket(address->storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    require(fd >= 0);
    require_ok(connect(fd, (const struct sockaddr *)&address->storage, address->length));
    struct timeval patience = {.tv_sec = 30};
    require_ok(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience));
    return fd;
}

void client_send(int fd, const char *text) {
    assert_int_equal(send(fd, text, strlen(text), MSG_NOSIGNAL), strlen(text));
}

void client_expect(int fd, const char *text) {
    char received[64] = "";
    ssize_t result;
    do { /* an empty text expects EOF */
        result = recv(fd, received, *text ? strlen(text) : 1, MSG_WAITALL);
    } while (result < 0 && errno == EINTR);
    assert_int_equal(result, strlen(text));
    assert_string_equal(received, text);
}

bool is_readable(int fd) {
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) > 0;
}

size_t echo(gyre_conn *conn, const void *bytes, size_t len) {
    if (gyre_conn_write(conn, bytes, len) < 0) {
        gyre_conn_abort(conn);
    }
    return len;
}
