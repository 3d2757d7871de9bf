#include "base/sized.h"

#include <errno.h>
#include <string.h>

void gyre__sized_copy(void *to, size_t to_size, const void *from, size_t from_size) {
    memset(to, 0, to_size);
    memcpy(to, from, from_size < to_size ? from_size : to_size);
}

int gyre__sized_options(void *options, size_t size, const void *given, size_t given_size) {
    if (!given) {
        memset(options, 0, size);
        return 0;
    }
    const unsigned char *bytes = given;
    for (size_t i = size; i < given_size; i++) {
        if (bytes[i] != 0) {
            return -E2BIG;
        }
    }
    gyre__sized_copy(options, size, given, given_size);
    return 0;
}
