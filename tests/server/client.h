/* A blocking client, and the echo server that it talks to. */
#ifndef TESTS_SERVER_CLIENT_H
#define TESTS_SERVER_CLIENT_H

#include "support/suite.h"

/* Its receives give up after 30 s. */
int client_connect(const gyre_address *address);

void client_send(int fd, const char *text);
void client_expect(int fd, const char *text);

/* Whether a receive would return at once. */
bool is_readable(int fd);

size_t echo(gyre_conn *conn, const void *bytes, size_t len);

#endif
