#include "route.h"
#include "syntax.h"

#include <stdlib.h>
#include <string.h>

#define MAX_NUMBER_PATH 255
#define MAX_DELAY_MS UINT64_C(3600000)
#define MAX_BYTES UINT64_C(1000000000000000000)

static struct route text(enum status status, const char *text) {
    return (struct route){.kind = ROUTE_TEXT, .status = status, .text = text};
}

/* What follows `prefix` in `path`, or NULL. */
static char *after(const char *prefix, char *path) {
    return strncmp(path, prefix, strlen(prefix)) == 0 ? path + strlen(prefix) : NULL;
}

static bool parse_number(uint64_t *out, const char *digits, uint64_t max) {
    *out = strtoull(digits, NULL, 10); /* saturates */
    return *digits && digits[strspn(digits, "0123456789")] == '\0' && *out <= max;
}

static struct route delay(const char *digits) {
    struct route route = {.kind = ROUTE_DELAY, .status = STATUS_OK, .text = "waited\n"};
    return parse_number(&route.number, digits, MAX_DELAY_MS)
               ? route
               : text(STATUS_BAD_REQUEST, "/delay/MS takes a whole number from 0 to 3600000\n");
}

static struct route bytes(const char *digits) {
    struct route route = {.kind = ROUTE_BYTES, .status = STATUS_OK};
    return parse_number(&route.number, digits, MAX_BYTES)
               ? route
               : text(STATUS_BAD_REQUEST, "/bytes/N takes a whole number from 0 to 10^18\n");
}

static struct route file(char *path) {
    if (!syntax_decode_path(path)) {
        return text(STATUS_BAD_REQUEST, "a % in a path takes two hexadecimal digits, but not 00\n");
    }
    return (struct route){.kind = ROUTE_FILE, .status = STATUS_OK, .text = path};
}

static struct route by_path(char *path) {
    if (strcmp(path, "/") == 0) {
        return text(STATUS_OK, "hello\n");
    }
    if (strcmp(path, "/metrics") == 0) {
        return (struct route){.kind = ROUTE_METRICS, .status = STATUS_OK};
    }
    if (strcmp(path, "/peer") == 0) {
        return (struct route){.kind = ROUTE_PEER, .status = STATUS_OK};
    }
    char *rest = after("/files/", path);
    if (rest) {
        return file(rest);
    }
    rest = after("/delay/", path);
    if (rest && strlen(path) <= MAX_NUMBER_PATH) {
        return delay(rest);
    }
    rest = after("/bytes/", path);
    if (rest && strlen(path) <= MAX_NUMBER_PATH) {
        return bytes(rest);
    }
    return text(STATUS_NOT_FOUND,
                "the paths are /, /delay/MS, /bytes/N, /files/PATH, /peer and /metrics\n");
}

struct route route_find(enum request_method method, char *path) {
    struct route route = by_path(path);
    if (method == METHOD_OTHER && route.status != STATUS_NOT_FOUND) {
        return text(STATUS_METHOD_NOT_ALLOWED, "the methods are GET and HEAD\n");
    }
    return route;
}
