/* An end with a bare socket, which reads and writes as fast as it can unless it is stalled. */
#include "pipeline/scene.h"
#include "pipeline/tls.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct peer {
    gyre_address address;
    int listener;
    int squatter; /* fills a Unix listener's backlog, so that connecting takes a while */
    struct session *session;
    size_t header_left; /* of the PROXY header, which a sink passes over */
    bool was_reset;     /* a send has taken the error, so the next receive shows a false EOF */
    bool cannot_send, has_shut_down, has_read_all;
    size_t unsent_from, unsent_to;
    char unsent[MAX_PIECE];
};

static int new_socket(const gyre_address *address, int flags) {
    int fd = socket(address->storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
    require(fd >= 0);
    return fd;
}

static int connect_to(int fd, const gyre_address *address) {
    return connect(fd, (const struct sockaddr *)&address->storage, address->length);
}

static void close_fd(int *fd) {
    if (*fd >= 0) {
        close(*fd);
        *fd = -1;
    }
}

/* ---- Opening ---- */

static void open_side(struct side *side, int fd) {
    struct peer *peer = side->node->peer;
    const struct link_plan *plan = side->link->plan;
    bool is_client = side == side->link->dialler;
    side->fd = fd;
    side_opened(side);
    if (plan->medium == TCP) {
        require_ok(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)));
    }
    if (plan->proxy && is_client) {
        peer->unsent_to = strlen(PROXY_HEADER);
        memcpy(peer->unsent, PROXY_HEADER, peer->unsent_to);
    } else if (plan->proxy) {
        peer->header_left = strlen(PROXY_HEADER);
    }
    peer->session = plan->tls ? session_new(is_client) : NULL;
}

static void listen_on(struct peer *peer, struct link *link) {
    struct sockaddr *address = (struct sockaddr *)&peer->address.storage;
    link_choose_address(link);
    require_ok(gyre_address_parse(&peer->address, link->address));
    peer->listener = new_socket(&peer->address, SOCK_NONBLOCK);
    require_ok(bind(peer->listener, address, peer->address.length));
    require_ok(listen(peer->listener, link->plan->medium == UNIX ? 0 : 8));
    require_ok(getsockname(peer->listener, address, &peer->address.length));
    gyre_address_format(link->address, &peer->address);
    link->is_listening = true;
}

static void start(struct node *node) {
    struct side *side = side_of(node);
    struct peer *peer = node->peer = calloc(1, sizeof *peer);
    require(peer);
    peer->listener = peer->squatter = -1;
    if (node->index > 0) {
        listen_on(peer, side->link);
        return;
    }
    require_ok(gyre_address_parse(&peer->address, side->link->address));
    int fd = new_socket(&peer->address, 0);
    while (connect_to(fd, &peer->address) < 0 && errno != EISCONN) {
        require(errno == EINTR);
    }
    open_side(side, fd);
}

static void stall(struct node *node) {
    struct peer *peer = node->peer;
    const struct side *side = side_of(node);
    if (node->is_stalled && side->state == UNBORN && side->link->plan->medium == UNIX) {
        peer->squatter = new_socket(&peer->address, SOCK_NONBLOCK);
        if (connect_to(peer->squatter, &peer->address) < 0) {
            close_fd(&peer->squatter); /* the real client is there already */
        }
    } else if (peer->squatter >= 0) {
        int accepted = accept4(peer->listener, NULL, NULL, SOCK_CLOEXEC);
        close_fd(&accepted);
        close_fd(&peer->squatter);
    }
}

/* ---- Input ---- */

static void decrypt(struct node *node, char *buffer, size_t room) {
    int len;
    while ((len = session_read(node->peer->session, buffer, room)) > 0) {
        stream_received(node->in, buffer, (size_t)len);
    }
    if (len == SESSION_CLOSE_NOTIFY) {
        stream_ended(node->in, CLEAN_END, "close_notify");
    } else if (len == SESSION_FAILED) {
        stream_ended(node->in, BAD_END, "a TLS error");
        node->peer->has_read_all = node->peer->cannot_send = true;
    }
}

static bool is_handshaking(const struct peer *peer) {
    return peer->session && !session_is_ready(peer->session);
}

static bool wants_input(const struct node *node) {
    bool is_write_only = node->index == 0 && node->chain->plan->is_write_only;
    return !node->peer->has_read_all && (!is_write_only || is_handshaking(node->peer));
}

static void note_end_of_input(struct node *node, int error) {
    struct peer *peer = node->peer;
    peer->has_read_all = true;
    peer->cannot_send |= error != 0 || is_handshaking(peer);
    if (error != 0 || peer->was_reset) {
        stream_ended(node->in, BAD_END, "a reset");
    } else if (peer->session || peer->header_left > 0) {
        stream_ended(node->in, BAD_END, "an EOF that its protocol shows to be early");
    } else {
        stream_ended(node->in, CLEAN_END, "EOF");
    }
}

static bool receive(struct node *node) {
    static char buffer[MAX_PIECE];
    struct peer *peer = node->peer;
    if (!wants_input(node)) {
        return false;
    }
    size_t room = peer->header_left > 0 ? peer->header_left : sizeof buffer;
    ssize_t len = recv(side_of(node)->fd, buffer, room, MSG_DONTWAIT);
    if (len < 0 && errno == EAGAIN) {
        return false;
    }
    if (len <= 0) {
        note_end_of_input(node, len < 0 ? errno : 0);
    } else if (peer->header_left > 0) {
        peer->header_left -= (size_t)len;
    } else if (peer->session) {
        session_put(peer->session, buffer, (size_t)len);
        decrypt(node, buffer, sizeof buffer);
    } else {
        stream_received(node->in, buffer, (size_t)len);
    }
    return true;
}

/* ---- Output ---- */

bool peer_has_unsent(const struct node *node) {
    return node->peer->unsent_from < node->peer->unsent_to;
}

/* Puts the next bytes for the socket in `unsent`, which is empty. */
static size_t produce(struct node *node) {
    struct peer *peer = node->peer;
    const void *bytes;
    size_t len = stream_next(&bytes, node->out);
    if (!peer->session) {
        memcpy(peer->unsent, bytes, len);
        stream_wrote(node->out, len);
        return len;
    }
    size_t waiting = session_take(peer->session, peer->unsent, sizeof peer->unsent);
    if (waiting > 0 || is_handshaking(peer)) {
        return waiting;
    }
    if (len > 0) {
        len = len < MAX_PIECE / 2 ? len : MAX_PIECE / 2;
        session_write(peer->session, bytes, len);
        stream_wrote(node->out, len);
    } else if (stream_should_finish(node->out)) {
        session_finish(peer->session);
        stream_finished(node->out);
    }
    return session_take(peer->session, peer->unsent, sizeof peer->unsent);
}

static bool send_some(struct node *node) {
    struct peer *peer = node->peer;
    if (peer->cannot_send || peer->has_shut_down) {
        return false;
    }
    if (!peer_has_unsent(node)) {
        peer->unsent_from = 0;
        peer->unsent_to = produce(node);
    }
    if (!peer_has_unsent(node)) {
        return false;
    }
    ssize_t len = send(side_of(node)->fd, peer->unsent + peer->unsent_from,
                       peer->unsent_to - peer->unsent_from, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (len < 0 && errno == EAGAIN) {
        return false;
    }
    if (len < 0) {
        peer->was_reset = errno == ECONNRESET;
        peer->cannot_send = true;
        side_of(node)->was_told = true;
        tell(node, "cannot send: %s", strerror(errno));
    } else {
        peer->unsent_from += (size_t)len;
    }
    return true;
}

/* ---- Ending ---- */

static void close_side(struct side *side) {
    close_fd(&side->fd);
    side->state = CLOSED;
    side->node->chain->scene->moves++;
}

/* A peer that gives up on its stream must not pass it off as whole either. */
static void cut(struct node *node) {
    struct side *side = side_of(node);
    if (side->state == OPEN) {
        struct linger reset = {.l_onoff = 1};
        require_ok(setsockopt(side->fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset));
        side->was_told = true;
        stream_ended(node->in, BAD_END, "its own reset");
        close_side(side);
    }
}

static void finish_if_due(struct node *node) {
    struct peer *peer = node->peer;
    struct side *side = side_of(node);
    if (peer->cannot_send) {
        if (!wants_input(node)) {
            cut(node);
        }
        return;
    }
    if (peer_has_unsent(node)) {
        return;
    }
    if (!peer->session && stream_should_finish(node->out)) {
        stream_finished(node->out);
    }
    if (!node->out->is_finished) {
        return;
    }
    if (!wants_input(node)) {
        close_side(side);
    } else if (!peer->has_shut_down) {
        (void)shutdown(side->fd, SHUT_WR);
        peer->has_shut_down = true;
    }
}

static void act(struct node *node) {
    struct side *side = side_of(node);
    if (node->is_stalled) {
        return;
    }
    if (side->state == UNBORN) {
        int fd = accept4(node->peer->listener, NULL, NULL, SOCK_CLOEXEC);
        if (fd >= 0) {
            open_side(side, fd);
        }
    }
    if (side->state == OPEN) {
        while (receive(node) || send_some(node)) {
            node->chain->scene->moves++;
        }
        finish_if_due(node);
    }
}

static void stop(struct node *node) {
    struct peer *peer = node->peer;
    close_fd(&side_of(node)->fd);
    close_fd(&peer->listener);
    close_fd(&peer->squatter);
    if (peer->session) {
        session_free(peer->session);
    }
    free(peer);
}

const struct role peer_role = {
    .start = start,
    .act = act,
    .stall = stall,
    .cut = cut,
    .stop = stop,
};
