/* What the networking tests share: a record of callbacks, plain sockets as peers, and addresses
 * that no other process uses. */
#ifndef TESTS_NET_FIXTURE_H
#define TESTS_NET_FIXTURE_H

#include "support/suite.h"

#include <gyre/udp.h>

/* What happened to the connections made with `recording`, whose context this is. */
struct record {
    size_t opens, closes;
    gyre_conn *latest; /* the last to open */
    gyre_close_reason reason;
    int error;
    char input[64]; /* as a string */
};

gyre_conn_options recording(struct record *record);
struct record *record_of(gyre_conn *conn);

gyre_listener *listen_on(gyre_loop *loop, const char *address, struct record *record,
                         gyre_listen_options options);

/* Takes enough turns to serve what is ready, without moving the virtual clock. */
void serve(gyre_loop *loop);

gyre_stats stats_of(const gyre_loop *loop);

/* ---- Addresses ---- */

struct text {
    char text[GYRE_ADDRESS_TEXT_SIZE];
};

gyre_address parsed(const char *text);
struct text text_of(const gyre_address *address);
struct text with_port(const char *host, const gyre_address *address);
gyre_address address_of(int fd);

/* `unix:/path` and `unix:@name`, different for each call; and the path in the first. */
struct text fresh_path(void);
struct text fresh_abstract_name(void);
const char *path_in(const struct text *address);
bool file_exists(const struct text *address);

/* Skips the test on a host without ::1. Call it before anything is opened. */
void need_ipv6(void);

/* ---- Plain, blocking sockets ---- */

int bound_socket(const char *address, int type);
int listening_socket(const char *address, int backlog);
int client_of(const gyre_address *address);

/* 0 or a negative errno, from a connect to a stream address. */
int try_connect(const gyre_address *address);

/* A TCP address, and the socket that keeps other processes off it. */
struct port {
    int fd;
    gyre_address address;
};

struct port refusing_port(const char *address);
struct port listening_port(const char *address);

/* One that never answers, its backlog being full. */
struct port silent_port(const char *address);

void send_text(int fd, const char *text);
bool is_readable(int fd);

/* These take turns of `loop`, unless it is NULL, while they wait. The last returns 0 for EOF, or
 * the negative errno. */
int accept_from(gyre_loop *loop, int listening_fd);
void expect_text(gyre_loop *loop, int fd, const char *text);
int await_end(gyre_loop *loop, int fd);

int socket_option(int fd, int level, int option);
bool is_taken_over(int fd); /* non-blocking and close-on-exec */

#endif
