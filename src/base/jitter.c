#include "base/jitter.h"
#include "base/ns.h"

int gyre__jitter_init(struct gyre__jitter *jitter, uint64_t seed) {
    *jitter = (struct gyre__jitter){.key.words = {seed}};
    return seed ? 0 : gyre__siphash_random_key(&jitter->key);
}

gyre_ns gyre__jitter_apply(struct gyre__jitter *jitter, gyre_ns length, double fraction) {
    if (fraction == 0 || length <= 0 || length == GYRE_NEVER) {
        return length;
    }
    jitter->draws++;
    uint64_t random = gyre__siphash(&jitter->key, &jitter->draws, sizeof jitter->draws);
    double share = (double)(random >> 32) * 0x1p-32 * fraction; /* below 1, so the cast is safe */
    gyre_ns change = (gyre_ns)(share * (double)length);
    if (random & 1) {
        return gyre__ns_min(gyre__ns_after(length, change), GYRE_NEVER - 1);
    }
    return gyre__ns_max(length - change, 1);
}
