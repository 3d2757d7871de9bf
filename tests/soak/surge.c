/* Overload, on top of the usual clients, who must not notice more than a delay. A surge goes on
 * until the server has met its limit, and is over once its memory and its lateness have come back.
 */
#include "soak/soak.h"

#include <errno.h>
#include <inttypes.h>
#include <malloc.h>
#include <string.h>
#include <unistd.h>

#define FIRST_SURGE GYRE_MS(500)
#define SURGE_PERIOD GYRE_SEC(120)
#define LEAST_SURGE GYRE_MS(1500)
#define PUNCTUAL GYRE_MS(20)

/* Every byte that a surging client sends is its kind. */
enum kind {
    FLOODER, /* each few bytes start a timer */
    HOG,     /* is sent all that the server may hold for it, and reads nothing */
    HOARDER, /* sends a request that never ends */
    KINDS,
};

enum {
    SURGERS = 3 * 96,
    PIECE = 16 * 1024,
    BYTES_PER_CALL = 32,
    MOST_CALLS = 250000, /* pending; what piles up while a long stop's timers are worked off */
    MOST_HELD = 2 * 1024 * 1024,
    HEAP_EACH = 1024, /* for a connection and its session */
    HEAP_PER_CALL = 128,
};

/* ---- The server's side ---- */

static struct {
    size_t connections, calls;
    uint64_t refusals, gave_way;
    size_t most_heap;
    gyre_ns worst_lateness;
} server;

static void on_open(gyre_conn *conn) {
    (void)conn;
    server.connections++;
}

static void do_nothing(gyre_conn *conn, void *data) {
    (void)conn, (void)data;
}

static void call_released(void *data) {
    (void)data;
    server.calls--;
}

static void start_calls(gyre_conn *conn, size_t count) {
    for (; count > 0; count--) {
        int error = gyre_conn_call_after(conn, GYRE_MS(1), do_nothing, NULL, call_released);
        check(error == 0, "a delayed call: %s", strerror(-error));
        check(++server.calls <= MOST_CALLS, "a flood's timers pile up");
    }
}

static void write_until_refused(gyre_conn *conn) {
    static const char reply[PIECE];
    while (gyre_conn_write(conn, reply, sizeof reply) == 0) {
    }
    server.refusals += gyre_conn_refused_by(conn) == GYRE_LIMIT_MAX_BUFFERED;
}

static size_t on_data(gyre_conn *conn, const void *bytes, size_t len) {
    enum kind kind = *(const unsigned char *)bytes;
    if (kind == FLOODER) {
        start_calls(conn, len / BYTES_PER_CALL);
    } else if (kind == HOG) {
        write_until_refused(conn);
    }
    return kind == HOARDER ? 0 : len;
}

static void on_close(gyre_conn *conn, gyre_close_reason reason, int error) {
    (void)conn;
    check(reason == GYRE_CLOSE_ERROR || reason == GYRE_CLOSE_BUFFER_LIMIT ||
              reason == GYRE_CLOSE_INPUT_LIMIT,
          "a surging client ended with %s (%s)", gyre_close_reason_name(reason), strerror(-error));
    server.gave_way += reason == GYRE_CLOSE_BUFFER_LIMIT;
    server.connections--;
}

gyre_conn_options surge_options(void) {
    return (gyre_conn_options){.on_open = on_open,
                               .on_data = on_data,
                               .on_close = on_close,
                               .write_timeout = GYRE_NEVER,
                               .max_input = MOST_HELD,
                               .max_output = MOST_HELD};
}

void surge_review(struct board *board, const gyre_stats *stats, size_t heap_growth,
                  gyre_ns lateness) {
    size_t other = HEAP_EACH * (size_t)stats->connections + HEAP_PER_CALL * server.calls;
    check(heap_growth <= 2 * (size_t)MAX_BUFFERED + other, "the heap has grown by %zu MiB",
          heap_growth >> 20);
    server.most_heap = heap_growth > server.most_heap ? heap_growth : server.most_heap;
    server.worst_lateness = lateness > server.worst_lateness ? lateness : server.worst_lateness;

    if (board->surge == SURGE_RISING && server.refusals > 0 && server.gave_way > 0) {
        board->surge = SURGE_AT_LIMIT;
    } else if (board->surge == SURGE_EBBING && server.connections == 0 && lateness <= PUNCTUAL &&
               heap_growth <= MAX_BUFFERED / 2 + other) {
        say("a surge: %" PRIu64 " refused, %" PRIu64 " gave way; heap +%zu MiB, now +%zu MiB; "
            "%lld ms late with any stop, now %lld ms",
            server.refusals, server.gave_way, server.most_heap >> 20, heap_growth >> 20,
            (long long)(server.worst_lateness / GYRE_MS(1)), (long long)(lateness / GYRE_MS(1)));
        memset(&server, 0, sizeof server);
        (void)malloc_trim(0); /* what the allocator keeps would hide a slow leak */
        board->surge = SURGE_NONE;
    }
}

/* ---- The clients' side ---- */

static struct {
    int fds[SURGERS];
    gyre_ns began, next;
} clients = {.next = FIRST_SURGE};

static void arrive(const gyre_address *to) {
    for (size_t i = 0; i < SURGERS; i++) {
        int fd = clients.fds[i] = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
        const int size = i % KINDS == HOG ? SMALL_SOCKET_BUFFER : 4 * PIECE;
        check(fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, sizeof size) == 0 &&
                  setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &size, sizeof size) == 0 &&
                  setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                             sizeof(struct linger)) == 0,
              "a socket: %s", strerror(errno));
        check(connect(fd, (const struct sockaddr *)&to->storage, to->length) == 0 ||
                  errno == EINPROGRESS,
              "connect: %s", strerror(errno));
    }
}

/* A send fails once its connection has given way, which the server checks. */
static void press(void) {
    unsigned char piece[PIECE];
    for (size_t i = 0; i < SURGERS; i++) {
        memset(piece, (int)(i % KINDS), sizeof piece);
        (void)send(clients.fds[i], piece, i % KINDS == HOG ? 1 : sizeof piece, MSG_NOSIGNAL);
    }
}

static void leave(void) {
    for (size_t i = 0; i < SURGERS; i++) {
        close(clients.fds[i]);
    }
}

bool surge_step(struct board *board, gyre_ns elapsed, bool winding_down) {
    enum surge surge = board->surge;
    if (surge == SURGE_NONE) {
        /* However short the run, or slow its start, it has the first. */
        if (elapsed < clients.next || (winding_down && clients.next != FIRST_SURGE)) {
            return clients.next == FIRST_SURGE;
        }
        board->surge = SURGE_RISING;
        clients.began = elapsed;
        clients.next = elapsed + SURGE_PERIOD;
        arrive(&board->addresses[SURGE_LISTENER]);
    } else if (surge == SURGE_AT_LIMIT && elapsed - clients.began >= LEAST_SURGE) {
        leave();
        board->surge = SURGE_EBBING;
    } else if (surge != SURGE_EBBING) {
        press();
    }
    check(elapsed - clients.began < PATIENCE, "the server %s",
          surge == SURGE_EBBING ? "did not recover from a surge" : "never met its limit");
    return true;
}
