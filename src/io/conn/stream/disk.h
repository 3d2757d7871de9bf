/* The ways in and out for a transport whose calls wait for a disk. A connection has one request at
 * a time with a worker thread, which reads the queue's bytes where they are. So the connection
 * cannot be freed, or its output dropped, until the request is back. */
#ifndef GYRE_IO_CONN_STREAM_DISK_H
#define GYRE_IO_CONN_STREAM_DISK_H

#include "io/conn/state/conn.h"

/* Makes the connection's part, once its direction is set. -ENOMEM. */
int gyre__disk_provide(gyre_conn *conn);

/* Whether a request is under way. Its return unsettles the connection. */
bool gyre__disk_is_busy(const gyre_conn *conn);

/* As a transport's `read`. With -EAGAIN, a request is under way. */
ssize_t gyre__disk_read(gyre_conn *conn, void *to, size_t len);

/* Whether a small write that nobody waits for is put off, because the last one has only just begun.
 * If so, the connection settles again when its time has come. */
bool gyre__disk_gathers(gyre_conn *conn);

/* Starts to write up to `most` bytes from the front of `queue`, with any sync that they complete.
 * `written` is told how many the file has taken. */
typedef void gyre__disk_written_fn(gyre_conn *conn, size_t len);
void gyre__disk_write(gyre_conn *conn, const struct gyre__queue *queue, uint64_t most,
                      gyre__disk_written_fn *written);

/* After sending: starts a sync that no write has taken along, or lets a file with nothing left to
 * write rest. It then keeps neither the loop nor a drain going. */
void gyre__disk_follow_up(gyre_conn *conn);

/* For a connection that has ended and will write no more: starts the last sync, and the close. */
void gyre__disk_close(gyre_conn *conn);

/* Runs the callbacks of the syncs that have succeeded; once the file is closed, of the rest too. */
void gyre__disk_report_syncs(gyre_conn *conn);

#endif
