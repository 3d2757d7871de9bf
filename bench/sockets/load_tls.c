/* Loads a TLS echo server, checks its replies and measures it.
 *
 * A client's cryptography costs as much as the server's. So the load works in rounds: it prepares
 * what every connection will send, and then sends it all, which gives the server the batches of a
 * busy one. It polls rather than sleeps, so that the server never pays for waking it. */
#include "sockets/client.h"
#include "sockets/meter.h"
#include "sockets/tls.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    AT_ONCE = 32, /* handshakes */
    SETTLE_MS = 100,
};

struct conn {
    int fd;
    SSL *ssl; /* it reads the socket, but writes to memory */
    SSL_SESSION *session;
    const char *expected;
};

static SSL_CTX *ssl_ctx;
static int64_t count = 100, size = CLIENT_SMALL_REQUEST, warm_up_ms = 200, run_ms = 1000;
static const char *turns_path;

/* ---- One connection ---- */

static bool must_wait(const struct conn *conn, int result, const char *what) {
    tls_check(result > 0 || SSL_get_error(conn->ssl, result) == SSL_ERROR_WANT_READ, what);
    return result <= 0;
}

static void prepare_hello(struct conn *conn) {
    conn->ssl = SSL_new(ssl_ctx);
    tls_check(conn->ssl && SSL_set_session(conn->ssl, conn->session), "SSL_new");
    SSL_set_bio(conn->ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    must_wait(conn, SSL_connect(conn->ssl), "SSL_connect");
}

static void dial(struct conn *conn) {
    conn->fd = client_connect();
    bench_check_errno(setsockopt(conn->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)),
                      "TCP_NODELAY");
    bench_check_errno(fcntl(conn->fd, F_SETFL, O_NONBLOCK), "fcntl");
    SSL_set0_rbio(conn->ssl, BIO_new_socket(conn->fd, BIO_NOCLOSE));
}

static void send_prepared(const struct conn *conn) {
    BIO *output = SSL_get_wbio(conn->ssl);
    char *bytes;
    for (long left = BIO_get_mem_data(output, &bytes); left > 0;) {
        ssize_t sent = send(conn->fd, bytes, (size_t)left, 0);
        sent = sent < 0 && errno == EAGAIN ? 0 : bench_check_errno((int)sent, "send");
        bytes += sent;
        left -= sent;
    }
    (void)BIO_reset(output);
}

static void finish_handshake(const struct conn *conn) {
    while (must_wait(conn, SSL_connect(conn->ssl), "the handshake")) {
    }
    if (SSL_session_reused(conn->ssl) != (conn->session != NULL)) {
        bench_fail("the server did not resume a session");
    }
}

static void prepare_request(struct conn *conn) {
    conn->expected = client_next_request();
    tls_check(SSL_write(conn->ssl, conn->expected, (int)size) == size, "SSL_write");
}

static void await_reply(const struct conn *conn) {
    static char reply[CLIENT_MAX_REQUEST];
    for (int got = 0, result; got < size; got += result) {
        do {
            result = SSL_read(conn->ssl, reply + got, (int)size - got);
        } while (must_wait(conn, result, "reading a reply"));
    }
    client_check_reply(reply, conn->expected, (size_t)size);
}

/* ---- Rounds ---- */

static void echo_all(struct conn *conns, int64_t number) {
    for (int64_t i = 0; i < number; i++) {
        prepare_request(&conns[i]);
    }
    for (int64_t i = 0; i < number; i++) {
        send_prepared(&conns[i]);
    }
    for (int64_t i = 0; i < number; i++) {
        await_reply(&conns[i]);
    }
}

/* Each makes a handshake and one round trip. */
static void open_all(struct conn *conns, int64_t number) {
    for (int64_t i = 0; i < number; i++) {
        prepare_hello(&conns[i]);
    }
    for (int64_t i = 0; i < number; i++) {
        dial(&conns[i]);
        send_prepared(&conns[i]);
    }
    for (int64_t i = 0; i < number; i++) {
        finish_handshake(&conns[i]);
    }
    echo_all(conns, number);
}

/* Each exchanges close_notify, and keeps its session if it is to `resume`. */
static void close_all(struct conn *conns, int64_t number, bool resume) {
    for (int64_t i = 0; i < number; i++) {
        SSL_shutdown(conns[i].ssl);
        send_prepared(&conns[i]);
    }
    for (struct conn *conn = conns; conn < conns + number; conn++) {
        while (must_wait(conn, SSL_shutdown(conn->ssl), "awaiting close_notify")) {
        }
        SSL_SESSION_free(conn->session);
        conn->session = resume ? SSL_get1_session(conn->ssl) : NULL;
        SSL_free(conn->ssl);
        close(conn->fd);
    }
}

static struct conn *open_lasting(int64_t number) {
    struct conn *conns = bench_allocate((size_t)number, sizeof *conns);
    for (int64_t i = 0; i < number; i += AT_ONCE) {
        open_all(conns + i, number - i < AT_ONCE ? number - i : AT_ONCE);
    }
    for (int64_t i = 0; i < number; i++) {
        client_reset_on_close(conns[i].fd);
    }
    return conns;
}

/* ---- Measurements ---- */

/* `round` returns how many requests it made. */
static void meter_rounds(int64_t (*round)(struct conn *conns), struct conn *conns) {
    for (int64_t end = bench_now() + warm_up_ms * NS_PER_MS; round(conns), bench_now() < end;) {
    }
    meter_start();
    int64_t requests = 0, end = bench_now() + run_ms * NS_PER_MS;
    do {
        requests += round(conns);
    } while (bench_now() < end);
    meter_report(requests);
    putchar('\n');
}

static int64_t echo_round(struct conn *conns) {
    echo_all(conns, count);
    return count;
}

static int64_t full_round(struct conn *conns) {
    open_all(conns, AT_ONCE);
    close_all(conns, AT_ONCE, false);
    return AT_ONCE;
}

static int64_t resumed_round(struct conn *conns) {
    open_all(conns, AT_ONCE);
    close_all(conns, AT_ONCE, true);
    return AT_ONCE;
}

static void measure_idle(void) {
    /* What the first handshakes set up, and the buffers of a pool, are no cost per connection. */
    struct conn *first = open_lasting(2 * AT_ONCE);
    for (int i = 0; i < 16; i++) {
        echo_all(first, 2 * AT_ONCE);
    }
    int64_t before = bench_memory((pid_t)client_server_pid);
    open_lasting(count);
    poll(NULL, 0, SETTLE_MS);
    printf("bytes=%.1f\n",
           (double)(bench_memory((pid_t)client_server_pid) - before) / (double)count);
}

/* All the hellos go at once. Until the last is answered, an established client keeps asking. */
static void measure_storm(void) {
    if (!turns_path) {
        bench_fail("a storm needs --turns, and the server the same");
    }
    volatile int64_t *longest_turn = tls_map_longest_turn(turns_path);
    struct conn *regular = open_lasting(1), *crowd = bench_allocate((size_t)count, sizeof *crowd);
    for (int64_t i = 0; i < count; i++) {
        prepare_hello(&crowd[i]);
    }
    *longest_turn = 0;
    for (int64_t i = 0; i < count; i++) {
        dial(&crowd[i]);
        client_reset_on_close(crowd[i].fd);
    }
    for (int64_t i = 0; i < count; i++) {
        send_prepared(&crowd[i]);
    }
    int64_t longest_echo = 0;
    for (int64_t answered = 0; answered < count;) {
        int64_t asked_at = bench_now();
        echo_all(regular, 1);
        int64_t wait = bench_now() - asked_at;
        longest_echo = wait > longest_echo ? wait : longest_echo;
        while (answered < count &&
               poll(&(struct pollfd){crowd[answered].fd, POLLIN, 0}, 1, 0) > 0) {
            answered++;
        }
    }
    for (int64_t i = 0; i < count; i++) {
        finish_handshake(&crowd[i]);
    }
    echo_all(crowd, count);
    poll(NULL, 0, SETTLE_MS);
    printf("longest_turn_ms=%.2f longest_echo_ms=%.2f\n", (double)*longest_turn / NS_PER_MS,
           (double)longest_echo / NS_PER_MS);
}

int main(int argc, char **argv) {
    enum {
        ECHO,
        FULL,
        RESUMED,
        IDLE,
        STORM
    };
    static const char *const measures[] = {"echo", "full", "resumed", "idle", "storm", NULL};
    const char *measure = measures[ECHO];
    const struct bench_option options[] = {
        CLIENT_OPTIONS,
        {"measure", "echo, full or resumed handshakes, idle memory, or storm", .text = &measure},
        {"connections", "for echo, idle and storm", &count, 1, CLIENT_MAX_CONNECTIONS, NULL},
        {"size", "bytes in a request", &size, 1, CLIENT_MAX_REQUEST, NULL},
        {"warm-up-ms", "not measured", &warm_up_ms, 0, 60000, NULL},
        {"run-ms", "measured", &run_ms, 1, 240000, NULL},
        {"turns", "the server's file for its longest turn", .text = &turns_path},
        {0},
    };
    bench_parse(argc, argv, "Loads a TLS echo server, checks its replies and measures it.",
                options);
    size_t chosen = bench_choose(measure, measures);
    client_init((warm_up_ms + run_ms + count) * NS_PER_MS);
    meter_open((pid_t)client_server_pid);
    ssl_ctx = SSL_CTX_new(TLS_client_method());
    tls_fix_algorithms(ssl_ctx);

    static struct conn passing[AT_ONCE];
    if (chosen == ECHO) {
        meter_rounds(echo_round, open_lasting(count));
    } else if (chosen == FULL || chosen == RESUMED) {
        meter_rounds(chosen == FULL ? full_round : resumed_round, passing);
    } else {
        (chosen == IDLE ? measure_idle : measure_storm)();
    }
    return 0;
}
