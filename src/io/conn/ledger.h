/* What all the connections of one loop share. Made on first use, and freed with the loop. */
#ifndef GYRE_IO_CONN_LEDGER_H
#define GYRE_IO_CONN_LEDGER_H

#include "io/conn/queue.h"
#include "loop/loop.h"

#include <gyre/stats.h>

struct gyre__io {
    struct gyre__handle handle;
    gyre_loop *loop;
    struct gyre__chunk_cache chunks;

    /* Waiting input is counted apart. It can only leave through on_data, which may need to write,
     * so if it took the room of output the two could wait for each other for ever. */
    gyre__counter buffered; /* output, and input that on_data has declined */
    gyre__counter waiting;  /* input that is being offered, or waiting out a pause */

    bool room_awaited; /* some connection is congested by max_buffered, */
    size_t room_at;    /* and can go on when `buffered` is down to this */

    gyre__counter connections;
    gyre__counter bytes_received;
    gyre__counter bytes_sent;
    gyre__counter accept_errors;
    gyre__counter closes[GYRE_STATS_CLOSE_REASONS];
};

/* -ENOMEM, -ECANCELED. */
int gyre__io_get(struct gyre__io **out, gyre_loop *loop);

/* What max_buffered leaves. A connection that pushed `buffered` past it is about to close. */
static inline size_t gyre__io_room(const struct gyre__io *io) {
    size_t limit = io->loop->options.max_buffered;
    size_t buffered = gyre__count(&io->buffered);
    return buffered < limit ? limit - buffered : 0;
}

/* A write of `len` found no room. Connections that await room are told when it would fit. */
void gyre__io_await_room(struct gyre__io *io, size_t len);

static inline void gyre__io_unbuffer(struct gyre__io *io, size_t len) {
    gyre__count_down(&io->buffered, len);
    if (io->room_awaited && gyre__count(&io->buffered) <= io->room_at) {
        gyre__handle_unsettle(io->loop, &io->handle);
    }
}

#endif
