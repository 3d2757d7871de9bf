#include "io/server/listen_socket.h"
#include "base/invalid.h"
#include "io/net/address.h"
#include "io/net/socket.h"

#include <errno.h>
#include <limits.h>
#include <linux/filter.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    TCP_FLAGS_OFFSET = 13,
    TCP_FLAG_SYN = 0x02,
};

bool gyre__listen_socket_is_tcp(const struct gyre__listen_socket *sock) {
    return gyre__address_family(&sock->binding.address) != AF_UNIX;
}

bool gyre__listen_socket_is_private(const struct gyre__listen_socket *sock) {
    return sock->origin == GYRE__SOCKET_BOUND && sock->offers == 0 && !sock->is_handed_over;
}

bool gyre__listen_socket_has_successor(const struct gyre__listen_socket *sock) {
    return sock->origin == GYRE__SOCKET_ADOPTED || sock->is_handed_over;
}

/* ---- Ending ---- */

/* TCP has no call for this. A client whose SYN is dropped tries again a second later, and is then
 * refused, or taken by another socket on the port. */
static void drop_new_handshakes(int fd) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_B | BPF_ABS, TCP_FLAGS_OFFSET),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, TCP_FLAG_SYN, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, 0),
        BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
    };
    const struct sock_fprog program = {.len = sizeof steps / sizeof *steps, .filter = steps};
    (void)setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program);
}

void gyre__listen_socket_refuse_newcomers(struct gyre__listen_socket *sock) {
    if (gyre__listen_socket_is_private(sock) && gyre__listen_socket_is_tcp(sock)) {
        drop_new_handshakes(sock->fd);
    } else {
        gyre__listen_socket_shut(sock); /* a Unix socket keeps its backlog until it is closed */
    }
}

void gyre__listen_socket_shut(struct gyre__listen_socket *sock) {
    if (gyre__listen_socket_is_private(sock)) {
        gyre__binding_remove_file(&sock->binding);
        /* Frees the port now, whoever else holds the socket: a ring, or a forked child. */
        (void)shutdown(sock->fd, SHUT_RDWR);
    }
}

struct gyre__listen_socket *gyre__listen_socket_retain(struct gyre__listen_socket *sock) {
    sock->references++;
    return sock;
}

void gyre__listen_socket_release(struct gyre__listen_socket *sock) {
    if (!sock || --sock->references > 0) {
        return;
    }
    if (sock->owns_fd) {
        gyre__listen_socket_shut(sock);
        close(sock->fd);
        gyre__binding_remove_stale_file(&sock->binding);
    }
    free(sock);
}

void gyre__listen_sockets_truncate(struct gyre__listen_sockets *sockets, size_t count) {
    while (sockets->count > count) {
        gyre__listen_socket_release(sockets->each[--sockets->count]);
    }
    if (count == 0) {
        free(sockets->each);
        *sockets = (struct gyre__listen_sockets){0};
    }
}

/* ---- Beginning ---- */

static _Atomic uint32_t
    ever_owned[(GYRE__MOST_PASSED + 3) / 32 + 1]; /* a bit for each descriptor */

static bool can_have_been_passed(int fd) {
    return (size_t)fd / 32 < sizeof ever_owned / sizeof *ever_owned;
}

bool gyre__listen_sockets_have_owned(int fd) {
    return can_have_been_passed(fd) && ever_owned[fd / 32] >> fd % 32 & 1;
}

static void own_fd(struct gyre__listen_socket *sock) {
    sock->owns_fd = true;
    if (can_have_been_passed(sock->fd)) {
        ever_owned[sock->fd / 32] |= UINT32_C(1) << sock->fd % 32;
    }
}

static int make_room(struct gyre__listen_sockets *sockets, size_t more) {
    if (sockets->count + more <= sockets->capacity) {
        return 0;
    }
    size_t capacity = 2 * sockets->count + more;
    struct gyre__listen_socket **each =
        reallocarray(sockets->each, capacity, sizeof(struct gyre__listen_socket *));
    if (!each) {
        return -ENOMEM;
    }
    sockets->each = each;
    sockets->capacity = capacity;
    return 0;
}

int gyre__listen_sockets_append(struct gyre__listen_sockets *sockets,
                                const struct gyre__listen_sockets *more) {
    int error = make_room(sockets, more->count);
    for (size_t i = 0; i < more->count && error == 0; i++) {
        sockets->each[sockets->count++] = gyre__listen_socket_retain(more->each[i]);
    }
    return error;
}

static struct gyre__listen_socket *add_socket(struct gyre__listen_sockets *sockets, int fd,
                                              const char *name, size_t name_len) {
    struct gyre__listen_socket *sock =
        make_room(sockets, 1) == 0 ? calloc(1, sizeof *sock + name_len + 1) : NULL;
    if (sock) {
        sock->references = 1;
        sock->fd = fd;
        memcpy(sock->name, name, name_len);
        sockets->each[sockets->count++] = sock;
    }
    return sock;
}

/* Takes the socket over, also if it fails. */
static int add_bound(struct gyre__listen_sockets *sockets, struct gyre__bound_socket *bound,
                     const gyre_listen_options *options) {
    const char *name = options->inherit ? options->inherit : "";
    struct gyre__listen_socket *sock = add_socket(sockets, bound->fd, name, strlen(name));
    if (!sock) {
        gyre__binding_remove_file(&bound->binding);
        close(bound->fd);
        return -ENOMEM;
    }
    sock->binding = bound->binding;
    own_fd(sock);
    if (gyre__listen_socket_is_tcp(sock)) {
        gyre__socket_set_tcp_defaults(sock->fd);
    }
    return listen(sock->fd, options->backlog > 0 ? options->backlog : INT_MAX) < 0 ? -errno : 0;
}

int gyre__listen_sockets_bind(struct gyre__listen_sockets *sockets, const char *address,
                              const gyre_listen_options *options) {
    const struct gyre__bind_options how = {
        .type = SOCK_STREAM, .reuse_port = options->reuse_port, .mode = options->mode};
    if (!options->all_addresses) {
        struct gyre__bound_socket only;
        only.fd = gyre__bind(&only.binding, address, how);
        return only.fd < 0 ? only.fd : add_bound(sockets, &only, options);
    }
    struct gyre__bound_socket *all;
    int count = gyre__bind_all(&all, address, how);
    if (count < 0) {
        return count;
    }
    int error = 0;
    for (int i = 0; i < count; i++) {
        int result = add_bound(sockets, &all[i], options);
        error = error < 0 ? error : result;
    }
    free(all);
    return error;
}

/* Only `:port` stands for both IP versions at once. */
static const char *text_to_bind_again(char text[GYRE_ADDRESS_TEXT_SIZE],
                                      const struct gyre__listen_socket *sock, const char *given) {
    struct gyre__endpoint endpoint;
    gyre_address_format(text, &sock->binding.address);
    bool everywhere = gyre__endpoint_parse(&endpoint, given) == 0 &&
                      endpoint.kind == GYRE__ENDPOINT_EVERY_INTERFACE;
    return everywhere ? strrchr(text, ':') : text;
}

/* The first socket has bound alone, and offers to share only now. With SO_REUSEPORT from the start
 * it would silently join any other server that had set it too. */
int gyre__listen_sockets_multiply(struct gyre__listen_sockets *sockets, size_t copies,
                                  const char *address, const gyre_listen_options *options) {
    gyre_listen_options sharing = *options;
    sharing.reuse_port = true;
    int error = 0;
    for (size_t i = 0, originals = sockets->count; i < originals && copies > 1 && error == 0; i++) {
        const struct gyre__listen_socket *sock = sockets->each[i];
        char text[GYRE_ADDRESS_TEXT_SIZE];
        const char *again = text_to_bind_again(text, sock, address);
        error = gyre__listen_socket_is_tcp(sock)
                    ? gyre__socket_set(sock->fd, SOL_SOCKET, SO_REUSEPORT, 1)
                    : gyre__invalid("only a TCP address can have a socket for each loop");
        for (size_t made = 1; made < copies && error == 0; made++) {
            error = gyre__listen_sockets_bind(sockets, again, &sharing);
        }
    }
    return error;
}

int gyre__listen_sockets_borrow(struct gyre__listen_sockets *sockets, int fd,
                                enum gyre__listen_socket_origin origin, const char *name,
                                size_t name_len) {
    gyre_address address;
    int error = gyre__socket_inspect_stream(&address, fd);
    if (error < 0 || !gyre__socket_is_listening(fd)) {
        return error < 0 ? error : gyre__invalid("the socket must be listening");
    }
    struct gyre__listen_socket *sock = add_socket(sockets, fd, name, name_len);
    if (!sock) {
        return -ENOMEM;
    }
    sock->binding.address = address;
    sock->origin = origin;
    return 0;
}

static uint32_t count_waiting_clients(int fd) {
    struct tcp_info info; /* a listener reports them where a connection has tcpi_unacked */
    socklen_t length = sizeof info;
    return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length) < 0 ? UINT32_MAX
                                                                     : info.tcpi_unacked;
}

static void take(struct gyre__listen_socket *sock) {
    own_fd(sock);
    gyre__socket_take_over(sock->fd);
    if (gyre__listen_socket_is_tcp(sock)) {
        gyre__socket_add_tcp_defaults(sock->fd);
        sock->early_clients = count_waiting_clients(sock->fd);
    } else if (sock->origin == GYRE__SOCKET_INHERITED) {
        gyre__binding_inherit_file(&sock->binding);
    }
}

void gyre__listen_sockets_take(const struct gyre__listen_sockets *sockets) {
    for (size_t i = 0; i < sockets->count; i++) {
        if (!sockets->each[i]->owns_fd) {
            take(sockets->each[i]);
        }
    }
}
