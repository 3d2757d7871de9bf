/* Makes what a loop's connections share, and carries out what its policies say of them all. */
#ifndef GYRE_IO_CONN_DRIVER_CONNS_H
#define GYRE_IO_CONN_DRIVER_CONNS_H

#include "io/conn/state/profile.h"

/* Without making it the loop's. */
void gyre__conns_init(struct gyre__conns *conns, gyre_loop *loop, size_t max_buffered);

/* -ENOMEM, -ECANCELED. */
int gyre__conns_get(struct gyre__conns **out, gyre_loop *loop);

/* Checks the options, and gives one reference to a profile with them. -EINVAL, and as above. */
int gyre__conns_profile(struct gyre__profile **out, gyre_loop *loop,
                        const gyre_conn_options *options, struct gyre__origin origin);

/* Whether the loop has a connection, other than files with nothing left to write. */
bool gyre__conns_are_at_work(const gyre_loop *loop);

#endif
