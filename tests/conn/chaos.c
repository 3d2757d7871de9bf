/* The world around the chaos: connections coming into being, their peers, and the loop's turns. */
#include "conn/chaos.h"
#include "conn/chaos_link.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    MOVES = 2500
};

/* ---- New links ---- */

static int listening_socket(gyre_address *address, enum transport transport) {
    int fd = bound_socket(address, transport);
    require_ok(listen(fd, LINKS));
    require_ok(fcntl(fd, F_SETFL, O_NONBLOCK));
    return fd;
}

/* The TCP listener's connections have on_eof, and the Unix one's do not. */
static gyre_listener *new_listener(struct chaos *chaos, enum transport transport) {
    gyre_address address;
    gyre_listener *listener = NULL;
    gyre_conn_options options = user_options(chaos, transport == TCP, false);
    int fd = listening_socket(&address, transport);
    if (!succeeded(chaos, gyre_listener_adopt(&listener, chaos->loop, fd, &options, NULL))) {
        close(fd);
    }
    return listener;
}

static void link_by_accepting(struct link *link, const gyre_listener *listener) {
    link->has_on_eof = link->transport == TCP;
    link->peer.fd = bound_socket(&link->peer_address, link->transport);
    connect_socket(link->peer.fd, gyre_listener_address(listener));
}

static void link_by_adopting(struct chaos *chaos, struct link *link) {
    int ends[2];
    socket_pair(ends, link->transport);
    link->peer.fd = ends[1];
    if (link->transport == UNIX) { /* so that sends are often short, or block */
        require_ok(setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &(int){4096}, sizeof(int)));
    }
    gyre_conn *conn;
    gyre_conn_options options = user_options(chaos, link->has_on_eof, false);
    if (succeeded(chaos, gyre_conn_adopt(&conn, chaos->loop, ends[0], &options))) {
        user_owns(link, conn);
    } else {
        close(ends[0]);
    }
}

static void link_by_connecting(struct chaos *chaos, struct link *link) {
    gyre_address address;
    char text[GYRE_ADDRESS_TEXT_SIZE];
    link->outgoing = link->peer.is_server = true;
    link->door = listening_socket(&address, link->transport);
    gyre_address_format(text, &address);
    gyre_conn *conn;
    gyre_conn_options options = user_options(chaos, link->has_on_eof, true);
    if (succeeded(chaos, gyre_connect(&conn, chaos->loop, text, &options))) {
        user_owns(link, conn);
    }
}

static void add_link(struct chaos *chaos, gyre_listener *const listeners[2]) {
    size_t start = 1000 * chaos->link_count;
    struct link *link = &chaos->links[chaos->link_count++];
    *link = (struct link){
        .written = start,
        .consumed = start + 500,
        .peer = {.fd = -1, .received = start, .sent = start + 500},
        .door = -1,
    };
    link->transport = below(chaos, 2) ? TCP : UNIX;
    link->gentle = below(chaos, 3) == 0;
    link->has_on_eof = below(chaos, 2);
    size_t origin = below(chaos, 3);
    if (origin == 0 && listeners[link->transport]) {
        link_by_accepting(link, listeners[link->transport]);
    } else if (origin == 1) {
        link_by_connecting(chaos, link);
    } else {
        link_by_adopting(chaos, link);
    }
}

/* ---- Peers ---- */

static bool has_peer(struct link *link) {
    if (link->door >= 0 && (link->peer.fd = accept(link->door, NULL, NULL)) >= 0) {
        close(link->door);
        link->door = -1;
    }
    return link->peer.fd >= 0;
}

static void peer_reads(struct link *link, size_t max) {
    peer_receive(&link->peer, max);
    require(link->peer.received <= link->written);
    if (link->peer.saw_eof && link->transport == TCP) { /* dropped output would be a reset */
        require(link->peer.received == link->written);
        require(link->peer.saw_last_words || !codec || !(link->ready || link->has_written));
    }
    require(!link->peer.saw_last_words ||
            link->peer.received + link->peer.undelivered == link->written);
}

static void peer_shuts_down(struct link *link) {
    if (!link->peer_shut_down && (peer_shakes_hands(&link->peer) || link->peer.saw_eof)) {
        link->peer_shut_down = true;
        peer_shutdown(&link->peer);
    }
}

static void peer_acts(struct chaos *chaos, struct link *link) {
    if (!has_peer(link)) {
        return;
    }
    size_t buffer_size = chaos->options.receive_buffer_size;
    size_t choice = below(chaos, 200);
    if (choice < 70) {
        peer_reads(link, some_size(chaos, MIB));
    } else if (choice < 196 && !link->peer_shut_down) {
        size_t most = buffer_size > 0 ? lesser(64 * buffer_size, 128 * KIB) : 128 * KIB;
        peer_send(&link->peer, some_size(chaos, most));
    } else if (choice == 196 || choice == 197) {
        peer_shuts_down(link);
    } else if (choice >= 198 && !link->gentle) {
        link->peer_left = true;
        (choice == 198 ? peer_close : peer_reset)(&link->peer);
    }
}

/* ---- The run ---- */

/* An embedded loop gets a turn only when it asks, so one that forgets to ask gets stuck. */
static void take_turn(const struct chaos *chaos, int wait_ms) {
    if (!chaos->options.embedded) {
        require_ok(gyre_loop_step(chaos->loop, GYRE_MS(wait_ms)));
    } else if (poll(&(struct pollfd){gyre_loop_fd(chaos->loop), POLLIN, 0}, 1, wait_ms) > 0) {
        require_ok(gyre_loop_step(chaos->loop, 0));
    }
}

static void make_move(struct chaos *chaos, gyre_listener *const listeners[2]) {
    size_t choice = below(chaos, 100);
    if (chaos->link_count < 4 || (choice < 2 && chaos->link_count < LINKS)) {
        add_link(chaos, listeners);
    } else if (choice < 45) {
        user_acts(chaos, &chaos->links[below(chaos, chaos->link_count)]);
    } else if (choice < 88) {
        peer_acts(chaos, &chaos->links[below(chaos, chaos->link_count)]);
    } else if (choice == 88 && chaos->options.clock == GYRE_CLOCK_VIRTUAL) {
        require_ok(gyre_loop_advance(chaos->loop, GYRE_MS(below(chaos, 40))));
    } else {
        take_turn(chaos, 0);
    }
}

/* Cooperates, and tells whether the link is over. A peer holds its EOF back during congestion,
 * which therefore has to end by itself. */
static bool winds_down(const struct chaos *chaos, struct link *link) {
    if (link->conn) {
        user_relents(link);
    }
    if (link->id == 0 && chaos->faults) { /* it may be in the backlog of a listener that rests */
        return true;
    }
    if (!has_peer(link)) {
        return !link->conn && link->id != 0 && !(link->opened && link->door >= 0);
    }
    peer_reads(link, SIZE_MAX);
    if (!link->conn || !gyre_conn_congested(link->conn)) {
        peer_shuts_down(link);
    }
    return !link->conn && (link->peer.saw_eof || link->peer.error != 0);
}

static void wind_down(struct chaos *chaos) {
    chaos->calm = true;
    gyre_ns limit = real_now() + GYRE_SEC(30);
    for (size_t over = 0, rounds = 0; over < chaos->link_count; rounds++) {
        require(real_now() < limit);
        take_turn(chaos, rounds % 64 == 63);
        over = 0;
        for (size_t i = 0; i < chaos->link_count; i++) {
            over += winds_down(chaos, &chaos->links[i]);
        }
    }
}

static void judge(const struct chaos *chaos, struct link *link) {
    require(link->closed == (link->id != 0));
    if (chaos->calm && link->closed && link->reason == GYRE_CLOSE_DONE && !link->peer_left) {
        require(link->peer.received == link->written);
    }
    peer_close(&link->peer);
    if (link->door >= 0) {
        close(link->door);
    }
}

gyre_stats run_chaos(uint64_t seed, gyre_loop_options options, enum chaos_faults faults) {
    struct chaos chaos = {.random = seed, .options = options, .faults = faults == CHAOS_FAULTS};
    gyre_stats stats = {0};
    if (!succeeded(&chaos, gyre_loop_new(&chaos.loop, &options))) {
        return stats;
    }
    chaos.stream_file = open_stream_file();
    bool freed_midway = below(&chaos, 4) == 0;
    gyre_listener *listeners[2];
    listeners[TCP] = new_listener(&chaos, TCP);
    listeners[UNIX] = new_listener(&chaos, UNIX);
    for (int move = 0; move < MOVES; move++) {
        make_move(&chaos, listeners);
    }
    if (!freed_midway) {
        wind_down(&chaos);
    }
    gyre_loop_stats(&stats, chaos.loop);
    require(freed_midway || chaos.faults || (stats.connections == 0 && stats.bytes_buffered == 0));
    chaos.freeing = true;
    gyre_loop_free(chaos.loop);
    close(chaos.stream_file);
    for (size_t i = 0; i < chaos.link_count; i++) {
        judge(&chaos, &chaos.links[i]);
    }
    return stats;
}
