/* The application: what it does with each manner of connection, and what it notes for the audit. */
#include "crowd/crowd.h"

#include <errno.h>
#include <sys/ioctl.h>

enum {
    BYTES_PER_TIMER = 128, /* so that a turn's input starts more than a batch of them */
    BYTES_PER_POST = 256,
    BROADCAST_SIZE = 200,
    STALLED_MAX_OUTPUT = 128 * 1024,
    ALL_KINDS = GYRE_PIECE_FILE + 1,
    /* A file may wait for a job, which no count of turns can bound. */
    KINDS_IN_MEMORY = GYRE_PIECE_FILE,
};

static size_t below(struct member *member, size_t bound) {
    return (size_t)random_below(&member->random, bound);
}

/* ---- Writing ---- */

static void loan_returned(gyre_conn *conn, void *data, int error) {
    struct member *member = data;
    require(member->conn == conn && member->loans-- > 0);
    require(error == 0 || member->manner == STALLED ||
            !gyre_conn_find(gyre_conn_loop(conn), gyre_conn_id(conn)));
}

/* Writes the next `len` bytes of the stream as one or two pieces of the first so many kinds. */
static int write_pieces(struct member *member, size_t len, size_t kinds) {
    const struct crowd *crowd = gyre_conn_context(member->conn);
    gyre_piece pieces[2];
    size_t count = len > 1 ? 1 + below(member, 2) : 1;
    size_t loans = 0;
    for (size_t i = 0, at = member->written; i < count; i++) {
        size_t part = i + 1 < count ? len / 2 : member->written + len - at;
        pieces[i] = (gyre_piece){.kind = (gyre_piece_kind)below(member, kinds)};
        if (pieces[i].kind == GYRE_PIECE_SHARED) {
            require_ok(gyre_bytes_new(&pieces[i].shared, stream_at(at), part));
        } else {
            pieces[i].bytes = stream_at(at);
            pieces[i].fd = crowd->stream_file;
            pieces[i].offset = pieces[i].kind == GYRE_PIECE_FILE ? stream_file_offset(at) : 0;
            pieces[i].len = part;
        }
        if (pieces[i].kind != GYRE_PIECE_COPY) {
            pieces[i].done = loan_returned;
            pieces[i].data = member;
            loans++;
        }
        at += part;
    }
    int error = gyre_conn_write_pieces(member->conn, pieces, count);
    for (size_t i = 0; i < count; i++) {
        gyre_bytes_release(pieces[i].shared);
    }
    member->written += error == 0 ? len : 0;
    member->loans += error == 0 ? loans : 0;
    return error;
}

static void feed_download(gyre_conn *conn) {
    struct member *member = gyre_conn_data(conn);
    while (member->manner == DOWNLOADING && member->written < member->quota &&
           !gyre_conn_congested(conn)) {
        size_t len = lesser(1 + below(member, 24 * KIB), member->quota - member->written);
        int error = write_pieces(member, len, ALL_KINDS);
        require(error == 0 || error == -ENOBUFS);
    }
}

/* Tiny pieces take far more memory than they have bytes. */
static void overfeed(struct member *member) {
    int error = 0;
    for (size_t i = 0; i < (member->is_other ? 160U : 4U) && error == 0; i++) {
        size_t most = member->is_other ? 4 : 8 * KIB;
        error = write_pieces(member, 1 + below(member, most), KINDS_IN_MEMORY);
    }
    require(error == 0 || error == -ENOBUFS || error == -EPIPE);
}

static void broadcast_sent(gyre_conn *conn, void *crowd, int error) {
    struct member *member = gyre_conn_data(conn);
    require(error == 0 && member->loans-- > 0);
    member->progressed = ((struct crowd *)crowd)->turn;
    ((struct crowd *)crowd)->broadcast_receipts++;
}

void server_broadcast(struct crowd *crowd) {
    gyre_piece news = {GYRE_PIECE_SHARED, .done = broadcast_sent, .data = crowd};
    size_t offset = (size_t)(crowd->turn / BROADCAST_PERIOD - 1) * BROADCAST_SIZE;
    require_ok(gyre_bytes_new(&news.shared, stream_at(offset), BROADCAST_SIZE));
    for (struct member *member = crowd->members; member < crowd->members + crowd->count; member++) {
        if (member->manner == SILENT) {
            require(member->conn && gyre_conn_write_pieces(member->conn, &news, 1) == 0);
            member->written += BROADCAST_SIZE;
            member->loans++;
        }
    }
    gyre_bytes_release(news.shared);
}

/* ---- Pausing ---- */

static size_t unread_in(int fd) {
    int unread = 0;
    require_ok(ioctl(fd, FIONREAD, &unread));
    return (size_t)unread;
}

static uint64_t taken_from_kernel(const struct member *member) {
    return member->peer.wire_sent - unread_in(gyre_conn_fd(member->conn));
}

static void resume(gyre_conn *conn, void *data) {
    const struct crowd *crowd = gyre_conn_context(conn);
    struct member *member = data;
    require_at_most(taken_from_kernel(member) - member->taken_by_then, crowd->share);
    member->is_paused = false;
    gyre_conn_resume(conn);
}

static void pause_until_cue(struct member *member) {
    gyre_conn_pause(member->conn);
    member->is_paused = true;
    member->taken_by_then = taken_from_kernel(member);
    require_ok(gyre_conn_call_after(member->conn, member->cue * TURN, resume, member, NULL));
}

/* ---- Input ---- */

static void note_service(const struct crowd *crowd, struct member *member, size_t seen) {
    if (seen <= member->seen) {
        return;
    }
    if (member->served[0] != crowd->turn) {
        member->served[2] = member->served[1];
        member->served[1] = member->served[0];
        member->served[0] = crowd->turn;
        member->seen_in_turn = 0;
    }
    member->seen_in_turn += seen - member->seen;
    member->seen = seen;
    member->waiting_since = seen < member->peer.sent ? crowd->turn + 1 : NOT_WAITING;
}

static size_t consume(const struct crowd *crowd, struct member *member, size_t len) {
    size_t at = member->outcome.consumed;
    switch (member->manner) {
    case HEALTHY: /* it holds almost nothing, so no limit may refuse it */
        require_ok(write_pieces(member, len, KINDS_IN_MEMORY));
        return len;
    case FLOODING:
        chores_start_timers((at + len) / BYTES_PER_TIMER - at / BYTES_PER_TIMER, TURN);
        for (size_t i = at / BYTES_PER_POST; i < (at + len) / BYTES_PER_POST; i++) {
            chores_post();
        }
        return len;
    case ECHOING: {
        size_t part = lesser(len, 16 * KIB);
        int error = write_pieces(member, part, KINDS_IN_MEMORY);
        require(error == 0 || error == -ENOBUFS);
        require(!gyre_conn_congested(member->conn) || crowd->options.max_buffered > 0);
        return error == 0 ? part : 0;
    }
    case PAUSED:
        if (at == 0) {
            pause_until_cue(member);
        }
        return at == 0 ? 1 : len;
    default:
        return member->manner == HOARDING ? 0 : len;
    }
}

static size_t on_data(gyre_conn *conn, const void *bytes, size_t len) {
    const struct crowd *crowd = gyre_conn_context(conn);
    struct member *member = gyre_conn_data(conn);
    require(!member->is_paused && is_stream(bytes, len, member->outcome.consumed));
    note_service(crowd, member, member->outcome.consumed + len);
    size_t consumed = consume(crowd, member, len);
    member->outcome.consumed += consumed;
    return consumed;
}

/* ---- The rest of a life ---- */

static void on_ready(gyre_conn *conn) {
    ((struct member *)gyre_conn_data(conn))->is_ready = true;
}

static void on_eof(gyre_conn *conn) {
    ((struct member *)gyre_conn_data(conn))->outcome.eofs++;
    gyre_conn_shutdown(conn);
}

static bool on_timeout(gyre_conn *conn, gyre_timeout which) {
    (void)which;
    ((struct member *)gyre_conn_data(conn))->outcome.timeouts++;
    return false;
}

static void on_close(gyre_conn *conn, gyre_close_reason reason, int error) {
    struct crowd *crowd = gyre_conn_context(conn);
    struct member *member = gyre_conn_data(conn);
    const void *rest;
    require(member->conn == conn && member->loans == 0);
    member->outcome.left_over = gyre_conn_peek(&rest, conn);
    member->outcome.reason = reason;
    member->outcome.error = error;
    audit_ending(crowd, member);
    member->conn = NULL;
    crowd->open--;
}

void server_adopt(struct crowd *crowd, struct member *member, int fd) {
    const gyre_conn_options options = {
        .on_ready = on_ready,
        .on_data = on_data,
        .on_eof = on_eof,
        .on_drain = feed_download,
        .on_timeout = on_timeout,
        .on_close = on_close,
        .context = crowd,
        .idle_timeout = GYRE_NEVER,
        .write_timeout = GYRE_NEVER,
        .max_output = member->manner == STALLED ? STALLED_MAX_OUTPUT : 0,
        .filters = {codec_filter(false)},
    };
    require_ok(gyre_conn_adopt(&member->conn, crowd->loop, fd, &options));
    gyre_conn_set_data(member->conn, member);
    crowd->open++;
}

void server_begin(struct member *member) {
    if (member->manner == SILENT && member->is_other) {
        gyre_conn_set_timeout(member->conn, GYRE_TIMEOUT_IDLE, IDLE_TIMEOUT * TURN);
    } else if (member->manner == SILENT) {
        gyre_conn_set_timeout(member->conn, GYRE_TIMEOUT_READ, READ_TIMEOUT * TURN);
    } else if (member->manner == HEALTHY) {
        gyre_conn_set_timeout(member->conn, GYRE_TIMEOUT_READ, HEALTHY_TIMEOUT * TURN);
    } else if (member->manner == STALLED) {
        gyre_conn_set_timeout(member->conn, GYRE_TIMEOUT_WRITE, STALL_TIMEOUT * TURN);
    }
}

void server_act(struct crowd *crowd, struct member *member) {
    if (!member->conn) {
        return;
    }
    if (member->manner == DOWNLOADING && crowd->turn == member->cue) {
        feed_download(member->conn);
    }
    if (member->manner == STALLED) {
        size_t handed_over = unread_in(member->peer.fd);
        if (handed_over != member->handed_over || member->written == 0) {
            member->handed_over = handed_over;
            member->progressed = crowd->turn;
        }
        if (crowd->turn >= member->cue && (crowd->turn - member->cue) % 4 == 0) {
            overfeed(member);
        }
    }
}
