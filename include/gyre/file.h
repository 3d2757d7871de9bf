/* Files as connections, for logs, journals and uploads. Loop thread only.
 *
 * A file connection is written, read, paused, relayed and closed with the calls of conn.h. Threads
 * named gyre-file make every call that may wait for a disk, the close too. They are not the job
 * threads. A loop starts up to 128 for files that are synced and 16 for the rest, and a file uses
 * one at a time. On the virtual clock there are none, and a disk takes no time.
 *
 * Accepted writes are not lost silently. gyre_loop_run and a group's drain wait for them, and
 * gyre_loop_free waits while it writes what is left. A file that is open for writing and has
 * nothing left to write holds up neither a run nor a drain, so a log can simply stay open. Nor do
 * its timeouts and delayed calls.
 *
 * on_close runs after the descriptor has been closed, so gyre_conn_fd fails there. GYRE_CLOSE_DONE
 * says that every byte was written and that the close succeeded. If a read, a write, a sync or the
 * close fails, the reason is GYRE_CLOSE_ERROR, with an error such as -ENOSPC, -EIO or -EFBIG. No
 * SIGXFSZ is raised. */
#ifndef GYRE_FILE_H
#define GYRE_FILE_H

#include <gyre/conn.h>

GYRE_BEGIN_DECLS

/* Makes a connection of a regular file, a block device, or a device such as /dev/null. On success
 * gyre owns `fd`, which becomes close-on-exec. `out` may be NULL.
 *
 * The connection goes one way, from the descriptor's position on; O_APPEND works as usual. With
 * O_RDONLY it reads, and closes after on_eof. With O_WRONLY it writes, until you close it or shut
 * it down. With O_RDWR it reads if the options have an on_data, and otherwise writes.
 *
 * It has no timeouts by default. gyre_conn_abort drops the output that no thread has taken yet,
 * and on_close follows when the call that is under way has returned.
 * -EBADF: `fd` is not open. -EINVAL: `fd` is of another kind or has O_DIRECT, or a bad option. */
GYRE_API int gyre_conn_adopt_file(gyre_conn **out, gyre_loop *loop, int fd,
                                  const gyre_conn_options *conn);

/* Makes everything that was written before this call durable, with fdatasync. After a successful
 * call `done`, unless NULL, runs exactly once, in the order of the calls and before on_close. Its
 * `error` is 0 if the bytes are durable, the file's error if that failed first, or -ECANCELED after
 * an abort. A failed sync ends the connection, and is never tried again.
 *
 * Syncs that wait together share one fdatasync. Each holds a small record until it is done, and
 * there is no limit, so bound them yourself. A close waits for them. A connection that has been
 * synced once is synced again before it closes, so its GYRE_CLOSE_DONE means durable. A new file's
 * name is durable only once you have synced its directory, in a job.
 *
 * -EINVAL: it is no file that is being written; or it has filters, which may hold bytes back, and
 * `done` is not NULL. -EPIPE: it is shut down, closing or closed. */
GYRE_API GYRE_MUST_CHECK int gyre_conn_sync(gyre_conn *conn, gyre_written_fn *done, void *data);

GYRE_END_DECLS

#endif
