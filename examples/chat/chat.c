/* gyre-chat: passes every line on to every other client.
 *
 * Back-pressure runs the whole way. A congested reader makes its loop decline the broadcast, which
 * uses up the allowance of the talkers' loops, which pauses the talkers. */
#include "flags.h"
#include "serve.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_LINE = 64 * 1024, /* without its ending */
    MAX_UNSENT = 32 * 1024,
    RECEIVE_SIZE = 2 * 1024, /* small, as each paused talker keeps a few of these */
    WORTH_SHARING = 1024,    /* for less, a copy is smaller than a piece of its own */
};

static const char summary[] =
    "Passes every line on to every other client, in order. A line ends in LF or CRLF, and a\n"
    "client that sends one of more than 65536 bytes is dropped. The slowest reader sets the pace.\n"
    "Durations read like 250ms, 1.5s, 2m or never.";

struct client {
    struct client *next, *previous;
    gyre_conn *conn;
    uint64_t number;
    bool is_congested;
    bool awaits_room;
    bool has_sent_eof;
};

/* One loop's clients. */
struct hall {
    struct client ring; /* stands for no client; next is the one who has been silent longest */
    size_t congested;
};

static gyre_broadcast *broadcast;

static struct hall *hall_of(const gyre_conn *conn) {
    return gyre_loop_data(gyre_conn_loop(conn));
}

static void leave_ring(struct client *client) {
    client->previous->next = client->next;
    client->next->previous = client->previous;
    client->next = client->previous = client;
}

static void go_to_back(struct client *client) {
    struct client *ring = &hall_of(client->conn)->ring;
    leave_ring(client);
    client->next = ring;
    client->previous = ring->previous;
    client->previous->next = ring->previous = client;
}

/* ---- Reading ---- */

static void write_lines(struct client *client, gyre_bytes *lines) {
    gyre_piece pieces[] = {
        lines->len < WORTH_SHARING
            ? (gyre_piece){.kind = GYRE_PIECE_COPY, .bytes = lines->data, .len = lines->len}
            : (gyre_piece){.kind = GYRE_PIECE_SHARED, .shared = lines},
        {.kind = GYRE_PIECE_COPY, .bytes = "\n", .len = 1},
    };
    bool lacks_ending = ((const char *)lines->data)[lines->len - 1] != '\n';
    if (gyre_conn_write_pieces(client->conn, pieces, lacks_ending ? 2 : 1) < 0) {
        gyre_conn_abort(client->conn);
    } else if (gyre_conn_congested(client->conn)) {
        client->is_congested = true;
        hall_of(client->conn)->congested++;
    }
}

static bool pass_on(gyre_loop *loop, void *context, gyre_bytes *lines, uint64_t talker) {
    (void)context;
    struct hall *hall = gyre_loop_data(loop);
    if (hall->congested > 0) {
        return false;
    }
    for (struct client *each = hall->ring.next; each != &hall->ring; each = each->next) {
        if (each->number != talker) {
            write_lines(each, lines);
        }
    }
    return true;
}

static void stop_waiting_for(gyre_conn *conn) {
    struct client *client = gyre_conn_data(conn);
    if (client->is_congested && --hall_of(conn)->congested == 0) {
        gyre_broadcast_resume(broadcast, gyre_conn_loop(conn));
    }
    client->is_congested = false;
}

/* ---- Coming and going ---- */

static void welcome(gyre_conn *conn) {
    static atomic_uint_least64_t arrivals;
    struct client *client = malloc(sizeof *client);
    if (!client) {
        gyre_conn_abort(conn);
        return;
    }
    *client = (struct client){.next = client, .previous = client, .conn = conn};
    client->number = arrivals++;
    gyre_conn_set_data(conn, client);
    go_to_back(client);
}

static void dismiss(gyre_conn *conn) {
    if (gyre_conn_data(conn)) {
        leave_ring(gyre_conn_data(conn));
        stop_waiting_for(conn);
    }
    gyre_conn_close(conn);
}

static void forget(gyre_conn *conn, gyre_close_reason reason, int error) {
    (void)reason;
    (void)error;
    dismiss(conn);
    free(gyre_conn_data(conn));
}

/* ---- Talking ---- */

static bool say(gyre_conn *conn, const void *bytes, size_t len) {
    struct client *client = gyre_conn_data(conn);
    gyre_bytes *lines;
    int error = gyre_bytes_new(&lines, bytes, len);
    if (error == 0) {
        error = gyre_broadcast_send(broadcast, gyre_conn_loop(conn), lines, client->number);
        gyre_bytes_release(lines);
    }
    if (error == 0) {
        go_to_back(client);
    } else if (error == -ENOBUFS) {
        client->awaits_room = true;
        gyre_conn_pause(conn);
    } else {
        gyre_conn_abort(conn);
    }
    return error == 0;
}

static bool is_too_long(const char *line, size_t len) {
    return len > MAX_LINE + 1 || (len > MAX_LINE && line[MAX_LINE] != '\r');
}

/* All the lines that have come together make one message. */
static size_t hear(gyre_conn *conn, const void *bytes, size_t len) {
    const char *text = bytes;
    size_t whole = 0;
    const char *end;
    while ((end = memchr(text + whole, '\n', len - whole)) &&
           !is_too_long(text + whole, (size_t)(end - text) - whole)) {
        whole = (size_t)(end - text) + 1;
    }
    if (whole > 0) {
        return say(conn, text, whole) ? whole : 0;
    }
    if (end || is_too_long(text, len)) {
        static const char complaint[] = "gyre-chat: a line may have at most 65536 bytes\n";
        (void)!gyre_conn_write(conn, complaint, sizeof complaint - 1);
        dismiss(conn);
    }
    return 0;
}

static void hear_last_words(gyre_conn *conn) {
    struct client *client = gyre_conn_data(conn);
    client->has_sent_eof = true;
    const void *bytes;
    size_t len = gyre_conn_peek(&bytes, conn);
    if (len == 0 || say(conn, bytes, len)) {
        dismiss(conn);
    }
}

static void resume_talkers(gyre_loop *loop, void *context) {
    (void)context;
    struct hall *hall = gyre_loop_data(loop);
    for (struct client *each = hall->ring.next, *next; each != &hall->ring; each = next) {
        next = each->next;
        if (each->awaits_room) {
            each->awaits_room = false;
            gyre_conn_resume(each->conn);
            if (each->has_sent_eof) {
                hear_last_words(each->conn);
            }
        }
    }
}

/* ---- The server ---- */

static struct hall *open_halls(gyre_group *group) {
    gyre_broadcast_options options = {.on_message = pass_on, .on_room = resume_talkers};
    struct hall *halls = calloc(gyre_group_size(group), sizeof *halls);
    if (!halls || gyre_broadcast_new(&broadcast, group, &options) < 0) {
        die("out of memory");
    }
    for (size_t i = 0; i < gyre_group_size(group); i++) {
        halls[i].ring.next = halls[i].ring.previous = &halls[i].ring;
        gyre_loop_set_data(gyre_group_loop(group, i), &halls[i]);
    }
    return halls;
}

/* The first signal drains, and a second cuts the drain short. */
static void shut_down(gyre_loop *loop, int number, void *group) {
    (void)loop;
    (void)number;
    static bool is_draining;
    if (is_draining) {
        gyre_group_stop(group);
    }
    is_draining = true;
    gyre_group_drain(group, GYRE_SEC(5));
}

static void serve(gyre_group *group, const char *address, const gyre_conn_options *conn) {
    const gyre_listen_options options = {
        .on_error = log_accept_error,
        .on_draining = dismiss,
        .inherit = "*", /* sockets from a supervisor take the place of the address */
    };
    gyre_address bound;
    check_listen(gyre_group_listen(&bound, group, address, conn, &options), address);

    gyre_loop *first = gyre_group_loop(group, 0);
    check_serving(gyre_signal_start(NULL, first, SIGINT, shut_down, group));
    check_serving(gyre_signal_start(NULL, first, SIGTERM, shut_down, group));
    check_serving(gyre_group_start(group));
    announce(first, &bound);
    log_notify_error(gyre_notify_ready());
    check_serving(gyre_group_join(group));
}

int main(int argc, char **argv) {
    gyre_conn_options conn = {
        .on_open = welcome,
        .on_data = hear,
        .on_eof = hear_last_words,
        .on_drain = stop_waiting_for,
        .on_close = forget,
        .high_mark = MAX_UNSENT,
        .notsent_lowat = MAX_UNSENT,
    };
    const char *address;
    size_t threads;
    const struct flag flags[] = {
        {"listen", "ADDRESS", "where to listen; port 0 picks one", "127.0.0.1:7001",
         .text = &address},
        {"stall", "DURATION", "drop a reader that takes nothing for this long", "2s",
         .timeout = &conn.write_timeout},
        {"threads", "N", "loops to run; 0 means one for each CPU", "1", .count = &threads},
        {0},
    };
    parse_command_line(argc, argv, &(struct command){summary, .flags = flags});

    gyre_group *group = NULL;
    const gyre_loop_options options = {.receive_buffer_size = RECEIVE_SIZE};
    check_loop(gyre_group_new(&group, prepare_for_threads(threads), &options));
    struct hall *halls = open_halls(group);
    serve(group, address, &conn);
    gyre_group_free(group);
    free(halls);
    return EXIT_SUCCESS;
}
