/* What a worker thread is to do with a file in one trip: read, or write and then sync and close. */
#ifndef GYRE_IO_TRANSPORT_DISK_REQUEST_H
#define GYRE_IO_TRANSPORT_DISK_REQUEST_H

#include <gyre/base.h>

enum {
    GYRE__MOST_EXTENTS = 128
};

/* Bytes to write: in memory, in another file, or in a pipe that holds them all already. */
struct gyre__extent {
    const void *bytes; /* or NULL */
    size_t len;
    uint64_t offset;
    int fd;
    bool is_pipe;
};

struct gyre__disk_request {
    void *buffer; /* to read into, or NULL */
    size_t buffer_size;
    const struct gyre__extent *extents;
    size_t extent_count;
    bool syncs;
    bool closes; /* whatever has failed before */

    /* The results. Nothing is written or synced after the first error. */
    bool has_synced;
    int error;
    size_t moved; /* bytes read or written */
};

#endif
