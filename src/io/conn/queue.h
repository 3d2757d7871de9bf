/* A connection's queue of output: copied chunks and loans, in order. A zeroed queue is empty, and
 * an empty one holds no memory. Queued bytes never move, so more can be added during a send. */
#ifndef GYRE_IO_CONN_QUEUE_H
#define GYRE_IO_CONN_QUEUE_H

#include <gyre/conn.h>
#include <sys/uio.h>

struct gyre__chunk;

struct gyre__output {
    struct gyre__chunk *first, *last;
    size_t size;
};

/* Spare chunks of one loop, so that steady traffic allocates nothing. At most 4 MiB. */
struct gyre__chunk_cache {
    struct gyre__chunk *first;
    size_t count;
    size_t in_use; /* chunks of the same size that are in queues */
};

/* A borrowed buffer's way back to its owner. */
struct gyre__loan {
    gyre_written_fn *done;
    void *data;
};

/* These two queue everything or, with -ENOMEM, nothing. */
int gyre__output_copy(struct gyre__output *output, struct gyre__chunk_cache *cache,
                      const void *bytes, size_t len);
int gyre__output_lend(struct gyre__output *output, const void *bytes, size_t len,
                      struct gyre__loan loan);

/* Describes the front of the queue in up to `max` pieces, and returns how many. */
size_t gyre__output_gather(struct iovec *pieces, size_t max, const struct gyre__output *output);

/* Drops `len` bytes from the front. Loans among them stay until they are taken. */
void gyre__output_consume(struct gyre__output *output, struct gyre__chunk_cache *cache, size_t len);

/* How many loans at the front of the queue have nothing left to send. */
size_t gyre__output_spent_loans(const struct gyre__output *output);

/* Removes the first of those. */
struct gyre__loan gyre__output_take_loan(struct gyre__output *output,
                                         struct gyre__chunk_cache *cache);

void gyre__chunk_cache_clear(struct gyre__chunk_cache *cache);

#endif
