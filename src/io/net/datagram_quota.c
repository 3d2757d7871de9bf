#include "io/net/datagram_quota.h"
#include "base/list.h"
#include "loop/loop.h"

#include <errno.h>
#include <stdlib.h>

/* Nobody knows how many sockets a turn has yet to serve, so the turn before stands in for it. */
struct census {
    struct gyre__handle handle;
    gyre_loop *loop;
    uint64_t turn;
    size_t ready;
    size_t ready_before;
};

static struct census *census_of(struct gyre__handle *handle) {
    return GYRE__OWNER(handle, struct census, handle);
}

static void discard(struct gyre__handle *handle) {
    struct census *census = census_of(handle);
    gyre__handle_remove(census->loop, handle);
    free(census);
}

static const struct gyre__handle_type census_type = {.discard = discard};

int gyre__datagram_quota_prepare(gyre_loop *loop) {
    if (gyre__loop_attached(loop, GYRE__ATTACHED_DATAGRAMS)) {
        return 0;
    }
    struct census *census = malloc(sizeof *census);
    if (!census) {
        return -ENOMEM;
    }
    *census = (struct census){.loop = loop};
    int error = gyre__handle_add(loop, &census->handle, &census_type, -1);
    if (error < 0) {
        free(census);
        return error;
    }
    gyre__loop_attach(loop, GYRE__ATTACHED_DATAGRAMS, &census->handle);
    return 0;
}

size_t gyre__datagram_quota(gyre_loop *loop) {
    struct census *census = census_of(gyre__loop_attached(loop, GYRE__ATTACHED_DATAGRAMS));
    if (census->turn != gyre__loop_turn_number(loop)) {
        census->turn = gyre__loop_turn_number(loop);
        census->ready_before = census->ready;
        census->ready = 0;
    }
    census->ready++;
    size_t crowd = census->ready > census->ready_before ? census->ready : census->ready_before;
    size_t quota = (GYRE__DATAGRAMS_PER_TURN + crowd - 1) / crowd;
    return quota < GYRE__LARGEST_DATAGRAM_QUOTA ? quota : GYRE__LARGEST_DATAGRAM_QUOTA;
}
