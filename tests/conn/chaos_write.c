/* The chaos's writes: every kind of piece, alone and gathered, checked against the limits. */
#include "conn/chaos_link.h"

#include <errno.h>

enum {
    MOST_PIECES = 5
};

/* ---- The model of the output queue ---- */

static size_t front_of_queue(const struct link *link) {
    return link->written - gyre_conn_output_size(link->conn);
}

/* What counts against max_output: all but the files. */
static size_t bytes_held(const struct link *link) {
    size_t front = front_of_queue(link);
    size_t held = link->written - front;
    for (size_t i = 0; i < link->file_count; i++) {
        const struct range *file = &link->files[i];
        held -= lesser(file->end - file->start, file->end - lesser(file->end, front));
    }
    return held;
}

/* Pieces come back in order, and with 0 only once they have left the queue. */
static void piece_returned(gyre_conn *conn, void *data, int error) {
    struct link *link = link_of(conn);
    require(link->loans_returned < link->loans_made);
    require(data == &link->loan_ends[link->loans_returned++ % MOST_LOANS]);
    if (error == 0) {
        require(*(size_t *)data <= front_of_queue(link) && !link->loan_cancelled);
    } else {
        require(error == -ECANCELED && !gyre_conn_find(gyre_conn_loop(conn), link->id));
        link->loan_cancelled = true;
    }
    maybe_act(conn);
}

/* ---- Drafting a write ---- */

struct draft {
    gyre_piece pieces[MOST_PIECES];
    size_t count;
    size_t len, held, loans, files;
};

static void add_piece(struct draft *draft, struct chaos *chaos, struct link *link, size_t len) {
    size_t start = link->written + draft->len;
    gyre_piece *piece = &draft->pieces[draft->count++];
    gyre_bytes *shared;
    size_t choice = below(chaos, 8);
    if (choice == 0 && link->file_count + draft->files < MOST_FILES) {
        *piece = (gyre_piece){GYRE_PIECE_FILE, chaos->stream_file,
                              .offset = stream_file_offset(start), .len = len};
        link->files[link->file_count + draft->files++] = (struct range){start, start + len};
    } else if (choice == 1 && succeeded(chaos, gyre_bytes_new(&shared, stream_at(start), len))) {
        *piece = (gyre_piece){GYRE_PIECE_SHARED, .shared = shared};
    } else {
        *piece = (gyre_piece){choice < 4 ? GYRE_PIECE_BORROWED : GYRE_PIECE_COPY,
                              .bytes = stream_at(start), .len = len};
    }
    draft->len += len;
    draft->held += piece->kind == GYRE_PIECE_FILE ? 0 : len;

    size_t loan = link->loans_made + draft->loans;
    bool wants_receipt = below(chaos, 4) < (piece->kind == GYRE_PIECE_COPY ? 1U : 3U);
    if (wants_receipt && loan - link->loans_returned < MOST_LOANS) {
        link->loan_ends[loan % MOST_LOANS] = start + len;
        piece->done = piece_returned;
        piece->data = &link->loan_ends[loan % MOST_LOANS];
        draft->loans++;
    }
}

static int submit(const struct draft *draft, gyre_conn *conn) {
    const gyre_piece *first = draft->pieces;
    if (draft->count == 1 && first->kind == GYRE_PIECE_BORROWED) {
        return gyre_conn_write_borrowed(conn, first->bytes, draft->len, first->done, first->data);
    }
    if (draft->count == 1 && first->kind == GYRE_PIECE_COPY && !first->done) {
        return gyre_conn_write(conn, first->bytes, draft->len);
    }
    int error = gyre_conn_write_pieces(conn, draft->pieces, draft->count);
    for (size_t i = 0; i < draft->count; i++) {
        gyre_bytes_release(draft->pieces[i].shared);
    }
    return error;
}

/* ---- Judging it ---- */

static void check_refusal(const struct chaos *chaos, const struct link *link,
                          const struct draft *draft, size_t held, int error) {
    size_t limit = chaos->options.max_buffered;
    gyre_limit refused_by = gyre_conn_refused_by(link->conn);
    if (link->shut_down || has_ended(chaos, link)) {
        require(error == -EPIPE);
    } else if (error == -EPIPE) {
        bool may_have_failed = codec && link->peer_left;
        require((!link->has_on_eof && (link->peer_shut_down || link->peer_left)) ||
                may_have_failed);
    } else if (draft->held > link->max_output) {
        require(error == -EMSGSIZE && refused_by == GYRE_LIMIT_MAX_OUTPUT);
    } else if (limit > 0 && draft->held > limit) {
        require(error == -EMSGSIZE && refused_by == GYRE_LIMIT_MAX_BUFFERED);
    } else if (held + draft->held > link->max_output) {
        require(error == -ENOBUFS && refused_by == GYRE_LIMIT_MAX_OUTPUT);
    } else if (error == -ENOBUFS) {
        require(limit > 0 && refused_by == GYRE_LIMIT_MAX_BUFFERED);
    } else {
        require(refused_by == GYRE_LIMIT_NONE);
        (void)succeeded(chaos, error);
    }
    require(error != -ENOBUFS || gyre_conn_congested(link->conn));
}

void write_some(struct chaos *chaos, struct link *link) {
    struct draft draft = {0};
    size_t count = below(chaos, 4) == 0 ? below(chaos, MOST_PIECES + 1) : 1;
    while (draft.count < count) {
        add_piece(&draft, chaos, link, some_size(chaos, MAX_OUTPUT + MAX_OUTPUT / 8));
    }
    size_t queued = gyre_conn_output_size(link->conn);
    size_t held = bytes_held(link);
    int error = submit(&draft, link->conn);
    require(gyre_conn_output_size(link->conn) == queued + (error == 0 ? draft.len : 0));
    check_refusal(chaos, link, &draft, held, error);
    if (error == 0) {
        link->written += draft.len;
        link->loans_made += draft.loans;
        link->file_count += draft.files;
        link->has_written |= draft.len > 0;
    }
}
