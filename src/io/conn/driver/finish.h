/* Carries out a connection's ending, and frees it. */
#ifndef GYRE_IO_CONN_DRIVER_FINISH_H
#define GYRE_IO_CONN_DRIVER_FINISH_H

#include <gyre/conn.h>

/* For one that has ended: makes the last send, runs on_close, closes the descriptor and destroys
 * it.
 */
void gyre__conn_finish(gyre_conn *conn);

/* Undoes gyre__conn_new. If it is unsettled its memory stays, as GYRE__LIFE_GONE, until it settles
 * and gyre__conn_release_memory is called. */
void gyre__conn_destroy(gyre_conn *conn);
void gyre__conn_release_memory(gyre_conn *conn);

void gyre__conn_free_parts(gyre_conn *conn);

#endif
