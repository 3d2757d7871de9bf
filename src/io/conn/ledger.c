#include "io/conn/ledger.h"
#include "io/conn/conn.h"

#include <errno.h>
#include <stdlib.h>

static struct gyre__io *io_of(struct gyre__handle *handle) {
    return GYRE__OWNER(handle, struct gyre__io, handle);
}

void gyre__io_await_room(struct gyre__io *io, size_t len) {
    /* Finding the waiters means visiting every connection, so wait for an eighth at least. */
    size_t limit = io->loop->options.max_buffered;
    size_t room_at = limit - (len > limit / 8 ? len : limit / 8);
    if (!io->room_awaited || room_at > io->room_at) {
        io->room_at = room_at;
    }
    io->room_awaited = true;
}

static void announce_room(struct gyre__handle *handle) {
    struct gyre__io *io = io_of(handle);
    io->room_awaited = false;
    gyre_conn *conn;
    for (uint32_t cursor = 0; (conn = gyre__conn_next(io->loop, &cursor));) {
        gyre__conn_room_returned(conn);
    }
}

static void discard(struct gyre__handle *handle) {
    struct gyre__io *io = io_of(handle);
    gyre__chunk_cache_clear(&io->chunks);
    free(io);
}

static const struct gyre__handle_type io_type = {.settle = announce_room, .discard = discard};

int gyre__io_get(struct gyre__io **out, gyre_loop *loop) {
    if (loop->freeing) {
        return -ECANCELED;
    }
    if (!gyre__loop_attached(loop, GYRE__ATTACHED_LEDGER)) {
        struct gyre__io *io = calloc(1, sizeof *io);
        if (!io || gyre__handle_add(loop, &io->handle, &io_type, -1) < 0) {
            free(io);
            return -ENOMEM;
        }
        io->loop = loop;
        gyre__loop_attach(loop, GYRE__ATTACHED_LEDGER, &io->handle);
    }
    *out = io_of(gyre__loop_attached(loop, GYRE__ATTACHED_LEDGER));
    return 0;
}
