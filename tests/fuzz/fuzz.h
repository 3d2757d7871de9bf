/* What the fuzz targets share. scripts/fuzz links them with libFuzzer. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* libFuzzer saves the input that made it abort. */
#define must(condition) ((condition) ? (void)0 : abort())

/* The input as a string in a block of its own, so that any overrun is seen. */
static inline char *text_of(const uint8_t *data, size_t size) {
    char *text = strndup((const char *)data, size);
    must(text);
    return text;
}

#endif
