#include "soak/soak.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static unsigned char stream_byte(uint64_t key, size_t offset) {
    uint64_t mixed = (key + offset) * UINT64_C(0x9e3779b97f4a7c15);
    return (unsigned char)((mixed ^ mixed >> 32) * UINT64_C(0xbf58476d1ce4e5b9) >> 56);
}

void stream_fill(void *bytes, size_t len, uint64_t key, size_t offset) {
    for (size_t i = 0; i < len; i++) {
        ((unsigned char *)bytes)[i] = stream_byte(key, offset + i);
    }
}

bool stream_matches(const void *bytes, size_t len, uint64_t key, size_t offset) {
    for (size_t i = 0; i < len; i++) {
        if (((const unsigned char *)bytes)[i] != stream_byte(key, offset + i)) {
            return false;
        }
    }
    return true;
}

/* One write for the line, since several processes share the output. */
__attribute__((format(printf, 2, 0))) static void print_line(const char *lead, const char *format,
                                                             va_list arguments) {
    char text[512];
    (void)vsnprintf(text, sizeof text, format, arguments);
    printf("%-8s  %s%s\n", getenv("GYRE_BACKEND"), lead, text);
    (void)fflush(stdout);
}

void say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_line("", format, arguments);
    va_end(arguments);
}

_Noreturn void fail_soak(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_line("FAILED: ", format, arguments);
    va_end(arguments);
    _exit(EXIT_FAILURE);
}

long or_errno(long result) {
    return result < 0 ? -errno : result;
}
