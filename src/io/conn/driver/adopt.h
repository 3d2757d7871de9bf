/* Connections over what is no socket. They are made in two steps, so that the one which can fail
 * comes before anything that cannot be undone. */
#ifndef GYRE_IO_CONN_DRIVER_ADOPT_H
#define GYRE_IO_CONN_DRIVER_ADOPT_H

#include <gyre/conn.h>
#include <sys/stat.h>

/* Errors as for gyre_conn_adopt's options. One of the calls below follows before the next turn. */
int gyre__conn_prepare(gyre_conn **out, gyre_loop *loop, const gyre_conn_options *options);

/* Gives it a non-blocking pipe or terminal, which it then owns; see gyre_conn_adopt_pipe. `mode` is
 * O_RDONLY, O_WRONLY or O_RDWR. */
void gyre__conn_open_pipe(gyre_conn *conn, int fd, int mode);

/* The same for a file, which goes one way even with O_RDWR. After an error, `fd` is still the
 * caller's and the connection has to be unprepared. */
int gyre__conn_open_file(gyre_conn *conn, int fd, bool prefers_reading);
bool gyre__is_file(const struct stat *status);

/* No callback runs. NULL is ignored. */
void gyre__conn_unprepare(gyre_conn *conn);

#endif
