/* Many connections on one loop, each with a record of what it has seen. */
#ifndef TESTS_LOAD_THRONG_H
#define TESTS_LOAD_THRONG_H

#include "conn/wire.h"

#define READ_QUOTA (64 * KIB)

struct member {
    gyre_conn *conn; /* NULL after on_close */
    struct peer peer;
    size_t received;
    size_t largest_offer;
    gyre_close_reason reason;
};

struct throng {
    gyre_loop *loop;
    size_t size, opened, closed;
    size_t received;
    struct member members[];
};

/* `size` open connections over Unix sockets, on a loop with the virtual clock. on_data defaults to
 * count_input. Skips the test if the process may not have that many descriptors. */
struct throng *throng_new(size_t size, gyre_loop_options loop_options, gyre_conn_options options);

/* The same, but it has not taken a turn yet, and so belongs to no thread. */
struct throng *throng_prepare(size_t size, gyre_loop_options loop_options,
                              gyre_conn_options options);

/* Frees the loop too, unless that has been set to NULL. */
void throng_free(struct throng *throng);

struct throng *throng_of(const gyre_conn *conn);
size_t count_input(gyre_conn *conn, const void *bytes, size_t len);

void take_turns(const struct throng *throng, int count);

/* Every peer reads what has reached it. Returns how many found something. */
size_t peers_read(struct throng *throng);

#endif
