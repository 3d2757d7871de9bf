#include "io/buffer/queue.h"
#include "base/lesser.h"

#include <errno.h>
#include <string.h>

enum {
    SMALLEST_CHUNK = 128,
    REF_MEMORY = 128, /* the ref, its bucket, and the header of the bytes */
};

_Static_assert(sizeof(struct gyre__piece) <= GYRE__RECORD_SIZE &&
                   sizeof(struct gyre__queue) <= GYRE__RECORD_SIZE,
               "each takes one record");

/* ---- Counting ---- */

/* Shared bytes are counted with their ref. */
static bool counts_for_loop(const struct gyre__queue *queue, const struct gyre__piece *piece) {
    return !queue->is_filtered && piece->kind != GYRE__PIECE_FILE &&
           piece->kind != GYRE__PIECE_SHARED;
}

static void lengthen(struct gyre__queue *queue, struct gyre__block_pool *pool,
                     struct gyre__piece *piece, uint64_t len) {
    piece->end += len;
    queue->size += len;
    queue->held += piece->kind == GYRE__PIECE_FILE ? 0 : (size_t)len;
    gyre__count_up(&pool->held.bytes, counts_for_loop(queue, piece) ? len : 0);
}

static void count_gone(struct gyre__queue *queue, struct gyre__block_pool *pool,
                       const struct gyre__piece *piece, uint64_t len) {
    queue->size -= len;
    queue->held -= piece->kind == GYRE__PIECE_FILE ? 0 : (size_t)len;
    gyre__count_down(&pool->held.bytes, counts_for_loop(queue, piece) ? len : 0);
}

static struct gyre__shared_ref *take_ref(struct gyre__block_pool *pool, gyre_bytes *bytes) {
    struct gyre__shared_ref *ref = gyre__shared_ref_take(&pool->refs, bytes);
    if (ref && ref->holders == 1) {
        gyre__count_up(&pool->held.bytes, bytes->len);
        gyre__count_up(&pool->held.memory, bytes->len + REF_MEMORY);
    }
    return ref;
}

static void drop_ref(struct gyre__block_pool *pool, struct gyre__shared_ref *ref) {
    if (ref->holders == 1) {
        gyre__count_down(&pool->held.bytes, ref->bytes->len);
        gyre__count_down(&pool->held.memory, ref->bytes->len + REF_MEMORY);
    }
    gyre__shared_ref_drop(&pool->refs, ref);
}

/* Without memory for the ref it stays as it is, and counts as if it were not shared. */
static void share_again(struct gyre__piece *piece, struct gyre__block_pool *pool) {
    struct gyre__shared_ref *ref = take_ref(pool, piece->retained);
    if (ref) {
        gyre_bytes_release(piece->retained);
        piece->kind = GYRE__PIECE_SHARED;
        piece->ref = ref;
    }
}

void gyre__queue_transfer(struct gyre__queue *queue, struct gyre__block_pool *pool, bool enters) {
    if (!queue) {
        return;
    }
    uint64_t bytes = 0;
    for (struct gyre__piece *piece = queue->first; piece; piece = piece->next) {
        if (enters && piece->kind == GYRE__PIECE_RETAINED) {
            share_again(piece, pool);
        }
        bytes += counts_for_loop(queue, piece) ? piece->end - piece->start : 0;
        if (!enters && piece->kind == GYRE__PIECE_SHARED) {
            gyre_bytes *shared = gyre_bytes_retain(piece->ref->bytes);
            drop_ref(pool, piece->ref);
            piece->kind = GYRE__PIECE_RETAINED;
            piece->retained = shared;
        }
    }
    void (*count)(gyre__counter *, uint64_t) = enters ? gyre__count_up : gyre__count_down;
    count(&pool->held.bytes, bytes);
    count(&pool->held.memory, queue->memory + gyre__block_memory(0));
}

/* ---- Removing ---- */

static inline void destroy_piece(struct gyre__queue *queue, struct gyre__block_pool *pool,
                                 struct gyre__piece *piece) {
    count_gone(queue, pool, piece, piece->end - piece->start);
    if (piece->kind == GYRE__PIECE_SHARED) {
        drop_ref(pool, piece->ref);
    } else if (piece->kind == GYRE__PIECE_RETAINED) {
        gyre_bytes_release(piece->retained);
    } else if (piece->kind == GYRE__PIECE_PIPE) {
        gyre__pipe_give_back(&pool->pipes, piece->pipe, piece->start == piece->end);
    }
    queue->memory -= gyre__block_memory(piece->capacity);
    gyre__block_give_back(pool, piece, piece->capacity);
}

static inline void close_if_empty(struct gyre__queue **queue, struct gyre__block_pool *pool) {
    if (!(*queue)->first) {
        gyre__block_give_back(pool, *queue, 0);
        *queue = NULL;
    }
}

static void drop_spent(struct gyre__queue **queue, struct gyre__block_pool *pool) {
    for (struct gyre__piece *piece;
         (piece = (*queue)->first) && piece->start == piece->end && !piece->receipt.done;) {
        (*queue)->first = piece->next;
        destroy_piece(*queue, pool, piece);
    }
    close_if_empty(queue, pool);
}

void gyre__queue_consume(struct gyre__queue **queue, struct gyre__block_pool *pool, uint64_t len) {
    if (!*queue) {
        return;
    }
    for (struct gyre__piece *piece = (*queue)->first; piece && len > 0; piece = piece->next) {
        uint64_t taken = gyre__lesser(piece->end - piece->start, len);
        count_gone(*queue, pool, piece, taken);
        if (piece->kind == GYRE__PIECE_FILE) {
            piece->ready = (piece->ready - gyre__lesser(piece->ready, taken)) & GYRE__MOST_READY;
        }
        piece->start += taken;
        len -= taken;
    }
    drop_spent(queue, pool);
}

void gyre__queue_abandon(struct gyre__queue **queue, struct gyre__block_pool *pool) {
    for (struct gyre__piece *piece = *queue ? (*queue)->first : NULL; piece; piece = piece->next) {
        if (piece->kind == GYRE__PIECE_PIPE) {
            gyre__pipe_pool_close_spare(&pool->pipes); /* this one may have bytes left in it */
        }
    }
    gyre__queue_consume(queue, pool, gyre__queue_size(*queue));
}

size_t gyre__queue_receipts_due(const struct gyre__queue *queue) {
    size_t count = 0;
    for (const struct gyre__piece *piece = queue ? queue->first : NULL;
         piece && piece->start == piece->end; piece = piece->next) {
        count += piece->receipt.done != NULL;
    }
    return count;
}

struct gyre__receipt gyre__queue_take_receipt(struct gyre__queue **queue,
                                              struct gyre__block_pool *pool) {
    struct gyre__receipt receipt = (*queue)->first->receipt;
    (*queue)->first->receipt.done = NULL;
    drop_spent(queue, pool);
    return receipt;
}

/* ---- Adding ---- */

static inline struct gyre__piece *push(struct gyre__queue *queue, struct gyre__block_pool *pool,
                                       enum gyre__piece_kind kind, size_t capacity) {
    struct gyre__piece *piece = gyre__block_take(pool, capacity);
    if (piece) {
        *piece = (struct gyre__piece){.kind = kind, .capacity = (uint32_t)capacity};
        *(queue->last ? &queue->last->next : &queue->first) = piece;
        queue->last = piece;
        queue->memory += gyre__block_memory(capacity);
    }
    return piece;
}

/* Chunks come in reusable sizes while memory is plentiful. In a crowd they fit their bytes and
 * double from there, or a line sent to everyone would take a whole chunk each. */
static size_t capacity_for(const struct gyre__queue *queue, const struct gyre__block_pool *pool,
                           size_t len) {
    size_t doubled = queue->last ? 2 * (size_t)queue->last->capacity : 0;
    size_t fitting = (size_t)gyre__lesser(len > doubled ? len : doubled, GYRE__LARGE_CHUNK);
    size_t reusable = fitting <= GYRE__SMALL_CHUNK ? GYRE__SMALL_CHUNK : GYRE__LARGE_CHUNK;
    if (gyre__count(&pool->held.memory) + reusable <= pool->plenty) {
        return reusable;
    }
    return fitting > SMALLEST_CHUNK ? fitting : SMALLEST_CHUNK;
}

static inline int add_copy(struct gyre__queue *queue, struct gyre__block_pool *pool,
                           const unsigned char *bytes, size_t len) {
    while (len > 0) {
        struct gyre__piece *chunk = queue->last;
        if (!chunk || chunk->kind != GYRE__PIECE_COPY || chunk->end == chunk->capacity) {
            chunk = push(queue, pool, GYRE__PIECE_COPY, capacity_for(queue, pool, len));
        }
        if (!chunk) {
            return -ENOMEM;
        }
        size_t fits = (size_t)gyre__lesser(chunk->capacity - chunk->end, len);
        memcpy(gyre__piece_storage(chunk) + chunk->end, bytes, fits);
        lengthen(queue, pool, chunk, fits);
        bytes += fits;
        len -= fits;
    }
    return 0;
}

static int add_piece(struct gyre__queue *queue, struct gyre__block_pool *pool,
                     const gyre_piece *given) {
    bool is_copy = given->kind == GYRE_PIECE_COPY;
    if (is_copy && add_copy(queue, pool, given->bytes, (size_t)given->len) < 0) {
        return -ENOMEM;
    }
    uint64_t len = is_copy ? 0 : gyre__piece_len(given);
    if (len == 0 && !given->done) {
        return 0;
    }
    /* Where only the receipt is left to queue, an empty loan carries it. */
    struct gyre__piece *piece = push(queue, pool, GYRE__PIECE_BORROWED, 0);
    if (!piece) {
        return -ENOMEM;
    }
    piece->receipt = (struct gyre__receipt){given->done, given->data};
    if (given->kind == GYRE_PIECE_SHARED) {
        piece->ref = take_ref(pool, given->shared);
        if (!piece->ref) {
            return -ENOMEM;
        }
        piece->kind = GYRE__PIECE_SHARED;
    } else if (given->kind == GYRE_PIECE_FILE) {
        piece->kind = GYRE__PIECE_FILE;
        piece->fd = given->fd;
        piece->ready = 0;
        piece->refuses_sendfile = false;
        piece->start = piece->end = given->offset;
    } else {
        piece->lent = given->bytes;
    }
    lengthen(queue, pool, piece, len);
    return 0;
}

/* Where a queue ended before something was added. */
struct mark {
    struct gyre__piece *last;
    uint64_t end;
};

static struct mark mark_end(const struct gyre__queue *queue) {
    return (struct mark){queue->last, queue->last ? queue->last->end : 0};
}

static void roll_back(struct gyre__queue *queue, struct gyre__block_pool *pool, struct mark mark) {
    struct gyre__piece **rest = mark.last ? &mark.last->next : &queue->first;
    for (struct gyre__piece *piece; (piece = *rest);) {
        *rest = piece->next;
        destroy_piece(queue, pool, piece);
    }
    queue->last = mark.last;
    if (mark.last) {
        count_gone(queue, pool, mark.last, mark.last->end - mark.end);
        mark.last->end = mark.end;
    }
}

static inline int open_queue(struct gyre__queue **queue, struct gyre__block_pool *pool,
                             bool is_filtered) {
    if (!*queue) {
        *queue = gyre__block_take(pool, 0);
        if (!*queue) {
            return -ENOMEM;
        }
        **queue = (struct gyre__queue){.is_filtered = is_filtered};
    }
    return 0;
}

static inline int finish_adding(struct gyre__queue **queue, struct gyre__block_pool *pool,
                                struct mark mark, int error) {
    if (error < 0) {
        roll_back(*queue, pool, mark);
    }
    close_if_empty(queue, pool);
    return error;
}

int gyre__queue_add(struct gyre__queue **queue, struct gyre__block_pool *pool,
                    const gyre_piece *pieces, size_t count) {
    int error = open_queue(queue, pool, false);
    if (error < 0) {
        return error;
    }
    struct mark mark = mark_end(*queue);
    for (size_t i = 0; i < count && error == 0; i++) {
        error = add_piece(*queue, pool, &pieces[i]);
    }
    return finish_adding(queue, pool, mark, error);
}

int gyre__queue_add_copy(struct gyre__queue **queue, struct gyre__block_pool *pool,
                         const void *bytes, size_t len) {
    if (open_queue(queue, pool, false) < 0) {
        return -ENOMEM;
    }
    struct mark mark = mark_end(*queue);
    return finish_adding(queue, pool, mark, add_copy(*queue, pool, bytes, len));
}

int gyre__queue_add_filtered(struct gyre__queue **queue, struct gyre__block_pool *pool,
                             const void *bytes, size_t len) {
    int error = open_queue(queue, pool, true);
    return error < 0 ? error : gyre__queue_add_copy(queue, pool, bytes, len);
}

int gyre__queue_add_pipe(struct gyre__queue **queue, struct gyre__block_pool *pool,
                         struct gyre__pipe pipe, size_t len) {
    if (open_queue(queue, pool, false) < 0) {
        return -ENOMEM;
    }
    struct gyre__piece *piece = push(*queue, pool, GYRE__PIECE_PIPE, 0);
    if (!piece) {
        close_if_empty(queue, pool);
        return -ENOMEM;
    }
    piece->pipe = pipe;
    lengthen(*queue, pool, piece, len);
    return 0;
}
