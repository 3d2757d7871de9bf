/* Gathers the counters of the loop and of its connections. */
#include "base/sized.h"
#include "io/conn/ledger.h"

static void add_connections(gyre_stats *stats, const struct gyre__io *io) {
    stats->connections = gyre__count(&io->connections);
    stats->bytes_received = gyre__count(&io->bytes_received);
    stats->bytes_sent = gyre__count(&io->bytes_sent);
    stats->bytes_buffered = gyre__count(&io->buffered) + gyre__count(&io->waiting);
    stats->accept_errors = gyre__count(&io->accept_errors);
    for (size_t reason = 0; reason < GYRE_STATS_CLOSE_REASONS; reason++) {
        stats->closes[reason] = gyre__count(&io->closes[reason]);
    }
}

void gyre_loop_stats_sized(gyre_stats *out, size_t out_size, const gyre_loop *loop) {
    gyre_stats stats = {0};
    gyre__loop_add_stats(&stats, loop);
    struct gyre__handle *io = gyre__loop_attached(loop, GYRE__ATTACHED_LEDGER);
    if (io) {
        add_connections(&stats, GYRE__OWNER(io, struct gyre__io, handle));
    }
    gyre__sized_copy(out, out_size, &stats, sizeof stats);
}
