/* gyre's ends of the links: listening, dialling, options, and callbacks for the nodes' roles. */
#include "pipeline/scene.h"
#include "pipeline/tls.h"

#include <linux/sockios.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    NARROW_BUFFER = 48 * 1024
};

/* ---- Sides ---- */

int side_fd(const struct side *side) {
    int fd = side->conn ? gyre_conn_fd(side->conn) : side->fd;
    return fd >= 0 && side->link->plan->medium != PIPE ? fd : -1;
}

static int ask_kernel(const struct side *side, unsigned short request) {
    int count = 0;
    require(side_fd(side) < 0 || ioctl(side_fd(side), request, &count) == 0);
    return count;
}

int side_unread(const struct side *side) {
    return ask_kernel(side, SIOCINQ);
}

int side_unacknowledged(const struct side *side) {
    return ask_kernel(side, SIOCOUTQ);
}

void side_opened(struct side *side) {
    side->state = OPEN;
    side->node->chain->scene->moves++;
    if (side->link->plan->narrow) {
        int size = NARROW_BUFFER;
        require_ok(setsockopt(side_fd(side), SOL_SOCKET, SO_SNDBUF, &size, sizeof size));
    }
}

void side_hold(struct side *side, bool is_held) {
    if (side->conn && side->is_held != is_held) {
        side->is_held = is_held;
        (is_held ? gyre_conn_hold : gyre_conn_release)(side->conn);
    }
}

void side_apply_pause(struct side *side) {
    if (side->conn) {
        bool pauses = side->node->is_stalled || side->is_backed_up;
        (pauses ? gyre_conn_pause : gyre_conn_resume)(side->conn);
    }
}

void pause_sides(struct node *node) {
    side_apply_pause(&node->left);
    side_apply_pause(&node->right);
}

void abort_sides(struct node *node) {
    if (node->left.conn) {
        gyre_conn_abort(node->left.conn);
    }
    if (node->right.conn) {
        gyre_conn_abort(node->right.conn);
    }
}

/* ---- Callbacks ---- */

/* Each is followed by end_call. */
static struct side *side_called(const gyre_conn *conn) {
    struct side *side = gyre_conn_context(conn);
    scene_lock(side->node->chain->scene);
    side->node->chain->scene->moves++;
    return side;
}

static void end_call(struct side *side) {
    move_if_wanted(side->node);
    scene_unlock(side->node->chain->scene);
}

static void pass_on(struct side *side, void (*callback)(struct side *side)) {
    if (callback) {
        callback(side);
    }
}

static void on_open(gyre_conn *conn) {
    struct side *side = side_called(conn);
    side->conn = conn;
    side_opened(side);
    if (side->node->is_stalled) {
        gyre_conn_pause(conn);
    }
    pass_on(side, side->node->role->on_open);
    end_call(side);
}

static void on_ready(gyre_conn *conn) {
    struct side *side = side_called(conn);
    side->is_ready = true;
    pass_on(side, side->node->role->on_ready);
    end_call(side);
}

static size_t on_data(gyre_conn *conn, const void *bytes, size_t len) {
    struct side *side = side_called(conn);
    size_t consumed = side->node->role->on_data(side, bytes, len);
    end_call(side);
    return consumed;
}

static void on_eof(gyre_conn *conn) {
    struct side *side = side_called(conn);
    side->node->role->on_eof(side);
    end_call(side);
}

static void on_drain(gyre_conn *conn) {
    struct side *side = side_called(conn);
    pass_on(side, side->node->role->on_drain);
    end_call(side);
}

static void on_close(gyre_conn *conn, gyre_close_reason reason, int error) {
    struct side *side = side_called(conn);
    if (side->node->is_moving) {
        side_arrived(side, conn);
    }
    side->state = CLOSED;
    side->reason = reason;
    side->closed_at = side->node->chain->scene->now;
    side->was_told = reason != GYRE_CLOSE_DONE && reason != GYRE_CLOSE_TRUNCATED;
    tell(side->node, "gets on_close on its %s: %s%s%s",
         side == side->link->dialler ? "right" : "left", gyre_close_reason_name(reason),
         error ? ", " : "", error ? strerror(-error) : "");
    pass_on(side, side->node->role->on_close);
    side->conn = NULL;
    end_call(side);
}

static void on_draining(gyre_conn *conn) {
    struct side *side = side_called(conn);
    if (side->link->closes_idle) {
        gyre_conn_close_when_idle(conn);
    }
    end_call(side);
}

/* ---- Options ---- */

static void tune(gyre_conn_options *options, const struct node *node, enum medium medium) {
    const struct node_plan *plan = node->plan;
    switch (plan->tuning) {
    case DEFAULTS:
        break;
    case PATIENT:
        if (medium != PIPE) {
            options->idle_timeout = options->write_timeout = GYRE_NEVER;
        }
        break;
    case SMALL_QUEUE:
        options->max_output = 5000;
        break;
    case LOW_UNSENT:
        options->notsent_lowat = 16 * 1024;
        break;
    case OWN_BANDWIDTH:
        options->read_bandwidth.rate = options->write_bandwidth.rate = BANDWIDTH;
        break;
    case SHARED_BANDWIDTH:
        options->read_bandwidth.shared = node->chain->scene->bucket;
        options->write_bandwidth.shared = node->chain->scene->bucket;
        break;
    case IDLE_TIMEOUT:
        options->idle_timeout = plan->timeout;
        break;
    case READ_TIMEOUT:
        options->read_timeout = plan->timeout;
        break;
    case WRITE_TIMEOUT:
        options->write_timeout = plan->timeout;
        break;
    case DEADLINE:
        options->deadline = plan->timeout;
        break;
    case MIN_RATES:
        options->min_read_rate = options->min_write_rate = 1000;
        options->rate_grace = plan->timeout;
        break;
    }
}

gyre_conn_options side_options(struct side *side) {
    const struct role *role = side->node->role;
    gyre_conn_options options = {
        .on_open = on_open,
        .on_data = role->on_data ? on_data : NULL,
        .on_eof = role->on_eof ? on_eof : NULL,
        .on_drain = on_drain,
        .on_close = on_close,
        .context = side,
        .on_ready = on_ready,
    };
    tune(&options, side->node, side->link->plan->medium);
    return options;
}

/* ---- Listening and dialling ---- */

/* Each process has a loopback address of its own, so that tests which run side by side never reach
 * each other through a port that has changed hands. */
void link_choose_address(struct link *link) {
    static unsigned count;
    unsigned pid = (unsigned)getpid();
    if (link->plan->medium == TCP) {
        snprintf(link->address, sizeof link->address, "127.%u.%u.%u:0", 64 + (pid >> 16),
                 pid >> 8 & 255, pid & 255);
    } else {
        snprintf(link->address, sizeof link->address, "unix:@gyre-pipeline-%u-%u", pid, count++);
    }
}

void link_listen(struct link *link) {
    gyre_conn_options options = side_options(link->acceptor);
    options.filters[0] = link->plan->proxy ? gyre_proxy_filter() : NULL;
    options.filters[1] = link->plan->tls ? tls_filter(false) : NULL;
    link_choose_address(link);
    require_ok(gyre_listen(&link->listener, loop_of(link->acceptor->node), link->address, &options,
                           &(gyre_listen_options){.on_draining = on_draining}));
    gyre_address_format(link->address, gyre_listener_address(link->listener));
    link->is_listening = true;
}

static bool connect_side(struct side *side) {
    const struct link_plan *plan = side->link->plan;
    gyre_conn_options options = side_options(side);
    options.filters[0] = plan->tls && !plan->proxy ? tls_filter(true) : NULL;
    if (!side->link->is_listening) {
        return false;
    }
    require_ok(gyre_connect(&side->conn, loop_of(side->node), side->link->address, &options));
    side->state = CONNECTING;
    if (plan->proxy) {
        require_ok(gyre_conn_write(side->conn, PROXY_HEADER, strlen(PROXY_HEADER)));
        require(!plan->tls || gyre_conn_add_filter(side->conn, tls_filter(true)) == 0);
    }
    return true;
}

bool link_dial(struct node *node) {
    struct side *side = &node->right;
    struct node *next = far_side(side)->node;
    bool (*open_next)(struct node *) = next->plan->kind == CHILD ? child_spawn : file_adopt;
    if (loop_of(node) &&
        (side->link->plan->medium == PIPE ? open_next(next) : connect_side(side))) {
        return true;
    }
    side->state = CLOSED;
    side->was_told = true;
    return false;
}
