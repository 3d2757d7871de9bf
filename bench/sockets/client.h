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

/* clang-format off */
#define CLIENT_OPTIONS \
    {"port", "the server's, on 127.0.0.1", &client_port, 1, UINT16_MAX, NULL}, \
    {"pid", "the server's", &client_server_pid, 1, INT32_MAX, NULL}
/* clang-format on */

/* Call after reading the options. Ends the process if it still runs long after `planned`. */
void client_init(int64_t planned);

int client_connect(void);

/* Makes closing `fd`, or exiting, a reset, which leaves no port in TIME_WAIT for later runs. */
void client_reset_on_close(int fd);

/* CLIENT_MAX_REQUEST random bytes that stay valid, and differ from call to call. */
const char *client_next_request(void);

void client_check_reply(const char *reply, const char *expected, size_t size);

/* The two halves of a round trip of CLIENT_SMALL_REQUEST bytes. */
const char *client_send(int fd);
void client_await(int fd, const char *request);

#endif
