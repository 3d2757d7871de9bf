#include "base/sized.h"

#include <string.h>

void gyre__sized_copy(void *to, size_t to_size, const void *from, size_t from_size) {
    memset(to, 0, to_size);
    memcpy(to, from, from_size < to_size ? from_size : to_size);
}

int gyre__sized_unused(const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) {
        if (((const unsigned char *)bytes)[i] != 0) {
            return -E2BIG;
        }
    }
    return 0;
}

int gyre__sized_options(void *options, size_t size, const void *given, size_t given_size) {
    if (!given) {
        memset(options, 0, size);
        return 0;
    }
    if (given_size > size &&
        gyre__sized_unused((const char *)given + size, given_size - size) < 0) {
        return -E2BIG;
    }
    gyre__sized_copy(options, size, given, given_size);
    return 0;
}
