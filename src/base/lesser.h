/* The lesser and the greater of two sizes. */
#ifndef GYRE_BASE_LESSER_H
#define GYRE_BASE_LESSER_H

#include <stdint.h>

static inline uint64_t gyre__lesser(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t gyre__greater(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

#endif
