#include "net/fixture.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    PATIENCE_MS = 30 * 1000
};

struct record *record_of(gyre_conn *conn) {
    return gyre_conn_context(conn);
}

static void record_open(gyre_conn *conn) {
    record_of(conn)->opens++;
    record_of(conn)->latest = conn;
}

static size_t record_data(gyre_conn *conn, const void *bytes, size_t len) {
    struct record *record = record_of(conn);
    size_t used = strlen(record->input);
    require(used + len < sizeof record->input);
    memcpy(record->input + used, bytes, len);
    return len;
}

static void record_close(gyre_conn *conn, gyre_close_reason reason, int error) {
    struct record *record = record_of(conn);
    record->closes++;
    record->reason = reason;
    record->error = error;
}

gyre_conn_options recording(struct record *record) {
    return (gyre_conn_options){.on_open = record_open,
                               .on_data = record_data,
                               .on_close = record_close,
                               .context = record};
}

gyre_listener *listen_on(gyre_loop *loop, const char *address, struct record *record,
                         gyre_listen_options options) {
    gyre_conn_options conn = recording(record);
    gyre_listener *listener;
    require_ok(gyre_listen(&listener, loop, address, &conn, &options));
    return listener;
}

void serve(gyre_loop *loop) {
    require_ok(gyre_loop_advance(loop, 0));
}

gyre_stats stats_of(const gyre_loop *loop) {
    gyre_stats stats;
    gyre_loop_stats(&stats, loop);
    return stats;
}

/* ---- Addresses ---- */

gyre_address parsed(const char *text) {
    gyre_address address;
    require_ok(gyre_address_parse(&address, text));
    return address;
}

struct text text_of(const gyre_address *address) {
    struct text result;
    gyre_address_format(result.text, address);
    return result;
}

struct text with_port(const char *host, const gyre_address *address) {
    struct text result;
    (void)snprintf(result.text, sizeof result.text, "%s:%d", host, gyre_address_port(address));
    return result;
}

gyre_address address_of(int fd) {
    gyre_address address = {.length = sizeof address.storage};
    require_ok(getsockname(fd, (struct sockaddr *)&address.storage, &address.length));
    return address;
}

static struct text fresh_unix(const char *prefix) {
    struct text result;
    (void)snprintf(result.text, sizeof result.text, "unix:%sgyre-test-%d-%lld", prefix, getpid(),
                   (long long)real_now());
    return result;
}

struct text fresh_path(void) {
    return fresh_unix(P_tmpdir "/");
}

struct text fresh_abstract_name(void) {
    return fresh_unix("@");
}

const char *path_in(const struct text *address) {
    return address->text + strlen("unix:");
}

bool file_exists(const struct text *address) {
    return access(path_in(address), F_OK) == 0;
}

void need_ipv6(void) {
    gyre_address address = parsed("[::1]:0");
    int fd = socket(AF_INET6, SOCK_DGRAM, 0);
    bool works = fd >= 0 && bind(fd, (struct sockaddr *)&address.storage, address.length) == 0;
    if (fd >= 0) {
        close(fd);
    }
    if (!works) {
        skip();
    }
}

/* ---- Plain sockets ---- */

static int socket_for(const gyre_address *address, int type) {
    int fd = socket(address->storage.ss_family, type, 0);
    require(fd >= 0);
    return fd;
}

int bound_socket(const char *address, int type) {
    gyre_address local = parsed(address);
    int fd = socket_for(&local, type);
    require_ok(bind(fd, (struct sockaddr *)&local.storage, local.length));
    return fd;
}

int listening_socket(const char *address, int backlog) {
    int fd = bound_socket(address, SOCK_STREAM);
    require_ok(listen(fd, backlog));
    return fd;
}

int client_of(const gyre_address *address) {
    int fd = socket_for(address, SOCK_STREAM);
    require_ok(connect(fd, (const struct sockaddr *)&address->storage, address->length));
    return fd;
}

int try_connect(const gyre_address *address) {
    int fd = socket_for(address, SOCK_STREAM);
    int result = connect(fd, (const struct sockaddr *)&address->storage, address->length);
    result = result < 0 ? -errno : 0;
    close(fd);
    return result;
}

bool is_readable(int fd) {
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) == 1;
}

static void await_readable(gyre_loop *loop, int fd) {
    if (loop) {
        STEP_UNTIL(loop, is_readable(fd));
    }
    while (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, PATIENCE_MS) < 0) {
        require(errno == EINTR);
    }
    require(is_readable(fd));
}

struct port refusing_port(const char *address) {
    int fd = bound_socket(address, SOCK_STREAM);
    return (struct port){fd, address_of(fd)};
}

struct port listening_port(const char *address) {
    int fd = listening_socket(address, SOMAXCONN);
    return (struct port){fd, address_of(fd)};
}

struct port silent_port(const char *address) {
    int fd = listening_socket(address, 0);
    struct port port = {fd, address_of(fd)};
    require_ok(try_connect(&port.address));
    await_readable(NULL, fd);
    return port;
}

void send_text(int fd, const char *text) {
    assert_int_equal(send(fd, text, strlen(text), MSG_NOSIGNAL), strlen(text));
}

int accept_from(gyre_loop *loop, int listening_fd) {
    await_readable(loop, listening_fd);
    int fd = accept(listening_fd, NULL, NULL);
    require(fd >= 0);
    return fd;
}

void expect_text(gyre_loop *loop, int fd, const char *text) {
    char received[64] = "";
    require(strlen(text) < sizeof received);
    for (size_t have = 0; have < strlen(text);) {
        await_readable(loop, fd);
        ssize_t len = recv(fd, received + have, strlen(text) - have, 0);
        require(len > 0);
        have += (size_t)len;
    }
    assert_string_equal(received, text);
}

int await_end(gyre_loop *loop, int fd) {
    await_readable(loop, fd);
    char byte;
    ssize_t len = recv(fd, &byte, 1, 0);
    require(len <= 0);
    return len < 0 ? -errno : 0;
}

int socket_option(int fd, int level, int option) {
    int value = 0;
    socklen_t length = sizeof value;
    require_ok(getsockopt(fd, level, option, &value, &length));
    return value;
}

bool is_taken_over(int fd) {
    return fcntl(fd, F_GETFL) & O_NONBLOCK && fcntl(fd, F_GETFD) & FD_CLOEXEC;
}
