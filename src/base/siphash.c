#include "base/siphash.h"

#include <endian.h>
#include <errno.h>
#include <string.h>
#include <sys/random.h>

struct state {
    uint64_t v0, v1, v2, v3;
};

static uint64_t rotate(uint64_t word, unsigned bits) {
    return word << bits | word >> (64 - bits);
}

static inline void two_rounds(struct state *s) {
#pragma GCC unroll 2
    for (int round = 0; round < 2; round++) {
        s->v0 += s->v1;
        s->v2 += s->v3;
        s->v1 = rotate(s->v1, 13) ^ s->v0;
        s->v3 = rotate(s->v3, 16) ^ s->v2;
        s->v0 = rotate(s->v0, 32) + s->v3;
        s->v2 += s->v1;
        s->v1 = rotate(s->v1, 17) ^ s->v2;
        s->v3 = rotate(s->v3, 21) ^ s->v0;
        s->v2 = rotate(s->v2, 32);
    }
}

static inline void absorb(struct state *s, uint64_t word) {
    s->v3 ^= word;
    two_rounds(s);
    s->v0 ^= word;
}

int gyre__siphash_random_key(struct gyre__siphash_key *key) {
    return getrandom(key, sizeof *key, 0) < 0 ? -errno : 0;
}

uint64_t gyre__siphash(const struct gyre__siphash_key *key, const void *bytes, size_t len) {
    struct state s = {
        key->words[0] ^ UINT64_C(0x736f6d6570736575),
        key->words[1] ^ UINT64_C(0x646f72616e646f6d),
        key->words[0] ^ UINT64_C(0x6c7967656e657261),
        key->words[1] ^ UINT64_C(0x7465646279746573),
    };
    const unsigned char *input = bytes;
    size_t at = 0;
    for (uint64_t word; len - at >= sizeof word; at += sizeof word) {
        memcpy(&word, input + at, sizeof word);
        absorb(&s, le64toh(word));
    }
    uint64_t last = (uint64_t)len << 56;
    for (; at < len; at++) {
        last |= (uint64_t)input[at] << (at % 8 * 8);
    }
    absorb(&s, last);

    s.v2 ^= 0xff;
    two_rounds(&s);
    two_rounds(&s);
    return s.v0 ^ s.v1 ^ s.v2 ^ s.v3;
}
