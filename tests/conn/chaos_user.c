/* The application's side of the chaos: random calls, and callbacks that check the model. */
#include "conn/chaos_link.h"

#include <errno.h>
#include <string.h>

/* Every callback starts here. */
static struct link *link_of(const gyre_conn *conn) {
    const struct chaos *chaos = gyre_conn_context(conn);
    struct link *link = gyre_conn_data(conn);
    require(!chaos->in_call && link && link->conn == conn && !link->closed);
    require(link->opened || link->outgoing);
    return link;
}

static void maybe_act(gyre_conn *conn) {
    struct chaos *chaos = gyre_conn_context(conn);
    while (!chaos->calm && below(chaos, 4) == 0) {
        bool on_itself = below(chaos, 2);
        user_acts(chaos, on_itself ? gyre_conn_data(conn)
                                   : &chaos->links[below(chaos, chaos->link_count)]);
    }
}

/* ---- Calls ---- */

static void loan_returned(gyre_conn *conn, void *data, int error) {
    struct link *link = link_of(conn);
    require(link == data && link->loans-- > 0);
    require(error == 0 || (error == -ECANCELED && !gyre_conn_find(gyre_conn_loop(conn), link->id)));
    maybe_act(conn);
}

static void called(gyre_conn *conn, void *data) {
    require(link_of(conn) == data && !link_of(conn)->aborted);
    maybe_act(conn);
}

static void call_released(void *data) {
    struct link *link = data;
    require(!link->closed && link->calls-- > 0);
}

static bool has_ended(const struct chaos *chaos, const struct link *link) {
    gyre_conn *found = gyre_conn_find(chaos->loop, link->id);
    require(!found || found == link->conn);
    return !found;
}

static void write_some(struct chaos *chaos, struct link *link) {
    size_t len = some_size(chaos, MAX_OUTPUT + MAX_OUTPUT / 8);
    size_t queued = gyre_conn_output_size(link->conn);
    const void *bytes = stream_at(link->written);
    bool lends = below(chaos, 3) == 0;
    int error = lends ? gyre_conn_write_borrowed(link->conn, bytes, len, loan_returned, link)
                      : gyre_conn_write(link->conn, bytes, len);
    require(gyre_conn_output_size(link->conn) == queued + (error == 0 ? len : 0));
    size_t limit = chaos->options.max_buffered;
    if (link->shut_down || has_ended(chaos, link)) {
        require(error == -EPIPE);
    } else if (error == -EPIPE) {
        require(!link->has_on_eof && (link->peer_shut_down || link->peer_left));
    } else if (len > MAX_OUTPUT || (limit > 0 && len > limit)) {
        require(error == -EMSGSIZE);
    } else if (queued + len > MAX_OUTPUT || (limit > 0 && error == -ENOBUFS)) {
        require(error == -ENOBUFS && gyre_conn_congested(link->conn));
    } else if (error == 0) {
        link->written += len;
        link->loans += lends;
    } else {
        require(error == -ENOMEM && chaos->faults);
    }
}

static void call_later(struct chaos *chaos, struct link *link) {
    gyre_ns delay = below(chaos, 8) == 0 ? GYRE_NEVER : GYRE_MS(some_size(chaos, 50));
    int error = gyre_conn_call_after(link->conn, delay, called, link, call_released);
    require(error == (has_ended(chaos, link) ? -EPIPE : 0) || (error == -ENOMEM && chaos->faults));
    link->calls += error == 0;
}

static void risk_loss(struct chaos *chaos, struct link *link) {
    size_t choice = below(chaos, 8);
    if (choice == 0) {
        link->aborted |= !has_ended(chaos, link);
        gyre_conn_abort(link->conn);
    } else if (choice < 3) {
        link->closing = link->shut_down = true;
        gyre_conn_close(link->conn);
    } else {
        link->timed = true;
        gyre_timeout which = (gyre_timeout)below(chaos, GYRE_TIMEOUT_LINGER + 1);
        gyre_conn_set_timeout(link->conn, which,
                              choice == 3 ? GYRE_NEVER : GYRE_MS(some_size(chaos, 400)));
    }
}

void user_acts(struct chaos *chaos, struct link *link) {
    if (!link->conn) {
        require(!gyre_conn_find(chaos->loop, link->id));
        return;
    }
    chaos->in_call = true;
    size_t choice = below(chaos, 100);
    if (choice < 55) {
        write_some(chaos, link);
    } else if (choice < 62) {
        link->paused = true;
        gyre_conn_pause(link->conn);
    } else if (choice < 78) {
        link->paused = false;
        gyre_conn_resume(link->conn);
    } else if (choice < 81) {
        link->holds++;
        gyre_conn_hold(link->conn);
    } else if (choice < 87) {
        link->holds -= link->holds > 0;
        gyre_conn_release(link->conn);
    } else if (choice < 92) {
        call_later(chaos, link);
    } else if (choice == 92) {
        link->shut_down = true;
        gyre_conn_shutdown(link->conn);
    } else if (!link->gentle) {
        risk_loss(chaos, link);
    }
    chaos->in_call = false;
}

void user_relents(struct link *link) {
    link->paused = false;
    gyre_conn_resume(link->conn);
    for (; link->holds > 0; link->holds--) {
        gyre_conn_release(link->conn);
    }
    if (link->saw_eof) {
        link->shut_down = true;
        gyre_conn_shutdown(link->conn);
    }
}

void user_owns(struct link *link, gyre_conn *conn) {
    link->conn = conn;
    link->id = gyre_conn_id(conn);
    gyre_conn_set_data(conn, link);
}

/* ---- Callbacks ---- */

static struct link *link_of_accepted(struct chaos *chaos, gyre_conn *conn) {
    gyre_address peer;
    require_ok(gyre_conn_peer_address(&peer, conn));
    struct link *link = chaos->links;
    while (link->id != 0 || link->peer_address.length != peer.length ||
           memcmp((char *)&link->peer_address.storage, (char *)&peer.storage, peer.length) != 0) {
        require(++link < chaos->links + chaos->link_count);
    }
    user_owns(link, conn);
    return link;
}

static void on_open(gyre_conn *conn) {
    struct link *link = gyre_conn_data(conn);
    link = link ? link : link_of_accepted(gyre_conn_context(conn), conn);
    require(!link->opened);
    link->opened = true;
    require(link_of(conn) == link && gyre_conn_fd(conn) >= 0);
    maybe_act(conn);
}

static struct link *reading_link_of(const gyre_conn *conn) {
    struct link *link = link_of(conn);
    require(link->opened && !link->paused && !link->closing && !link->aborted && !link->saw_eof);
    return link;
}

static size_t on_data(gyre_conn *conn, const void *bytes, size_t len) {
    struct chaos *chaos = gyre_conn_context(conn);
    struct link *link = reading_link_of(conn);
    require(len > 0 && len >= link->declined && link->consumed + len <= link->peer.sent);
    maybe_act(conn);
    require(is_stream(bytes, len, link->consumed));
    size_t taken = chaos->calm || below(chaos, 3) == 0 ? len : some_size(chaos, len);
    if (link->gentle && len - taken > MAX_INPUT) {
        taken = len - MAX_INPUT;
    }
    link->consumed += taken;
    link->declined = len - taken;
    return taken;
}

static void require_all_input(const struct link *link) {
    const void *rest;
    size_t len = gyre_conn_peek(&rest, link->conn);
    require(link->peer_shut_down || link->peer_left);
    require(len == link->declined && link->consumed + len == link->peer.sent);
    require(is_stream(rest, len, link->consumed));
}

static void on_eof(gyre_conn *conn) {
    struct link *link = reading_link_of(conn);
    link->saw_eof = true;
    require_all_input(link);
    maybe_act(conn);
}

static void on_drain(gyre_conn *conn) {
    const struct link *link = link_of(conn);
    require(!link->closing && !link->aborted && !gyre_conn_congested(conn));
    maybe_act(conn);
}

static bool on_timeout(gyre_conn *conn, gyre_timeout which) {
    const struct link *link = link_of(conn);
    require(link->timed && !link->aborted && which <= GYRE_TIMEOUT_WRITE);
    require(which == GYRE_TIMEOUT_WRITE || !(link->paused || link->holds > 0 || link->closing));
    maybe_act(conn);
    return below(gyre_conn_context(conn), 2);
}

static bool has_cause(const struct chaos *chaos, const struct link *link, int error) {
    switch (link->reason) {
    case GYRE_CLOSE_DONE:
        return error == 0 && (link->closing || link->peer_shut_down || link->peer_left);
    case GYRE_CLOSE_ERROR:
        return error < 0 && (link->peer_left || chaos->faults);
    case GYRE_CLOSE_LOOP_FREED:
        return error == -ECANCELED && chaos->freeing;
    case GYRE_CLOSE_ABORTED:
        return error == 0 && link->aborted;
    case GYRE_CLOSE_INPUT_LIMIT:
        return error == -EMSGSIZE && link->declined > MAX_INPUT;
    case GYRE_CLOSE_BUFFER_LIMIT:
        return error == -ENOBUFS && chaos->options.max_buffered > 0;
    default:
        return error == -ETIMEDOUT && link->timed;
    }
}

static void on_close(gyre_conn *conn, gyre_close_reason reason, int error) {
    struct chaos *chaos = gyre_conn_context(conn);
    struct link *link = link_of(conn);
    link->reason = reason;
    require(has_cause(chaos, link, error) && has_ended(chaos, link));
    require(link->aborted == (reason == GYRE_CLOSE_ABORTED));
    if (reason == GYRE_CLOSE_DONE && !link->closing) {
        require_all_input(link);
    }
    maybe_act(conn);
    require(link->loans == 0 && link->calls == 0);
    link->closed = true;
    link->conn = NULL;
}

gyre_conn_options user_options(struct chaos *chaos, bool with_on_eof) {
    return (gyre_conn_options){
        .on_open = on_open,
        .on_data = on_data,
        .on_eof = with_on_eof ? on_eof : NULL,
        .on_drain = on_drain,
        .on_timeout = on_timeout,
        .on_close = on_close,
        .context = chaos,
        .max_input = MAX_INPUT,
        .max_output = MAX_OUTPUT,
        .high_mark = 1 + some_size(chaos, MAX_OUTPUT - 1),
        .no_throttle = below(chaos, 4) == 0,
    };
}
