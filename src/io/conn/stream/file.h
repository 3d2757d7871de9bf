/* Takes the bytes of a file piece without making the loop wait for a disk. */
#ifndef GYRE_IO_CONN_STREAM_FILE_H
#define GYRE_IO_CONN_STREAM_FILE_H

#include "io/conn/state/conn.h"

/* Whether the rest of the piece is read and sent as memory is. Otherwise it goes by sendfile. */
static inline bool gyre__file_is_copied(const struct gyre__piece *file) {
    return file->end - file->start <= GYRE__SCRATCH_SIZE || file->refuses_sendfile;
}

/* Reads up to `len` bytes from the front of the piece, and returns how many.
 * -EINPROGRESS: that might wait for a disk. -ENODATA: the file is too short. */
ssize_t gyre__file_read(struct gyre__piece *file, void *to, size_t len);

/* Whether some of the next `len` bytes can go by sendfile without a wait, and then the sending of
 * those. That gives -EINTR if the piece turns out to need copying. */
bool gyre__file_is_ready(struct gyre__piece *file, size_t len);
ssize_t gyre__file_send(gyre_conn *conn, struct gyre__piece *file, size_t len);

/* Acts on an error from reading the file at the front of the queue. After -EINPROGRESS a job
 * fetches the bytes and then unsettles the connection, and any other error ends it. */
void gyre__conn_file_failed(gyre_conn *conn, int error);

/* Gives up the job, if there is one. Afterwards nothing uses the lent descriptor. */
void gyre__conn_stop_fetching(gyre_conn *conn);

#endif
