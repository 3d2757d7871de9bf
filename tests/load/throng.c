#include "load/throng.h"

#include <stdlib.h>
#include <sys/resource.h>

struct throng *throng_of(const gyre_conn *conn) {
    return gyre_loop_data(gyre_conn_loop(conn));
}

size_t count_input(gyre_conn *conn, const void *bytes, size_t len) {
    struct member *member = gyre_conn_context(conn);
    require(is_stream(bytes, len, member->received));
    member->received += len;
    member->largest_offer = len > member->largest_offer ? len : member->largest_offer;
    throng_of(conn)->received += len;
    return len;
}

static void count_open(gyre_conn *conn) {
    throng_of(conn)->opened++;
}

static void count_close(gyre_conn *conn, gyre_close_reason reason, int error) {
    (void)error;
    struct member *member = gyre_conn_context(conn);
    member->conn = NULL;
    member->reason = reason;
    throng_of(conn)->closed++;
}

static void allow_descriptors(rlim_t count) {
    struct rlimit limit;
    require_ok(getrlimit(RLIMIT_NOFILE, &limit));
    if (limit.rlim_max < count) {
        skip();
    }
    limit.rlim_cur = limit.rlim_cur > count ? limit.rlim_cur : count;
    require_ok(setrlimit(RLIMIT_NOFILE, &limit));
}

struct throng *throng_prepare(size_t size, gyre_loop_options loop_options,
                              gyre_conn_options options) {
    allow_descriptors(2 * size + 100);
    struct throng *throng = calloc(1, sizeof *throng + size * sizeof *throng->members);
    require(throng);
    loop_options.clock = GYRE_CLOCK_VIRTUAL;
    throng->loop = new_loop_with(loop_options);
    throng->size = size;
    gyre_loop_set_data(throng->loop, throng);
    options.on_open = count_open;
    options.on_close = count_close;
    options.on_data = options.on_data ? options.on_data : count_input;
    for (struct member *member = throng->members; member < throng->members + size; member++) {
        int ends[2];
        socket_pair(ends, UNIX);
        member->peer.fd = ends[1];
        options.context = member;
        require_ok(gyre_conn_adopt(&member->conn, throng->loop, ends[0], &options));
    }
    return throng;
}

struct throng *throng_new(size_t size, gyre_loop_options loop_options, gyre_conn_options options) {
    struct throng *throng = throng_prepare(size, loop_options, options);
    require_ok(gyre_loop_advance(throng->loop, 0));
    require(throng->opened == size);
    return throng;
}

void throng_free(struct throng *throng) {
    gyre_loop_free(throng->loop);
    require(throng->closed == throng->size);
    for (size_t i = 0; i < throng->size; i++) {
        peer_close(&throng->members[i].peer);
    }
    free(throng);
}

void take_turns(const struct throng *throng, int count) {
    while (count-- > 0) {
        require_ok(gyre_loop_step(throng->loop, 0));
    }
}

size_t peers_read(struct throng *throng) {
    size_t count = 0;
    for (size_t i = 0; i < throng->size; i++) {
        count += peer_receive(&throng->members[i].peer, SIZE_MAX) > 0;
    }
    return count;
}
