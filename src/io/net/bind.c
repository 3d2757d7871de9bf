#include "io/net/bind.h"
#include "base/invalid.h"
#include "io/net/address.h"
#include "io/net/base_dir.h"
#include "io/net/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PERMISSIONS = S_IRWXU | S_IRWXG | S_IRWXO,
    PORT_PICKS = 32, /* tries to find one that is free on every address */
};

static int try_bind(int fd, const gyre_address *address) {
    return bind(fd, gyre__sockaddr(address), address->length) < 0 ? -errno : 0;
}

/* ---- Socket files ---- */

static bool find_socket_file(struct stat *out, int base_dir, const gyre_address *address) {
    const char *path = gyre__address_path(address);
    return path && fstatat(base_dir, path, out, AT_SYMLINK_NOFOLLOW) == 0 && S_ISSOCK(out->st_mode);
}

/* Takes over `base_dir`. */
static void own_file(struct gyre__binding *binding, int base_dir) {
    struct stat file;
    binding->owns_file = find_socket_file(&file, base_dir, &binding->address);
    if (binding->owns_file) {
        binding->base_dir = base_dir;
        binding->device = file.st_dev;
        binding->inode = file.st_ino;
    } else {
        gyre__base_dir_close(base_dir);
    }
}

static bool find_own_file(struct stat *out, const struct gyre__binding *binding) {
    return binding->owns_file && find_socket_file(out, binding->base_dir, &binding->address) &&
           out->st_dev == binding->device && out->st_ino == binding->inode;
}

void gyre__binding_inherit_file(struct gyre__binding *binding) {
    const char *path = gyre__address_path(&binding->address);
    if (!binding->owns_file && path && path[0] == '/') {
        own_file(binding, AT_FDCWD);
    }
}

void gyre__binding_disown_file(struct gyre__binding *binding) {
    if (binding->owns_file) {
        gyre__base_dir_close(binding->base_dir);
        binding->owns_file = false;
    }
}

void gyre__binding_remove_file(struct gyre__binding *binding) {
    struct stat file;
    if (find_own_file(&file, binding)) {
        (void)unlinkat(binding->base_dir, gyre__address_path(&binding->address), 0);
    }
    gyre__binding_disown_file(binding);
}

/* A datagram probe is refused only where no socket is bound. A live stream socket answers
 * EPROTOTYPE, and its owner sees no connection. Returns 0, or why the path cannot be had. */
static int check_unbound(int base_dir, const gyre_address *address) {
    int probe = gyre__socket_open(AF_UNIX, SOCK_DGRAM);
    if (probe < 0) {
        return probe;
    }
    bool refused = gyre__base_dir_connect(base_dir, probe, address) == -ECONNREFUSED;
    close(probe);
    return refused ? 0 : -EADDRINUSE;
}

static int remove_stale_file(const gyre_address *address) {
    struct stat file;
    int error =
        find_socket_file(&file, AT_FDCWD, address) ? check_unbound(AT_FDCWD, address) : -EADDRINUSE;
    return error == 0 && unlink(gyre__address_path(address)) < 0 ? -EADDRINUSE : error;
}

void gyre__binding_remove_stale_file(struct gyre__binding *binding) {
    if (binding->owns_file && check_unbound(binding->base_dir, &binding->address) == 0) {
        gyre__binding_remove_file(binding);
    }
    gyre__binding_disown_file(binding);
}

/* Gives back what the umask took. Without /proc, libc cannot promise to follow no link. */
static int widen_mode(const struct gyre__binding *binding, mode_t mode) {
    const char *path = gyre__address_path(&binding->address);
    struct stat file;
    if (!find_own_file(&file, binding)) {
        return -ENOENT;
    }
    if ((file.st_mode & PERMISSIONS) == mode ||
        fchmodat(binding->base_dir, path, mode, AT_SYMLINK_NOFOLLOW) == 0) {
        return 0;
    }
    if (errno != EOPNOTSUPP) {
        return -errno;
    }
    if (!find_own_file(&file, binding)) {
        return -ENOENT;
    }
    return fchmodat(binding->base_dir, path, mode, 0) < 0 ? -errno : 0;
}

/* ---- One address ---- */

static int bind_unix(int fd, struct gyre__binding *binding, mode_t mode) {
    const gyre_address *address = &binding->address;
    if (mode != 0 && fchmod(fd, mode) < 0) { /* bind gives the file this mode, less the umask */
        return -errno;
    }
    int base_dir;
    int error = gyre__base_dir_open(&base_dir, address);
    if (error == 0) {
        error = try_bind(fd, address);
    }
    if (error == -EADDRINUSE && (error = remove_stale_file(address)) == 0) {
        error = try_bind(fd, address);
    }
    if (error < 0) {
        gyre__base_dir_close(base_dir);
        return error;
    }
    own_file(binding, base_dir);
    return mode != 0 ? widen_mode(binding, mode) : 0;
}

static int bind_ip(int fd, const gyre_address *address, struct gyre__bind_options options,
                   bool dual_stack) {
    int error = gyre__socket_set(fd, SOL_SOCKET, SO_REUSEADDR,
                                 options.type == SOCK_STREAM || options.reuse_address);
    if (error == 0 && options.reuse_port) {
        error = gyre__socket_set(fd, SOL_SOCKET, SO_REUSEPORT, 1);
    }
    if (error == 0 && gyre__address_family(address) == AF_INET6) {
        error = gyre__socket_set(fd, IPPROTO_IPV6, IPV6_V6ONLY, !dual_stack);
    }
    return error < 0 ? error : try_bind(fd, address);
}

static int bind_address(struct gyre__binding *out, const gyre_address *address,
                        struct gyre__bind_options options, bool dual_stack) {
    int family = gyre__address_family(address);
    int fd = gyre__socket_open(family, options.type);
    if (fd < 0) {
        return fd;
    }
    *out = (struct gyre__binding){.address = *address};
    int error = family == AF_UNIX ? bind_unix(fd, out, options.mode)
                                  : bind_ip(fd, address, options, dual_stack);
    if (error == 0) {
        error = gyre__socket_local_address(&out->address, fd);
    }
    if (error < 0) {
        gyre__binding_remove_file(out);
        close(fd);
        return error;
    }
    return fd;
}

static int bind_every_interface(struct gyre__binding *out, uint16_t port,
                                struct gyre__bind_options options) {
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    gyre_address address = gyre__address_from(&v6, sizeof v6);
    int result = bind_address(out, &address, options, true);
    if (result != -EAFNOSUPPORT) {
        return result;
    }
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
    address = gyre__address_from(&v4, sizeof v4);
    return bind_address(out, &address, options, false);
}

/* ---- Names ---- */

/* Only then is an address passed over. Going on after EADDRINUSE would start a second server beside
 * the first. */
static bool host_lacks_address(int result) {
    return result == -EAFNOSUPPORT || result == -EADDRNOTAVAIL;
}

static int bind_first(struct gyre__binding *out, const struct gyre__endpoint *endpoint,
                      struct gyre__bind_options options) {
    struct addrinfo *found;
    int result = gyre__endpoint_look_up(&found, endpoint, options.type);
    if (result < 0) {
        return result;
    }
    result = -EADDRNOTAVAIL;
    for (const struct addrinfo *each = found; each && host_lacks_address(result);
         each = each->ai_next) {
        gyre_address address = gyre__address_from(each->ai_addr, each->ai_addrlen);
        result = bind_address(out, &address, options, false);
    }
    freeaddrinfo(found);
    return result;
}

/* A hosts file often lists an address twice. */
static bool is_repeat(const struct addrinfo *found, const struct addrinfo *entry) {
    while (found->ai_addrlen != entry->ai_addrlen ||
           memcmp(found->ai_addr, entry->ai_addr, entry->ai_addrlen) != 0) {
        found = found->ai_next;
    }
    return found != entry;
}

/* Returns how many sockets it has bound. */
static int bind_each(struct gyre__bound_socket *sockets, const struct addrinfo *found,
                     struct gyre__bind_options options) {
    int count = 0;
    int result = -EADDRNOTAVAIL;
    for (const struct addrinfo *each = found; each; each = each->ai_next) {
        if (is_repeat(found, each)) {
            continue;
        }
        gyre_address address = gyre__address_from(each->ai_addr, each->ai_addrlen);
        if (count > 0) {
            gyre__address_set_port(&address,
                                   (uint16_t)gyre_address_port(&sockets->binding.address));
        }
        result = bind_address(&sockets[count].binding, &address, options, false);
        if (result >= 0) {
            sockets[count++].fd = result;
        } else if (!host_lacks_address(result)) {
            while (count > 0) {
                close(sockets[--count].fd);
            }
            break;
        }
    }
    return count > 0 ? count : result;
}

static int bind_whole_name(struct gyre__bound_socket **out, const struct gyre__endpoint *endpoint,
                           struct gyre__bind_options options) {
    struct addrinfo *found;
    int result = gyre__endpoint_look_up(&found, endpoint, options.type);
    if (result < 0) {
        return result;
    }
    *out = calloc(gyre__count_addresses(found), sizeof **out);
    result = *out ? -EADDRINUSE : -ENOMEM;
    for (int tries = endpoint->port == 0 ? PORT_PICKS : 1; tries > 0 && result == -EADDRINUSE;
         tries--) {
        result = bind_each(*out, found, options);
    }
    freeaddrinfo(found);
    return result;
}

/* ---- Text ---- */

static int parse(struct gyre__endpoint *out, const char *text, struct gyre__bind_options options) {
    int error = gyre__endpoint_parse(out, text);
    if (error < 0) {
        return error;
    }
    if (gyre__address_family(&out->address) == AF_UNIX &&
        (options.reuse_port || options.reuse_address)) {
        return gyre__invalid("reuse_port and reuse_address do not apply to a Unix address");
    }
    mode_t allowed = gyre__address_path(&out->address) ? PERMISSIONS : 0;
    return options.mode & ~allowed
               ? gyre__invalid("mode applies only to a Unix path, and must be at most 0777")
               : 0;
}

static int bind_endpoint(struct gyre__binding *out, const struct gyre__endpoint *endpoint,
                         struct gyre__bind_options options) {
    switch (endpoint->kind) {
    case GYRE__ENDPOINT_NAME:
        return bind_first(out, endpoint, options);
    case GYRE__ENDPOINT_EVERY_INTERFACE:
        return bind_every_interface(out, endpoint->port, options);
    default:
        return bind_address(out, &endpoint->address, options, false);
    }
}

int gyre__bind(struct gyre__binding *out, const char *address, struct gyre__bind_options options) {
    struct gyre__endpoint endpoint;
    int error = parse(&endpoint, address, options);
    return error < 0 ? error : bind_endpoint(out, &endpoint, options);
}

static int bind_as_list(struct gyre__bound_socket **out, const struct gyre__endpoint *endpoint,
                        struct gyre__bind_options options) {
    struct gyre__bound_socket *only = *out = malloc(sizeof *only);
    if (!only) {
        return -ENOMEM;
    }
    only->fd = bind_endpoint(&only->binding, endpoint, options);
    return only->fd < 0 ? only->fd : 1;
}

int gyre__bind_all(struct gyre__bound_socket **out, const char *address,
                   struct gyre__bind_options options) {
    struct gyre__endpoint endpoint;
    int result = parse(&endpoint, address, options);
    if (result < 0) {
        return result;
    }
    struct gyre__bound_socket *sockets = NULL;
    result = endpoint.kind == GYRE__ENDPOINT_NAME ? bind_whole_name(&sockets, &endpoint, options)
                                                  : bind_as_list(&sockets, &endpoint, options);
    if (result < 0) {
        free(sockets);
    } else {
        *out = sockets;
    }
    return result;
}
