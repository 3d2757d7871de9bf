/* A queue of output: pieces of any kind, in order. NULL is the empty queue, so an idle connection
 * holds none. Queued bytes never move, so more can be added during a send. */
#ifndef GYRE_IO_BUFFER_QUEUE_H
#define GYRE_IO_BUFFER_QUEUE_H

#include "io/buffer/block_pool.h"

#include <gyre/conn.h>
#include <sys/uio.h>

enum gyre__piece_kind {
    GYRE__PIECE_COPY = GYRE_PIECE_COPY, /* its bytes lie behind it */
    GYRE__PIECE_BORROWED = GYRE_PIECE_BORROWED,
    GYRE__PIECE_SHARED = GYRE_PIECE_SHARED,
    GYRE__PIECE_FILE = GYRE_PIECE_FILE,
    GYRE__PIECE_RETAINED, /* shared bytes between two pools, with a reference of their own */
    GYRE__PIECE_PIPE,     /* what a relay has spliced in */
};

enum {
    GYRE__MOST_READY = INT32_MAX
};

/* The way back to whoever waits for a piece to be sent. */
struct gyre__receipt {
    gyre_written_fn *done;
    void *data;
};

struct gyre__piece {
    struct gyre__piece *next;
    uint64_t start, end; /* what is left to send */
    enum gyre__piece_kind kind;
    uint32_t capacity; /* of a copy */
    union {
        const unsigned char *lent;
        struct gyre__shared_ref *ref;
        gyre_bytes *retained;
        struct {
            int fd;
            unsigned ready : 31; /* so many bytes from `start` can be had without a wait */
            bool refuses_sendfile : 1;
        };
        struct gyre__pipe pipe;
    };
    struct gyre__receipt receipt; /* a spent piece that has one stays until it is taken */
};

struct gyre__queue {
    struct gyre__piece *first, *last;
    uint64_t size;    /* bytes left to send */
    size_t held;      /* those of them that are not in files */
    size_t memory;    /* of its own blocks */
    bool is_filtered; /* it repeats bytes that another queue has counted */
};

static inline uint64_t gyre__queue_size(const struct gyre__queue *queue) {
    return queue ? queue->size : 0;
}

static inline size_t gyre__queue_held(const struct gyre__queue *queue) {
    return queue ? queue->held : 0;
}

static inline size_t gyre__queue_memory(const struct gyre__queue *queue) {
    return queue ? queue->memory : 0;
}

/* These queue everything or, with -ENOMEM, nothing. `pieces` are valid. */
int gyre__queue_add(struct gyre__queue **queue, struct gyre__block_pool *pool,
                    const gyre_piece *pieces, size_t count);
int gyre__queue_add_copy(struct gyre__queue **queue, struct gyre__block_pool *pool,
                         const void *bytes, size_t len);
int gyre__queue_add_filtered(struct gyre__queue **queue, struct gyre__block_pool *pool,
                             const void *bytes, size_t len);
int gyre__queue_add_pipe(struct gyre__queue **queue, struct gyre__block_pool *pool,
                         struct gyre__pipe pipe, size_t len);

static inline uint64_t gyre__piece_len(const gyre_piece *piece) {
    return piece->kind == GYRE_PIECE_SHARED ? piece->shared->len : piece->len;
}

/* The first piece from `piece` on that has bytes left, or NULL. */
static inline struct gyre__piece *gyre__piece_unspent(struct gyre__piece *piece) {
    while (piece && piece->start == piece->end) {
        piece = piece->next;
    }
    return piece;
}

/* Of a copy. */
static inline unsigned char *gyre__piece_storage(const struct gyre__piece *piece) {
    return (unsigned char *)piece + GYRE__RECORD_SIZE;
}

/* The bytes that are left; NULL for a file or a pipe. */
static inline const unsigned char *gyre__piece_bytes(const struct gyre__piece *piece) {
    switch (piece->kind) {
    case GYRE__PIECE_COPY:
        return gyre__piece_storage(piece) + piece->start;
    case GYRE__PIECE_BORROWED:
        return piece->lent + piece->start;
    case GYRE__PIECE_SHARED:
        return (const unsigned char *)piece->ref->bytes->data + piece->start;
    case GYRE__PIECE_RETAINED:
        return (const unsigned char *)piece->retained->data + piece->start;
    default:
        return NULL;
    }
}

/* Drops `len` bytes from the front. */
void gyre__queue_consume(struct gyre__queue **queue, struct gyre__block_pool *pool, uint64_t len);

/* As gyre__inbox_transfer, for a queue that holds no pipe. */
void gyre__queue_transfer(struct gyre__queue *queue, struct gyre__block_pool *pool, bool enters);

/* Drops all that is left to send. */
void gyre__queue_abandon(struct gyre__queue **queue, struct gyre__block_pool *pool);

static inline bool gyre__queue_has_receipt_due(const struct gyre__queue *queue) {
    return queue && queue->first->start == queue->first->end;
}

/* How many spent pieces at the front have a receipt, and the first of those, which is removed. */
size_t gyre__queue_receipts_due(const struct gyre__queue *queue);
struct gyre__receipt gyre__queue_take_receipt(struct gyre__queue **queue,
                                              struct gyre__block_pool *pool);

#endif
