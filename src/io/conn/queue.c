#include "io/conn/queue.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    CHUNK_SIZE = 16 * 1024,
    SMALLEST_CHUNK = 128,
    MAX_CACHED_CHUNKS = 256,
};

struct gyre__chunk {
    struct gyre__chunk *next;
    const unsigned char *bytes; /* `storage`, or the lender's */
    size_t start, end;
    size_t capacity; /* of `storage`; 0 for a loan */
    struct gyre__loan loan;
    unsigned char storage[];
};

static size_t lesser(size_t a, size_t b) {
    return a < b ? a : b;
}

static struct gyre__chunk *new_chunk(struct gyre__chunk_cache *cache, size_t capacity) {
    struct gyre__chunk *chunk = cache->first;
    if (chunk && capacity == CHUNK_SIZE) {
        cache->first = chunk->next;
        cache->count--;
    } else {
        chunk = malloc(sizeof *chunk + capacity);
    }
    if (chunk) {
        *chunk = (struct gyre__chunk){.bytes = chunk->storage, .capacity = capacity};
        cache->in_use += capacity == CHUNK_SIZE;
    }
    return chunk;
}

static void push(struct gyre__output *output, struct gyre__chunk *chunk) {
    if (output->last) {
        output->last->next = chunk;
    } else {
        output->first = chunk;
    }
    output->last = chunk;
}

static void drop_first(struct gyre__output *output, struct gyre__chunk_cache *cache) {
    struct gyre__chunk *chunk = output->first;
    output->first = chunk->next;
    if (!output->first) {
        output->last = NULL;
    }
    cache->in_use -= chunk->capacity == CHUNK_SIZE;
    if (chunk->capacity == CHUNK_SIZE && cache->count < MAX_CACHED_CHUNKS) {
        chunk->next = cache->first;
        cache->first = chunk;
        cache->count++;
    } else {
        free(chunk);
    }
}

static void drop_spent_copies(struct gyre__output *output, struct gyre__chunk_cache *cache) {
    while (output->first && output->first->start == output->first->end &&
           !output->first->loan.done) {
        drop_first(output, cache);
    }
}

/* Chunks start small after a loan, and when a crowd of connections has taken the usual ones. Short
 * headers between loans, or a line sent to everyone, would otherwise take 16 KiB each. */
static size_t capacity_after(const struct gyre__chunk *last, const struct gyre__chunk_cache *cache,
                             size_t len) {
    size_t capacity = SMALLEST_CHUNK;
    if (last) {
        capacity = lesser(2 * last->capacity + SMALLEST_CHUNK, CHUNK_SIZE);
    } else if (cache->in_use < MAX_CACHED_CHUNKS) {
        capacity = CHUNK_SIZE;
    }
    return len > capacity ? len : capacity;
}

static void fill(struct gyre__chunk *chunk, const unsigned char *bytes, size_t len) {
    memcpy(chunk->storage + chunk->end, bytes, len);
    chunk->end += len;
}

int gyre__output_copy(struct gyre__output *output, struct gyre__chunk_cache *cache,
                      const void *bytes, size_t len) {
    struct gyre__chunk *last = output->last;
    size_t fits = last && !last->loan.done ? lesser(last->capacity - last->end, len) : 0;
    if (fits < len) {
        struct gyre__chunk *chunk = new_chunk(cache, capacity_after(last, cache, len - fits));
        if (!chunk) {
            return -ENOMEM;
        }
        fill(chunk, (const unsigned char *)bytes + fits, len - fits);
        push(output, chunk);
    }
    if (fits > 0) {
        fill(last, bytes, fits);
    }
    output->size += len;
    return 0;
}

int gyre__output_lend(struct gyre__output *output, const void *bytes, size_t len,
                      struct gyre__loan loan) {
    struct gyre__chunk *chunk = malloc(sizeof *chunk);
    if (!chunk) {
        return -ENOMEM;
    }
    *chunk = (struct gyre__chunk){.bytes = bytes, .end = len, .loan = loan};
    push(output, chunk);
    output->size += len;
    return 0;
}

size_t gyre__output_gather(struct iovec *pieces, size_t max, const struct gyre__output *output) {
    size_t count = 0;
    for (const struct gyre__chunk *chunk = output->first; chunk && count < max;
         chunk = chunk->next) {
        if (chunk->start < chunk->end) {
            pieces[count++] = (struct iovec){.iov_base = (void *)(chunk->bytes + chunk->start),
                                             .iov_len = chunk->end - chunk->start};
        }
    }
    return count;
}

void gyre__output_consume(struct gyre__output *output, struct gyre__chunk_cache *cache,
                          size_t len) {
    output->size -= len;
    for (struct gyre__chunk *chunk = output->first; len > 0; chunk = chunk->next) {
        size_t taken = lesser(chunk->end - chunk->start, len);
        chunk->start += taken;
        len -= taken;
    }
    drop_spent_copies(output, cache);
}

size_t gyre__output_spent_loans(const struct gyre__output *output) {
    size_t count = 0;
    for (const struct gyre__chunk *chunk = output->first; chunk && chunk->start == chunk->end;
         chunk = chunk->next) {
        count += chunk->loan.done != NULL;
    }
    return count;
}

struct gyre__loan gyre__output_take_loan(struct gyre__output *output,
                                         struct gyre__chunk_cache *cache) {
    struct gyre__loan loan = output->first->loan;
    drop_first(output, cache);
    drop_spent_copies(output, cache);
    return loan;
}

void gyre__chunk_cache_clear(struct gyre__chunk_cache *cache) {
    while (cache->first) {
        struct gyre__chunk *chunk = cache->first;
        cache->first = chunk->next;
        free(chunk);
    }
    cache->count = 0;
}
