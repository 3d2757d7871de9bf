/* SipHash-2-4, by Aumasson and Bernstein: without the key, nobody can choose inputs that collide.
 */
#ifndef GYRE_BASE_SIPHASH_H
#define GYRE_BASE_SIPHASH_H

#include <stddef.h>
#include <stdint.h>

struct gyre__siphash_key {
    uint64_t words[2];
};

/* Fails with getrandom's error. */
int gyre__siphash_random_key(struct gyre__siphash_key *key);

uint64_t gyre__siphash(const struct gyre__siphash_key *key, const void *bytes, size_t len);

#endif
