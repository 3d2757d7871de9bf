/* Connections over what is no socket. */
#ifndef GYRE_IO_CONN_ADOPT_H
#define GYRE_IO_CONN_ADOPT_H

#include <gyre/conn.h>

/* Makes a connection of a non-blocking pipe or terminal, which it owns on success. One that is
 * open for reading alone refuses writes, and ends once its EOF has been passed on. One that is open
 * for writing alone ends after its shutdown, or with -EPIPE when its reader has gone. Neither
 * lingers. Errors as for gyre_conn_adopt's options. */
int gyre__conn_adopt_pipe(gyre_conn **out, gyre_loop *loop, int fd,
                          const gyre_conn_options *options, size_t options_size);

#endif
