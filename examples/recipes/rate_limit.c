/* A rate limit for each client address, kept on the wheel. Usage: rate_limit ADDRESS
 *
 * Every line that a client sends is a request, and is answered "ok" or "wait N ms".
 *
 * Each request adds INTERVAL to its client's debt, which passing time pays off. The debt is simply
 * the TTL of a cache entry: nothing refills buckets, and the wheel forgets whoever owes nothing. */
#include <gyre/gyre.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define INTERVAL GYRE_MS(100) /* ten requests a second, */
#define BURST 5               /* of which this many may come at once */

/* Counts a request and returns 0, or returns how long it has to wait. */
static gyre_ns admit(gyre_cache *debts, const char *client, size_t len) {
    gyre_ns debt;
    if (gyre_cache_remaining(&debt, debts, client, len) < 0) {
        debt = 0;
    }
    gyre_ns excess = debt + INTERVAL - BURST * INTERVAL;
    if (excess > 0) {
        return excess;
    }
    return gyre_cache_set(debts, client, len, NULL, debt + INTERVAL) < 0 ? INTERVAL : 0;
}

static size_t on_data(gyre_conn *conn, const void *bytes, size_t len) {
    const char *newline = memchr(bytes, '\n', len);
    if (!newline) {
        return 0;
    }
    gyre_address peer;
    if (gyre_conn_peer_address(&peer, conn) < 0) {
        gyre_conn_abort(conn);
        return len;
    }
    /* Without the port, which is new with each connection. On the open internet, key IPv6 clients
     * by their first 64 bits: each has all of the rest to choose from. */
    char client[GYRE_ADDRESS_TEXT_SIZE];
    const char *port = strrchr(gyre_address_format(client, &peer), ':');
    gyre_ns wait = admit(gyre_conn_context(conn), client, port ? (size_t)(port - client) : 0);

    char answer[32] = "ok\n";
    if (wait > 0) {
        (void)snprintf(answer, sizeof answer, "wait %" PRId64 " ms\n", (wait - 1) / GYRE_MS(1) + 1);
    }
    if (gyre_conn_write(conn, answer, strlen(answer)) < 0) {
        gyre_conn_abort(conn);
    }
    return (size_t)(newline - (const char *)bytes) + 1;
}

static void check(int error, const char *what) {
    if (error < 0) {
        (void)fprintf(stderr, "cannot %s: %s\n", what, gyre_strerror(error));
        exit(EXIT_FAILURE);
    }
}

int main(int argc, char **argv) {
    if (argc != 2) {
        (void)fputs("usage: rate_limit ADDRESS, such as 127.0.0.1:7000\n", stderr);
        return EXIT_FAILURE;
    }
    gyre_loop *loop;
    check(gyre_loop_new(&loop, NULL), "make a loop");

    /* Past this many debtors, the one that was admitted longest ago is forgiven. */
    gyre_cache *debts;
    check(gyre_cache_new(&debts, loop, &(gyre_cache_options){.max_entries = 100000}),
          "make the cache");

    gyre_conn_options conn = {
        .on_data = on_data,
        .context = debts,
        .idle_timeout = GYRE_SEC(60),
        .max_input = 1024,
    };
    gyre_listener *listener;
    check(gyre_listen(&listener, loop, argv[1], &conn, NULL), "listen");
    printf("port %d\n", gyre_listener_port(listener));
    (void)fflush(stdout);

    check(gyre_loop_run(loop), "run");
    gyre_loop_free(loop);
    return EXIT_SUCCESS;
}
