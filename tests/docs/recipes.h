/* What the manual's listings need, and those of their names that recipes_server.c uses. */
#ifndef TESTS_DOCS_RECIPES_H
#define TESTS_DOCS_RECIPES_H

#include <gyre/gyre.h>

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

extern const gyre_filter flip_filter;

gyre_conn_options upload_options(FILE *sink);
gyre_conn_options proxy_options(char *upstream_address);
int send_file(gyre_conn *conn, int fd, uint64_t size);
int publish(gyre_conn *const *subscribers, size_t count, const void *bytes, size_t len);
int sort_into(FILE *sink, gyre_loop *loop, const char *text);
void schedule_daily(gyre_loop *loop, gyre_timer *timer, FILE *log);

#endif
