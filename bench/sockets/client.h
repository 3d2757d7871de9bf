/* What the load programs share: requests, and blocking connections to a server on loopback. */
#ifndef BENCH_SOCKETS_CLIENT_H
#define BENCH_SOCKETS_CLIENT_H

#include "common/bench.h"

enum {
    CLIENT_MAX_CONNECTIONS = 19000,
    CLIENT_MAX_REQUEST = 64 * 1024,
    CLIENT_SMALL_REQUEST = 64,
    CLIENT_PATIENCE_SEC = 20, /* a server that is silent for this long has failed */
};

/* From the server's first line; both are required. */
extern int64_t client_port, client_server_pid;

/* If the server is a proxy, the listening socket that it connects to; otherwise -1. The load plays
 * both ends, since a separate upstream would need a third core. */
extern int64_t client_upstream_fd;

/* clang-format off */
#define CLIENT_OPTIONS \
    {"port", "the server's, on 127.0.0.1", &client_port, 1, UINT16_MAX, NULL}, \
    {"pid", "the server's", &client_server_pid, 1, INT32_MAX, NULL}
#define CLIENT_UPSTREAM_OPTION \
    {"upstream-fd", "inherited: a listener that the server relays to", &client_upstream_fd, 0, \
     INT32_MAX, NULL}
/* clang-format on */

/* Call after reading the options. Ends the process if it still runs long after `planned`. */
void client_init(int64_t planned);

int client_connect(void);

/* The far end of the connection that was made last. */
int client_accept_upstream(void);

/* Makes closing `fd`, or exiting, a reset, which leaves no port in TIME_WAIT for later runs. */
void client_reset_on_close(int fd);

/* CLIENT_MAX_REQUEST random bytes that stay valid, and differ from call to call. */
const char *client_next_request(void);

void client_check_reply(const char *reply, const char *expected, size_t size);

/* The two halves of a round trip of CLIENT_SMALL_REQUEST bytes. */
const char *client_send(int fd);
void client_await(int fd, const char *request);

/* Sorts them, and ends the line of results with their percentiles. */
void client_report_latencies(int64_t *latencies, size_t count);

#endif
