#include "io/net/bind.h"
#include "io/net/address.h"
#include "io/net/socket.h"

#include <errno.h>
#include <netinet/in.h>
#include <sys/stat.h>
#include <unistd.h>

struct request {
    int type;
    bool reuse_port;
    bool dual_stack;
};

static int try_bind(int fd, const gyre_address *address) {
    return bind(fd, gyre__sockaddr(address), address->length) < 0 ? -errno : 0;
}

/* A datagram probe is refused only where no socket is bound. A live stream socket answers
 * EPROTOTYPE, and its owner sees no connection. */
static bool is_stale_socket_file(const gyre_address *address) {
    const char *path = gyre__address_path(address);
    struct stat file;
    if (!path || lstat(path, &file) < 0 || !S_ISSOCK(file.st_mode)) {
        return false;
    }
    int probe = gyre__socket_open(AF_UNIX, SOCK_DGRAM);
    if (probe < 0) {
        return false;
    }
    bool refused =
        connect(probe, gyre__sockaddr(address), address->length) < 0 && errno == ECONNREFUSED;
    close(probe);
    return refused;
}

static int bind_unix(int fd, struct gyre__binding *binding, const gyre_address *address) {
    const char *path = gyre__address_path(address);
    int error = try_bind(fd, address);
    if (error == -EADDRINUSE && is_stale_socket_file(address) && unlink(path) == 0) {
        error = try_bind(fd, address);
    }
    struct stat file;
    if (error == 0 && path && lstat(path, &file) == 0) {
        *binding =
            (struct gyre__binding){.owns_file = true, .device = file.st_dev, .inode = file.st_ino};
    }
    return error;
}

static int bind_ip(int fd, const gyre_address *address, struct request request) {
    /* For TCP this only overlooks TIME_WAIT; for UDP it would let anyone share the port. */
    int error = gyre__socket_set(fd, SOL_SOCKET, SO_REUSEADDR, request.type == SOCK_STREAM);
    if (error == 0 && request.reuse_port) {
        error = gyre__socket_set(fd, SOL_SOCKET, SO_REUSEPORT, 1);
    }
    if (error == 0 && gyre__address_family(address) == AF_INET6) {
        error = gyre__socket_set(fd, IPPROTO_IPV6, IPV6_V6ONLY, !request.dual_stack);
    }
    return error < 0 ? error : try_bind(fd, address);
}

static int bind_address(struct gyre__binding *out, const gyre_address *address,
                        struct request request) {
    int family = gyre__address_family(address);
    if (family == AF_UNIX && request.reuse_port) {
        return -EINVAL;
    }
    int fd = gyre__socket_open(family, request.type);
    if (fd < 0) {
        return fd;
    }
    *out = (struct gyre__binding){0};
    int error = family == AF_UNIX ? bind_unix(fd, out, address) : bind_ip(fd, address, request);
    if (error == 0) {
        error = gyre__socket_local_address(&out->address, fd);
    }
    if (error < 0) {
        close(fd);
        return error;
    }
    return fd;
}

static int bind_every_interface(struct gyre__binding *out, uint16_t port, struct request request) {
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    gyre_address address = gyre__address_from(&v6, sizeof v6);
    request.dual_stack = true;
    int result = bind_address(out, &address, request);
    if (result != -EAFNOSUPPORT) {
        return result;
    }
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
    address = gyre__address_from(&v4, sizeof v4);
    return bind_address(out, &address, request);
}

/* Goes on to the next address only if this host lacks the last one. Going on after EADDRINUSE
 * would start a second server beside the first. */
static int bind_name(struct gyre__binding *out, const struct gyre__endpoint *endpoint,
                     struct request request) {
    struct addrinfo *found;
    int result = gyre__endpoint_look_up(&found, endpoint, request.type);
    if (result < 0) {
        return result;
    }
    for (const struct addrinfo *each = found; each; each = each->ai_next) {
        gyre_address address = gyre__address_from(each->ai_addr, each->ai_addrlen);
        result = bind_address(out, &address, request);
        if (result != -EAFNOSUPPORT && result != -EADDRNOTAVAIL) {
            break;
        }
    }
    freeaddrinfo(found);
    return result;
}

int gyre__bind(struct gyre__binding *out, const char *address, int type, bool reuse_port) {
    struct gyre__endpoint endpoint;
    int error = gyre__endpoint_parse(&endpoint, address);
    if (error < 0) {
        return error;
    }
    struct request request = {.type = type, .reuse_port = reuse_port};
    switch (endpoint.kind) {
    case GYRE__ENDPOINT_NAME:
        return bind_name(out, &endpoint, request);
    case GYRE__ENDPOINT_EVERY_INTERFACE:
        return bind_every_interface(out, endpoint.port, request);
    default:
        return bind_address(out, &endpoint.address, request);
    }
}

void gyre__binding_remove_file(struct gyre__binding *binding) {
    const char *path = gyre__address_path(&binding->address);
    struct stat file;
    if (binding->owns_file && lstat(path, &file) == 0 && file.st_dev == binding->device &&
        file.st_ino == binding->inode) {
        (void)unlink(path);
    }
    binding->owns_file = false;
}
