/* The ends of a TLS connection under test: gyre's, and one that is plain OpenSSL. */
#ifndef TESTS_TLS_ENDS_H
#define TESTS_TLS_ENDS_H

#include "conn/wire.h"
#include "tls/certs.h"

/* ---- gyre's end, with a record of its callbacks ---- */

struct end {
    gyre_conn *conn; /* NULL after on_close */
    int readies, eofs, closes;
    size_t received;
    char text[256]; /* the first of what was received */
    gyre_close_reason reason;
    int error;
    char failure[GYRE_TLS_WHY_SIZE];
};

struct end *end_of(const gyre_conn *conn);

/* Adds the filter, and the recording for those callbacks that `options` leaves unset. */
gyre_conn_options end_options(struct end *end, gyre_tls *tls, gyre_conn_options options);

/* Adopts one socket of a new TCP pair, and returns the other. */
int adopt_end(struct end *end, gyre_loop *loop, gyre_tls *tls, gyre_conn_options options);

size_t end_receive(gyre_conn *conn, const void *bytes, size_t len);
size_t end_echo(gyre_conn *conn, const void *bytes, size_t len);
void end_note_eof(gyre_conn *conn);
void end_say(const struct end *end, const char *text);
const gyre_tls_info *end_info(const struct end *end);

/* Takes turns until on_close has run, and checks how it ended. */
void expect_ending(gyre_loop *loop, const struct end *end, gyre_close_reason reason);
void expect_failure(gyre_loop *loop, const struct end *end, int error, const char *cause);

/* ---- Two of them: a listener on loopback, and one client at a time ---- */

struct link {
    gyre_loop *loop;
    int port;
    const char *name; /* for gyre_tls_conn_set_name, unless NULL */
    struct end server, client;
};

/* On a new loop with the virtual clock. The server echoes. */
void link_open(struct link *link, gyre_tls *server);

/* Frees the loop and then both sides' settings, and leaves all three NULL. */
void link_close(struct link *link, gyre_tls **server, gyre_tls **client);

/* Closes the last client, and connects another to `host`, which means 127.0.0.1. Returns whether a
 * greeting came back; if not, both ends have closed. */
bool link_call(struct link *link, gyre_tls *client, const char *host);

/* ---- OpenSSL's end. Nothing that it writes leaves until the test says so. ---- */

struct remote {
    SSL *ssl;
    size_t received;
    char text[256];
    int fd;
    bool saw_close_notify, saw_fin;
    int alert;        /* the reason code of OpenSSL's error */
    int socket_error; /* the first errno */
};

/* A client that verifies nothing, or a server that shows test_leaf. */
void remote_open(struct remote *remote, int fd, bool server, int version);
void remote_close(struct remote *remote);

/* Encrypts, or begins the handshake with no text. */
void remote_write(struct remote *remote, const void *bytes, size_t len);

/* Sends up to `max` of the bytes that OpenSSL has written; returns how many still wait. */
size_t remote_send(struct remote *remote, size_t max);

/* Reads and decrypts all that has come. */
void remote_receive(struct remote *remote);

#define EXCHANGE_UNTIL(loop, remote, condition)                                                    \
    STEP_UNTIL(loop, (remote_receive(remote), remote_send(remote, SIZE_MAX), (condition)))

#endif
