/* Pieces of PROXY headers, as string literals. */
#ifndef TESTS_FILTER_SAMPLES_H
#define TESTS_FILTER_SAMPLES_H

#include <stddef.h>

struct sample {
    const char *bytes;
    size_t len;
};

#define SAMPLE(literal) ((struct sample){literal, sizeof(literal) - 1})

#define V1_TCP4 "PROXY TCP4 192.0.2.1 192.0.2.2 4321 80\r\n"
#define V2 "\r\n\r\n\0\r\nQUIT\n"
#define V2_LOCAL V2 "\x20\0\0\0"

/* From 192.0.2.1:4321 to 192.0.2.2:80, and then `length` - 12 bytes of TLVs. */
#define V2_TCP4(length) V2 "\x21\x11" length "\xc0\0\2\1\xc0\0\2\2\x10\xe1\0\x50"

#endif
