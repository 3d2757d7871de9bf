#include "log.h"
#include "flags.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

static bool has_room(void) {
    return poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, 0) > 0;
}

void log_line(const char *format, ...) {
    static size_t left_out;
    if (left_out > 0 && has_room()) {
        complain("%zu lines were not logged", left_out);
        left_out = 0;
    }
    if (!has_room()) {
        left_out++;
        return;
    }
    char line[1024];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(line, sizeof line, format, values);
    va_end(values);
    complain("%s", line);
}
