#include "io/server/gate.h"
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

bool gyre__gate_is_tcp(const struct gyre__gate *gate) {
    return gyre__address_family(&gate->binding.address) != AF_UNIX;
}

bool gyre__gate_is_private(const struct gyre__gate *gate) {
    return gate->origin == GYRE__GATE_BOUND && gate->offers == 0 && !gate->is_handed_over;
}

bool gyre__gate_has_successor(const struct gyre__gate *gate) {
    return gate->origin == GYRE__GATE_ADOPTED || gate->is_handed_over;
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

void gyre__gate_bar(struct gyre__gate *gate) {
    if (gyre__gate_is_private(gate) && gyre__gate_is_tcp(gate)) {
        drop_new_handshakes(gate->fd);
    } else {
        gyre__gate_shut(gate); /* a Unix socket keeps its backlog until it is closed */
    }
}

void gyre__gate_shut(struct gyre__gate *gate) {
    if (gyre__gate_is_private(gate)) {
        gyre__binding_remove_file(&gate->binding);
        /* Frees the port now, whoever else holds the socket: a ring, or a forked child. */
        (void)shutdown(gate->fd, SHUT_RDWR);
    }
}

struct gyre__gate *gyre__gate_retain(struct gyre__gate *gate) {
    gate->references++;
    return gate;
}

void gyre__gate_release(struct gyre__gate *gate) {
    if (!gate || --gate->references > 0) {
        return;
    }
    if (gate->owns_fd) {
        gyre__gate_shut(gate);
        close(gate->fd);
        gyre__binding_remove_stale_file(&gate->binding);
    }
    free(gate);
}

void gyre__gates_truncate(struct gyre__gates *gates, size_t count) {
    while (gates->count > count) {
        gyre__gate_release(gates->each[--gates->count]);
    }
    if (count == 0) {
        free(gates->each);
        *gates = (struct gyre__gates){0};
    }
}

/* ---- Beginning ---- */

static _Atomic uint32_t
    ever_owned[(GYRE__MOST_PASSED + 3) / 32 + 1]; /* a bit for each descriptor */

static bool can_have_been_passed(int fd) {
    return (size_t)fd / 32 < sizeof ever_owned / sizeof *ever_owned;
}

bool gyre__gates_have_owned(int fd) {
    return can_have_been_passed(fd) && ever_owned[fd / 32] >> fd % 32 & 1;
}

static void own_fd(struct gyre__gate *gate) {
    gate->owns_fd = true;
    if (can_have_been_passed(gate->fd)) {
        ever_owned[gate->fd / 32] |= UINT32_C(1) << gate->fd % 32;
    }
}

static int make_room(struct gyre__gates *gates, size_t more) {
    if (gates->count + more <= gates->capacity) {
        return 0;
    }
    size_t capacity = 2 * gates->count + more;
    struct gyre__gate **each = reallocarray(gates->each, capacity, sizeof(struct gyre__gate *));
    if (!each) {
        return -ENOMEM;
    }
    gates->each = each;
    gates->capacity = capacity;
    return 0;
}

int gyre__gates_append(struct gyre__gates *gates, const struct gyre__gates *more) {
    int error = make_room(gates, more->count);
    for (size_t i = 0; i < more->count && error == 0; i++) {
        gates->each[gates->count++] = gyre__gate_retain(more->each[i]);
    }
    return error;
}

static struct gyre__gate *add_gate(struct gyre__gates *gates, int fd, const char *name,
                                   size_t name_len) {
    struct gyre__gate *gate =
        make_room(gates, 1) == 0 ? calloc(1, sizeof *gate + name_len + 1) : NULL;
    if (gate) {
        gate->references = 1;
        gate->fd = fd;
        memcpy(gate->name, name, name_len);
        gates->each[gates->count++] = gate;
    }
    return gate;
}

/* Takes the socket over, also if it fails. */
static int add_bound(struct gyre__gates *gates, struct gyre__bound_socket *bound,
                     const gyre_listen_options *options) {
    const char *name = options->inherit ? options->inherit : "";
    struct gyre__gate *gate = add_gate(gates, bound->fd, name, strlen(name));
    if (!gate) {
        gyre__binding_remove_file(&bound->binding);
        close(bound->fd);
        return -ENOMEM;
    }
    gate->binding = bound->binding;
    own_fd(gate);
    if (gyre__gate_is_tcp(gate)) {
        gyre__socket_set_tcp_defaults(gate->fd);
    }
    return listen(gate->fd, options->backlog > 0 ? options->backlog : INT_MAX) < 0 ? -errno : 0;
}

int gyre__gates_bind(struct gyre__gates *gates, const char *address,
                     const gyre_listen_options *options) {
    const struct gyre__bind_options how = {
        .type = SOCK_STREAM, .reuse_port = options->reuse_port, .mode = options->mode};
    if (!options->all_addresses) {
        struct gyre__bound_socket only;
        only.fd = gyre__bind(&only.binding, address, how);
        return only.fd < 0 ? only.fd : add_bound(gates, &only, options);
    }
    struct gyre__bound_socket *sockets;
    int count = gyre__bind_all(&sockets, address, how);
    if (count < 0) {
        return count;
    }
    int error = 0;
    for (int i = 0; i < count; i++) {
        int result = add_bound(gates, &sockets[i], options);
        error = error < 0 ? error : result;
    }
    free(sockets);
    return error;
}

/* Only `:port` stands for both IP versions at once. */
static const char *text_to_bind_again(char text[GYRE_ADDRESS_TEXT_SIZE],
                                      const struct gyre__gate *gate, const char *given) {
    struct gyre__endpoint endpoint;
    gyre_address_format(text, &gate->binding.address);
    bool everywhere = gyre__endpoint_parse(&endpoint, given) == 0 &&
                      endpoint.kind == GYRE__ENDPOINT_EVERY_INTERFACE;
    return everywhere ? strrchr(text, ':') : text;
}

/* The first socket has bound alone, and offers to share only now. With SO_REUSEPORT from the start
 * it would silently join any other server that had set it too. */
int gyre__gates_multiply(struct gyre__gates *gates, size_t copies, const char *address,
                         const gyre_listen_options *options) {
    gyre_listen_options sharing = *options;
    sharing.reuse_port = true;
    int error = 0;
    for (size_t i = 0, originals = gates->count; i < originals && copies > 1 && error == 0; i++) {
        const struct gyre__gate *gate = gates->each[i];
        char text[GYRE_ADDRESS_TEXT_SIZE];
        const char *again = text_to_bind_again(text, gate, address);
        error = gyre__gate_is_tcp(gate)
                    ? gyre__socket_set(gate->fd, SOL_SOCKET, SO_REUSEPORT, 1)
                    : gyre__invalid("only a TCP address can have a socket for each loop");
        for (size_t made = 1; made < copies && error == 0; made++) {
            error = gyre__gates_bind(gates, again, &sharing);
        }
    }
    return error;
}

int gyre__gates_borrow(struct gyre__gates *gates, int fd, enum gyre__gate_origin origin,
                       const char *name, size_t name_len) {
    gyre_address address;
    int error = gyre__socket_inspect_stream(&address, fd);
    if (error < 0 || !gyre__socket_is_listening(fd)) {
        return error < 0 ? error : gyre__invalid("the socket must be listening");
    }
    struct gyre__gate *gate = add_gate(gates, fd, name, name_len);
    if (!gate) {
        return -ENOMEM;
    }
    gate->binding.address = address;
    gate->origin = origin;
    return 0;
}

static uint32_t count_waiting_clients(int fd) {
    struct tcp_info info; /* a listener reports them where a connection has tcpi_unacked */
    socklen_t length = sizeof info;
    return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length) < 0 ? UINT32_MAX
                                                                     : info.tcpi_unacked;
}

static void take(struct gyre__gate *gate) {
    own_fd(gate);
    gyre__socket_take_over(gate->fd);
    if (gyre__gate_is_tcp(gate)) {
        gyre__socket_add_tcp_defaults(gate->fd);
        gate->early_clients = count_waiting_clients(gate->fd);
    } else if (gate->origin == GYRE__GATE_INHERITED) {
        gyre__binding_inherit_file(&gate->binding);
    }
}

void gyre__gates_take(const struct gyre__gates *gates) {
    for (size_t i = 0; i < gates->count; i++) {
        if (!gates->each[i]->owns_fd) {
            take(gates->each[i]);
        }
    }
}
