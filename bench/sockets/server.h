/* What the echo servers share. Each listens on loopback, prints `port=N pid=N`, and serves until
 * it is killed or its time is up. */
#ifndef BENCH_SOCKETS_SERVER_H
#define BENCH_SOCKETS_SERVER_H

#include "common/bench.h"

enum {
    SERVER_IDLE_SEC = 60,
    SERVER_READ_SIZE = 64 * 1024,
};

/* From the command line, where 0 means any. Once listening, the port that was bound. */
extern int64_t server_port;

void server_init(int argc, char **argv);

/* Returns a listening, non-blocking socket. Connections inherit TCP_NODELAY and SO_KEEPALIVE from
 * it, so that every server has gyre's defaults for free. */
int server_listen(void);

/* Call once the server is ready. */
void server_announce(void);

/* How many of `available` bytes go into the next write: all, unless --write-size says fewer. */
size_t server_next_write(size_t available);

#endif
