#include "io/net/dial.h"
#include "base/invalid.h"
#include "io/net/base_dir.h"
#include "io/net/fd_queue.h"
#include "io/net/resolver.h"
#include "io/net/socket.h"
#include "loop/loop.h"
#include "loop/reminder.h"

#include <errno.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ATTEMPT_DELAY GYRE_MS(250)

/* A Unix listener with a full backlog refuses at once, and nothing tells when it has room. */
#define BACKLOG_RETRY_DELAY GYRE_MS(10)

struct attempt {
    struct gyre__handle handle; /* registered while `under_way` */
    struct gyre__dial *dial;
    gyre_address address;
    bool under_way;
};

struct gyre__dial {
    struct gyre__handle handle; /* no descriptor: all decisions are taken in its `settle` */
    gyre_loop *loop;
    gyre__dialled_fn *done; /* NULL once abandoned */
    void *owner;
    struct gyre__dial_result result;
    gyre_address local; /* to bind first, unless its length is 0 */

    struct gyre__endpoint endpoint;
    struct gyre__saved_dir base_dir;
    struct gyre__query query;
    struct gyre__fd_waiter waiter;

    struct attempt *attempts;
    size_t attempt_count;
    size_t started;
    size_t under_way;
    gyre_timer stagger; /* pending while the next attempt has to wait */
};

static struct gyre__dial *dial_of(struct gyre__handle *handle) {
    return GYRE__OWNER(handle, struct gyre__dial, handle);
}

static void reconsider(struct gyre__dial *dial) {
    gyre__handle_unsettle(dial->loop, &dial->handle);
}

/* ---- Attempts ---- */

static bool is_tcp(const struct attempt *attempt) {
    return gyre__address_family(&attempt->address) != AF_UNIX;
}

/* Returns the attempt's socket. */
static int withdraw(struct attempt *attempt) {
    gyre__handle_remove(attempt->dial->loop, &attempt->handle);
    attempt->under_way = false;
    attempt->dial->under_way--;
    return attempt->handle.fd;
}

/* The kernel may pick the very port that is being dialled as the source, if nobody listens there,
 * and then joins the socket to itself. */
static bool has_met_itself(const struct attempt *attempt) {
    gyre_address local;
    gyre_address peer;
    int fd = attempt->handle.fd;
    return is_tcp(attempt) && gyre__socket_local_address(&local, fd) == 0 &&
           gyre_address_port(&local) == gyre_address_port(&attempt->address) &&
           gyre__socket_peer_address(&peer, fd) == 0 &&
           memcmp(gyre__sockaddr(&local), gyre__sockaddr(&peer), local.length) == 0;
}

static void attempt_ended(struct gyre__handle *handle, unsigned events) {
    (void)events;
    struct attempt *attempt = GYRE__OWNER(handle, struct attempt, handle);
    struct gyre__dial *dial = attempt->dial;
    int fd = withdraw(attempt);
    int error = gyre__socket_error(fd);
    if (error == 0 && has_met_itself(attempt)) {
        error = -ECONNREFUSED;
    }
    /* A server that has reset the connection already may have said why. */
    if (dial->result.fd < 0 && (error == 0 || gyre__socket_unread(fd) > 0)) {
        dial->result =
            (struct gyre__dial_result){.fd = fd, .error = error, .is_tcp = is_tcp(attempt)};
    } else {
        gyre__socket_close_with_reset(fd, is_tcp(attempt)); /* TIME_WAIT would hold the port */
        dial->result.error = dial->result.fd < 0 ? error : dial->result.error;
        gyre_timer_stop(dial->loop, &dial->stagger);
    }
    reconsider(dial);
}

static const struct gyre__handle_type attempt_type = {.ready = attempt_ended};

/* Left to connect, the choice of a port need only be unique for this peer. A given port is shared
 * with the other attempts, and with earlier connections in TIME_WAIT. */
static int bind_source(int fd, const gyre_address *local) {
    if (gyre_address_port(local) != 0) {
        (void)gyre__socket_set(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    } else if (gyre__address_family(local) != AF_UNIX) {
        (void)gyre__socket_set(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    }
    return bind(fd, gyre__sockaddr(local), local->length) < 0 ? -errno : 0;
}

static int start_connecting(int fd, const struct attempt *attempt) {
    const gyre_address *local = &attempt->dial->local;
    int error = local->length > 0 ? bind_source(fd, local) : 0;
    if (error < 0) {
        return error;
    }
    if (is_tcp(attempt)) {
        gyre__socket_set_tcp_defaults(fd);
    }
    error = gyre__saved_dir_connect(&attempt->dial->base_dir, fd, &attempt->address);
    return error == -EINPROGRESS ? 0 : error;
}

static int begin(struct attempt *attempt) {
    gyre_loop *loop = attempt->dial->loop;
    const gyre_address *local = &attempt->dial->local;
    int family = gyre__address_family(&attempt->address);
    if (local->length > 0 && gyre__address_family(local) != family) {
        return -EAFNOSUPPORT;
    }
    int fd = gyre__socket_open(family, SOCK_STREAM);
    if (fd < 0) {
        return fd;
    }
    int error = start_connecting(fd, attempt);
    if (error == 0) {
        error = gyre__handle_add(loop, &attempt->handle, &attempt_type, fd);
    }
    if (error < 0) {
        close(fd);
        return error;
    }
    attempt->under_way = true;
    attempt->dial->under_way++;
    error = gyre__handle_want(loop, &attempt->handle, GYRE__WRITABLE);
    if (error < 0) {
        close(withdraw(attempt));
    }
    return error;
}

static bool is_waiting_for_fd(const struct gyre__dial *dial) {
    return gyre__linked(&dial->waiter.link);
}

/* A waiter holds no descriptor, or a crowd of them could hold all there are. */
static int wait_for_fd(struct gyre__dial *dial) {
    gyre__saved_dir_close_fd(&dial->base_dir);
    return gyre__fd_queue_join(dial->loop, &dial->waiter);
}

/* False if it has to wait for a descriptor. */
static bool begin_due_attempts(struct gyre__dial *dial) {
    while (dial->started < dial->attempt_count && !gyre_timer_pending(&dial->stagger)) {
        struct attempt *attempt = &dial->attempts[dial->started];
        bool has_to_line_up = !is_waiting_for_fd(dial) && gyre__fd_queue_is_busy(dial->loop);
        int error = has_to_line_up ? -EMFILE : begin(attempt);
        if (gyre__is_fd_shortage(error) && wait_for_fd(dial) == 0) {
            return false;
        }
        if (error == -EAGAIN && !is_tcp(attempt)) {
            gyre_timer_start(dial->loop, &dial->stagger, BACKLOG_RETRY_DELAY);
            break;
        }
        dial->started++;
        if (error < 0 && (dial->result.error == 0 || dial->result.error == -EAFNOSUPPORT)) {
            dial->result.error = error; /* "no IPv6 here" must not hide what a peer answered */
        } else if (error == 0 && dial->started < dial->attempt_count) {
            gyre_timer_start(dial->loop, &dial->stagger, ATTEMPT_DELAY);
        }
    }
    return true;
}

/* ---- Addresses ---- */

static void plan_attempt(struct gyre__dial *dial, gyre_address address) {
    dial->attempts[dial->attempt_count++] = (struct attempt){.dial = dial, .address = address};
}

/* Plans the first address from `next` on whose family is, or is not, `family`; returns the rest. */
static const struct addrinfo *plan_next(struct gyre__dial *dial, const struct addrinfo *next,
                                        int family, bool same) {
    while (next && (next->ai_family == family) != same) {
        next = next->ai_next;
    }
    if (!next) {
        return NULL;
    }
    plan_attempt(dial, gyre__address_from(next->ai_addr, next->ai_addrlen));
    return next->ai_next;
}

/* Keeps the resolver's order, but alternates between its first family and the other. */
static int plan_found(struct gyre__dial *dial, const struct addrinfo *found) {
    dial->attempts = calloc(gyre__count_addresses(found), sizeof *dial->attempts);
    if (!dial->attempts) {
        return -ENOMEM;
    }
    const struct addrinfo *preferred = found;
    const struct addrinfo *other = found;
    while (preferred || other) {
        preferred = plan_next(dial, preferred, found->ai_family, true);
        other = plan_next(dial, other, found->ai_family, false);
    }
    return 0;
}

static bool has_open_connections(const gyre_loop *loop) {
    const struct gyre__handle *handle;
    for (uint32_t cursor = 0; (handle = gyre__handle_next(loop, NULL, &cursor));) {
        if (handle->fd >= 0 && handle->type->received) {
            return true;
        }
    }
    return false;
}

/* A lookup costs a thread each time, so it is repeated only if some connection may yet give a
 * descriptor back. */
static void looked_up(struct gyre__query *query, const struct addrinfo *found, int error) {
    struct gyre__dial *dial = GYRE__OWNER(query, struct gyre__dial, query);
    if (gyre__is_fd_shortage(error) && has_open_connections(dial->loop) && wait_for_fd(dial) == 0) {
        return;
    }
    dial->result.lookup_failed = error < 0;
    dial->result.error = error < 0 ? error : plan_found(dial, found);
    reconsider(dial);
}

static int find_addresses(struct gyre__dial *dial) {
    if (dial->endpoint.kind == GYRE__ENDPOINT_NAME) {
        return gyre__query_start(&dial->query, dial->loop, &dial->endpoint, looked_up);
    }
    dial->attempts = malloc(sizeof *dial->attempts);
    if (!dial->attempts) {
        return -ENOMEM;
    }
    plan_attempt(dial, dial->endpoint.address);
    reconsider(dial);
    return 0;
}

static bool retry_lookup(struct gyre__dial *dial) {
    int probe = gyre__socket_open(AF_UNIX, SOCK_DGRAM);
    if (gyre__is_fd_shortage(probe)) {
        return false;
    }
    if (probe >= 0) {
        close(probe);
    }
    dial->result.error = find_addresses(dial);
    dial->result.lookup_failed = dial->result.error < 0;
    return true;
}

/* ---- The dial ---- */

static bool retry(struct gyre__fd_waiter *waiter) {
    struct gyre__dial *dial = GYRE__OWNER(waiter, struct gyre__dial, waiter);
    bool goes_on =
        dial->result.fd >= 0 || (dial->attempts ? begin_due_attempts(dial) : retry_lookup(dial));
    if (goes_on) {
        reconsider(dial);
    }
    return goes_on;
}

static void destroy(struct gyre__handle *handle) {
    struct gyre__dial *dial = dial_of(handle);
    for (size_t i = 0; i < dial->started; i++) {
        struct attempt *attempt = &dial->attempts[i];
        if (attempt->under_way) {
            gyre__socket_close_with_reset(withdraw(attempt), is_tcp(attempt));
        }
    }
    if (dial->result.fd >= 0) {
        gyre__socket_close_with_reset(dial->result.fd, dial->result.is_tcp);
    }
    gyre__query_cancel(&dial->query);
    gyre__fd_queue_leave(&dial->waiter);
    gyre__saved_dir_free(&dial->base_dir);
    gyre_timer_stop(dial->loop, &dial->stagger);
    gyre__handle_remove(dial->loop, handle);
    free(dial->attempts);
    free(dial);
}

static void settle(struct gyre__handle *handle) {
    struct gyre__dial *dial = dial_of(handle);
    if (gyre__query_pending(&dial->query)) {
        return;
    }
    if (dial->done && dial->result.fd < 0) {
        if (is_waiting_for_fd(dial) || !begin_due_attempts(dial) || dial->under_way > 0 ||
            dial->started < dial->attempt_count) {
            return;
        }
    }
    gyre__dialled_fn *done = dial->done;
    void *owner = dial->owner;
    struct gyre__dial_result result = dial->result;
    if (done) {
        dial->result.fd = -1;
    }
    destroy(handle);
    if (done) {
        done(owner, result);
    }
}

static const struct gyre__handle_type dial_type = {.settle = settle, .discard = destroy};

int gyre__dial_start(struct gyre__dial **out, gyre_loop *loop,
                     const struct gyre__endpoint *endpoint, gyre__dialled_fn *done, void *owner) {
    struct gyre__dial *dial = malloc(sizeof *dial);
    if (!dial) {
        return -ENOMEM;
    }
    *dial = (struct gyre__dial){.loop = loop,
                                .done = done,
                                .owner = owner,
                                .result.fd = -1,
                                .endpoint = *endpoint,
                                .waiter.retry = retry};
    gyre__reminder_init(loop, &dial->stagger, &dial->handle);
    int error = gyre__handle_add(loop, &dial->handle, &dial_type, -1);
    if (error < 0) {
        free(dial);
        return error;
    }
    error = gyre__saved_dir_init(&dial->base_dir, &endpoint->address);
    if (error == 0) {
        error = find_addresses(dial);
    }
    if (error < 0) {
        destroy(&dial->handle);
        return error;
    }
    *out = dial;
    return 0;
}

int gyre__dial_bind(struct gyre__dial *dial, const gyre_address *local) {
    if (local->length == 0 || local->length > sizeof local->storage || gyre__address_path(local)) {
        return gyre__invalid(
            "local_address must be an IP address or an abstract Unix name, not a path");
    }
    dial->local = *local;
    return 0;
}

bool gyre__dial_has_connected(const struct gyre__dial *dial) {
    for (size_t i = 0; i < dial->started; i++) {
        const struct attempt *attempt = &dial->attempts[i];
        struct pollfd probe = {.fd = attempt->handle.fd, .events = POLLOUT};
        if (attempt->under_way && poll(&probe, 1, 0) == 1 && !(probe.revents & POLLERR) &&
            !has_met_itself(attempt)) {
            return true;
        }
    }
    return dial->result.fd >= 0;
}

void gyre__dial_abandon(struct gyre__dial *dial) {
    dial->done = NULL;
    gyre__query_cancel(&dial->query);
    gyre__fd_queue_leave(&dial->waiter);
    reconsider(dial);
}
