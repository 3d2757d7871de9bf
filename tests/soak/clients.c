/* The clients: non-blocking sockets that act at set times, and owe nothing to gyre. */
#include "soak/soak.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#define HURRIED_PAUSE GYRE_MS(300)

enum {
    LARGEST_PIECE = 512,
    SIP = 8 * 1024,
    ARRIVALS_PER_STEP = 64,
};

static const struct habit {
    const char *name;
    unsigned percent;
    uint32_t least_length; /* up to twice as much */
    uint16_t gain;
    gyre_ns longest_pause;
} habits[MANNERS] = {
    [IDLER] = {"idle", 50, 600, 1, GYRE_SEC(10)},
    [TALKER] = {"talking", 10, 3000, 1, GYRE_SEC(1)},
    [HALF_CLOSER] = {"half-closing", 12, 200, 64, GYRE_SEC(1)},
    [SLOW_READER] = {"reading slowly", 3, 500, 256, GYRE_SEC(1)},
    [RESETTER] = {"resetting", 15, 300, 16, GYRE_SEC(5)},
    [STALLER] = {"stalling", 8, 100, 1, GYRE_SEC(1)},
    [NON_READER] = {"not reading", 2, 200, 512, GYRE_SEC(1)},
};

struct client {
    gyre_ns next_step; /* 0 while the slot is free */
    struct plan plan;
    int fd;
    size_t sent; /* the plan included */
    size_t received;
    gyre_ns progressed;
    gyre_ns spoke; /* taken before the last send, so that no silence is underestimated */
    gyre_ns longest_silence;
};

static struct {
    struct client slots[CLIENTS];
    const struct board *board;
    uint64_t random;
    size_t finished[MANNERS];
    size_t late_talkers;
} clients;

static size_t request_size(const struct client *client) {
    return sizeof client->plan + client->plan.length;
}

static size_t reply_size(const struct client *client) {
    return (size_t)client->plan.length * client->plan.gain;
}

static const char *name_of(const struct client *client) {
    return habits[client->plan.manner].name;
}

static void set_option(const struct client *client, int option, const void *value, socklen_t size) {
    check(setsockopt(client->fd, SOL_SOCKET, option, value, size) == 0, "setsockopt: %s",
          strerror(errno));
}

/* ---- Arriving ---- */

static struct plan draw_plan(void) {
    uint16_t manner = 0;
    for (uint64_t lot = random_below(&clients.random, 100); lot >= habits[manner].percent;) {
        lot -= habits[manner++].percent;
    }
    uint32_t least = habits[manner].least_length;
    uint32_t length = least + (uint32_t)random_below(&clients.random, least);
    return (struct plan){random_next(&clients.random), length, habits[manner].gain, manner};
}

static void arrive(struct client *client) {
    gyre_ns now = real_now();
    *client = (struct client){.next_step = now, .plan = draw_plan(), .progressed = now};
    client->spoke = now;
    client->fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    check(client->fd >= 0, "socket: %s", strerror(errno));
    set_option(client, SO_RCVBUF, &(int){SMALL_SOCKET_BUFFER}, sizeof(int));
    const gyre_address *to = &clients.board->addresses[client->plan.key % LISTENERS];
    check(connect(client->fd, (const struct sockaddr *)&to->storage, to->length) == 0 ||
              errno == EINPROGRESS,
          "connect: %s", strerror(errno));
}

/* ---- Talking ---- */

static void note_silence(struct client *client) {
    gyre_ns silence = real_now() - client->spoke;
    if (silence > client->longest_silence) {
        client->longest_silence = silence;
    }
}

static bool sends_in_one_go(const struct client *client) {
    return client->plan.manner == HALF_CLOSER || client->plan.manner == STALLER ||
           client->plan.manner == NON_READER;
}

/* A connection that has ended shows in the receive that follows. */
static void send_piece(struct client *client) {
    unsigned char request[8 * 1024];
    size_t left = request_size(client) - client->sent;
    size_t len = sends_in_one_go(client) ? left : 1 + random_below(&clients.random, LARGEST_PIECE);
    len = len < left ? len : left;
    memcpy(request, &client->plan, sizeof client->plan);
    stream_fill(request + sizeof client->plan, client->plan.length, client->plan.key, 0);
    gyre_ns before = real_now();
    ssize_t sent = send(client->fd, request + client->sent, len, MSG_NOSIGNAL);
    if (sent <= 0) {
        return;
    }
    note_silence(client);
    client->spoke = client->progressed = before;
    client->sent += (size_t)sent;
    if (client->plan.manner == HALF_CLOSER && client->sent == request_size(client)) {
        check(shutdown(client->fd, SHUT_WR) == 0, "shutdown: %s", strerror(errno));
    }
}

/* Returns as recv does, with a negative errno. */
static long sip(struct client *client) {
    char bytes[SIP];
    long result = or_errno(recv(client->fd, bytes, sizeof bytes, 0));
    if (result > 0) {
        size_t len = (size_t)result;
        check(client->received + len <= reply_size(client) &&
                  stream_matches(bytes, len, ~client->plan.key, client->received),
              "a client (%s) got wrong bytes after %zu of %zu", name_of(client), client->received,
              reply_size(client));
        client->received += len;
        client->progressed = real_now();
    }
    return result;
}

static long take_reply(struct client *client, bool hurried) {
    if (client->plan.manner == NON_READER && poll(&(struct pollfd){.fd = client->fd}, 1, 0) <= 0) {
        return -EAGAIN;
    }
    long result;
    do {
        result = sip(client);
    } while (result > 0 && (hurried || client->plan.manner != SLOW_READER));
    return result > 0 ? -EAGAIN : result;
}

/* ---- Leaving ---- */

/* `ending` is 0 for EOF, or a negative errno. */
static bool is_right_ending(struct client *client, long ending) {
    bool whole = ending == 0 && client->received == reply_size(client);
    bool timed_out = real_now() - client->spoke >= SHORT_TIMEOUT;
    switch (client->plan.manner) {
    case HALF_CLOSER:
        return whole;
    case STALLER:
        return whole && timed_out;
    case NON_READER:
        return ending == -ECONNRESET && timed_out;
    case TALKER: /* a busy machine can make it late; the margin is for the kernel's own delays */
        note_silence(client);
        clients.late_talkers += !whole;
        return whole || client->longest_silence >= SHORT_TIMEOUT * 2 / 3;
    default:
        return false;
    }
}

static bool has_had_enough(const struct client *client) {
    switch (client->plan.manner) {
    case IDLER:
    case TALKER:
    case SLOW_READER:
        return client->received == reply_size(client);
    case RESETTER:
        return client->sent == request_size(client);
    default:
        return false;
    }
}

static void leave(struct client *client) {
    if (client->plan.manner == RESETTER) {
        set_option(client, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    }
    close(client->fd);
    clients.finished[client->plan.manner]++;
    client->next_step = 0;
}

static void step(struct client *client, bool hurried) {
    if (client->sent < request_size(client)) {
        send_piece(client);
    }
    long result = take_reply(client, hurried);
    check(result == -EAGAIN || is_right_ending(client, result),
          "a client (%s) got %s after %zu bytes of %zu, %lld ms after its last send",
          name_of(client), result == 0 ? "EOF" : strerror((int)-result), client->received,
          reply_size(client), (long long)((real_now() - client->spoke) / GYRE_MS(1)));
    if (result != -EAGAIN || has_had_enough(client)) {
        leave(client);
        return;
    }
    gyre_ns now = real_now();
    check(now - client->progressed < PATIENCE, "a client (%s) is stuck after %zu bytes of %zu",
          name_of(client), client->received, reply_size(client));
    gyre_ns longest = hurried ? HURRIED_PAUSE : habits[client->plan.manner].longest_pause;
    client->next_step = now + (gyre_ns)random_below(&clients.random, (uint64_t)longest);
}

/* ---- All of them ---- */

void clients_begin(const struct board *board, uint64_t seed) {
    clients.board = board;
    clients.random = seed;
}

size_t clients_step(bool winding_down) {
    gyre_ns now = real_now();
    size_t arrivals = winding_down ? 0 : ARRIVALS_PER_STEP;
    size_t left = 0;
    for (struct client *client = clients.slots; client < clients.slots + CLIENTS; client++) {
        if (client->next_step == 0 && arrivals > 0) {
            arrivals--;
            arrive(client);
        }
        if (client->next_step != 0 && client->next_step <= now) {
            step(client, winding_down);
        }
        left += client->next_step != 0;
    }
    return left;
}

void clients_report(void) {
    for (size_t manner = 0; manner < MANNERS; manner++) {
        say("%8zu clients %s", clients.finished[manner], habits[manner].name);
    }
    say("%8zu of those talking were themselves late, and timed out", clients.late_talkers);
}
