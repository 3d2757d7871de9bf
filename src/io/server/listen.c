/* Where a listener's sockets come from and go to: gyre_listen, adopting, and handing over. */
#include "base/invalid.h"
#include "io/server/handover.h"
#include "io/server/listener.h"

#include <errno.h>
#include <string.h>

int gyre__listen_options_read(gyre_listen_options *out, const gyre_listen_options *given) {
    *out = given ? *given : (gyre_listen_options){0};
    return GYRE__CHECK({out->backlog >= 0, "backlog must not be negative"},
                       {!out->inherit || gyre__is_inherit_name(out->inherit),
                        "inherit must be a name of 1 to 255 bytes, without a colon"});
}

/* `error` is from getting the sockets. */
static int start_or_free(gyre_listener **out, gyre_listener *listener,
                         struct gyre__listen_sockets *sockets, int error) {
    for (size_t i = 0; i < sockets->count && error == 0; i++) {
        error = gyre__listener_add_socket(listener, sockets->each[i]);
    }
    if (error == 0) {
        gyre__listen_sockets_take(sockets);
        gyre__listener_start(listener, false);
    } else {
        gyre__listener_free(listener);
    }
    if (error == 0 && out) {
        *out = listener;
    }
    gyre__listen_sockets_truncate(sockets, 0);
    return error;
}

static int prepare(gyre_listener **out, gyre_loop *loop, const gyre_conn_options *conn,
                   const gyre_listen_options *options) {
    gyre_listen_options chosen;
    int error = gyre__listen_options_read(&chosen, options);
    return error < 0 ? error : gyre__listener_new(out, loop, conn, &chosen);
}

int gyre_listen(gyre_listener **out, gyre_loop *loop, const char *address,
                const gyre_conn_options *conn, const gyre_listen_options *options) {
    gyre_listener *listener;
    int error = prepare(&listener, loop, conn, options);
    if (error < 0) {
        return error;
    }
    struct gyre__listen_sockets sockets = {0};
    error = gyre__listen_sockets_inherit_or_bind(&sockets, &listener->set->passed, 1, address,
                                                 &listener->options);
    return start_or_free(out, listener, &sockets, error);
}

int gyre_listener_adopt(gyre_listener **out, gyre_loop *loop, int fd, const gyre_conn_options *conn,
                        const gyre_listen_options *options) {
    gyre_listener *listener;
    int error = prepare(&listener, loop, conn, options);
    if (error < 0) {
        return error;
    }
    const gyre_listen_options *chosen = &listener->options;
    const char *name = chosen->inherit ? chosen->inherit : "";
    struct gyre__listen_sockets sockets = {0};
    error = gyre__listen_sockets_borrow(&sockets, fd, GYRE__SOCKET_ADOPTED, name, strlen(name));
    if (error == 0 && (chosen->backlog != 0 || chosen->reuse_port || chosen->mode != 0 ||
                       chosen->all_addresses)) {
        error = gyre__invalid("backlog, reuse_port, mode and all_addresses come too late for a "
                              "socket that is adopted");
    }
    return start_or_free(out, listener, &sockets, error);
}

int gyre_listener_hand_over(gyre_handover **handover, gyre_listener *listener) {
    struct gyre__listen_sockets sockets = {0};
    int error = listener->state == GYRE__LISTENER_ACCEPTING ? 0 : -EBADF;
    for (struct gyre__acceptor *each = listener->acceptors; each && error == 0; each = each->next) {
        error = gyre__listen_sockets_append(&sockets,
                                            &(struct gyre__listen_sockets){&each->sock, 1, 1});
    }
    if (error == 0) {
        error = gyre__handover_add(handover, &sockets);
    }
    gyre__listen_sockets_truncate(&sockets, 0);
    return error;
}
