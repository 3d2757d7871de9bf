/* The application's side of the chaos: random calls, and callbacks that check the model. */
#include "conn/chaos_link.h"

#include <errno.h>
#include <string.h>

struct link *link_of(const gyre_conn *conn) {
    const struct chaos *chaos = gyre_conn_context(conn);
    struct link *link = gyre_conn_data(conn);
    require(!chaos->in_call && link && link->conn == conn && !link->closed);
    require(link->opened || link->outgoing);
    return link;
}

void maybe_act(gyre_conn *conn) {
    struct chaos *chaos = gyre_conn_context(conn);
    while (!chaos->calm && below(chaos, 4) == 0) {
        bool on_itself = below(chaos, 2);
        user_acts(chaos, on_itself ? gyre_conn_data(conn)
                                   : &chaos->links[below(chaos, chaos->link_count)]);
    }
}

/* ---- Calls ---- */

static void called(gyre_conn *conn, void *data) {
    require(link_of(conn) == data && !link_of(conn)->aborted);
    require(link_of(conn)->calls_to_run-- > 0);
    maybe_act(conn);
}

static void call_released(void *data) {
    struct link *link = data;
    require(!link->closed && link->calls-- > 0);
}

bool has_ended(const struct chaos *chaos, const struct link *link) {
    gyre_conn *found = gyre_conn_find(chaos->loop, link->id);
    require(!found || found == link->conn);
    return !found;
}

static void call_later(struct chaos *chaos, struct link *link) {
    gyre_ns delay = below(chaos, 8) == 0 ? GYRE_NEVER : GYRE_MS(some_size(chaos, 50));
    int error = gyre_conn_call_after(link->conn, delay, called, link, call_released);
    require(error == (has_ended(chaos, link) ? -EPIPE : 0) || (error == -ENOMEM && chaos->faults));
    link->calls += error == 0;
    link->calls_to_run += error == 0;
}

static void cancel_a_call(const struct chaos *chaos, struct link *link) {
    int error = gyre_conn_call_cancel(link->conn, called, link);
    require(error == (link->calls_to_run > 0 ? 0 : -ENOENT) ||
            (error == -ENOENT && has_ended(chaos, link)));
    link->calls_to_run -= error == 0;
}

static size_t other_on_data(gyre_conn *conn, const void *bytes, size_t len);

static void change_options(struct chaos *chaos, struct link *link) {
    gyre_conn_options options = user_options(chaos, link->has_on_eof, link->outgoing);
    options.max_output = options.high_mark + below(chaos, MAX_OUTPUT - options.high_mark + 1);
    options.on_data = below(chaos, 2) ? options.on_data : other_on_data;
    options.notsent_lowat = below(chaos, 2) ? 0 : 16 * KIB;
    int error = gyre_conn_set_options(link->conn, &options);
    if (has_ended(chaos, link)) {
        require(error == -EPIPE);
    } else if (chaos->freeing && error != 0) {
        require(error == -ECANCELED);
    } else if (succeeded(chaos, error)) {
        link->max_output = options.max_output;
    }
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
        gyre_timeout which = (gyre_timeout)below(chaos, GYRE_TIMEOUT_HANDSHAKE + 1);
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
    if (choice < 50) {
        write_some(chaos, link);
    } else if (choice < 53) {
        cancel_a_call(chaos, link);
    } else if (choice < 55) {
        change_options(chaos, link);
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
    link->max_output = MAX_OUTPUT;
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

static void on_ready(gyre_conn *conn) {
    struct link *link = link_of(conn);
    require(link->opened && !link->ready && !link->closing && !link->aborted);
    link->ready = true;
    maybe_act(conn);
}

static struct link *reading_link_of(const gyre_conn *conn) {
    struct link *link = link_of(conn);
    require(link->ready && !link->paused && !link->closing && !link->aborted && !link->saw_eof);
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

static size_t other_on_data(gyre_conn *conn, const void *bytes, size_t len) {
    return on_data(conn, bytes, len);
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
    case GYRE_CLOSE_FILTER:
        return error < 0 && codec && link->peer_left && !link->ready;
    case GYRE_CLOSE_TRUNCATED:
        return error == -ENODATA && codec && link->peer_left && !link->peer.said_last_words;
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
    const void *rest;
    size_t len = gyre_conn_peek(&rest, conn);
    require(link->consumed + len <= link->peer.sent && is_stream(rest, len, link->consumed));
    if (reason == GYRE_CLOSE_DONE && !link->closing) {
        require_all_input(link);
        require(!codec || link->peer.said_last_words);
    }
    maybe_act(conn);
    require(link->loans_returned == link->loans_made && link->calls == 0);
    link->closed = true;
    link->conn = NULL;
}

gyre_conn_options user_options(struct chaos *chaos, bool with_on_eof, bool outgoing) {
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
        .filters = {codec_filter(outgoing)},
        .on_ready = on_ready,
        .handshake_timeout = GYRE_NEVER,
    };
}
