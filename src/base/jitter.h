/* Random changes to lengths of time, so that what starts together does not end together. */
#ifndef GYRE_BASE_JITTER_H
#define GYRE_BASE_JITTER_H

#include "base/siphash.h"

#include <gyre/base.h>

/* A source of randomness. */
struct gyre__jitter {
    struct gyre__siphash_key key;
    uint64_t draws;
};

/* A seed of 0 asks for a random one, and then it may fail with getrandom's error. */
int gyre__jitter_init(struct gyre__jitter *jitter, uint64_t seed);

/* False for NaN too. */
static inline bool gyre__jitter_valid(double fraction) {
    return fraction >= 0 && fraction <= 1;
}

/* `length`, changed evenly by up to `fraction` of itself either way. It stays positive and short
 * of GYRE_NEVER, and is left alone if it was not. */
gyre_ns gyre__jitter_apply(struct gyre__jitter *jitter, gyre_ns length, double fraction);

#endif
