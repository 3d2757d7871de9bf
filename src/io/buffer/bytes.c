#include <gyre/bytes.h>

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct counted {
    gyre_bytes bytes;
    atomic_size_t references;
    unsigned char storage[];
};

static struct counted *counted_of(gyre_bytes *bytes) {
    return (struct counted *)(void *)bytes;
}

int gyre_bytes_new(gyre_bytes **out, const void *data, size_t len) {
    struct counted *counted = len < SIZE_MAX / 2 ? malloc(sizeof *counted + len) : NULL;
    if (!counted) {
        return -ENOMEM;
    }
    memcpy(counted, &(gyre_bytes){counted->storage, len}, sizeof counted->bytes);
    atomic_init(&counted->references, 1);
    if (len > 0) {
        memcpy(counted->storage, data, len);
    }
    *out = &counted->bytes;
    return 0;
}

gyre_bytes *gyre_bytes_retain(gyre_bytes *bytes) {
    atomic_fetch_add_explicit(&counted_of(bytes)->references, 1, memory_order_relaxed);
    return bytes;
}

void gyre_bytes_release(gyre_bytes *bytes) {
    if (bytes &&
        atomic_fetch_sub_explicit(&counted_of(bytes)->references, 1, memory_order_acq_rel) == 1) {
        free(bytes);
    }
}
