/* Random changes to lengths of time, so that what starts together does not end together. */
#ifndef GYRE_BASE_JITTER_H
#define GYRE_BASE_JITTER_H

#include "base/siphash.h"

#include <gyre/base.h>

/* A source of randomness. Zero it and give it a random key. */
struct gyre__jitter {
    struct gyre__siphash_key key;
    uint64_t draws;
};

/* False for NaN too. */
static inline bool gyre__jitter_valid(double fraction) {
    return fraction >= 0 && fraction <= 1;
}

/* `length`, changed evenly by up to `fraction` of itself either way. It stays positive and short
 * of GYRE_NEVER, and is left alone if it was not. */
gyre_ns gyre__jitter_apply(struct gyre__jitter *jitter, gyre_ns length, double fraction);

#endif
