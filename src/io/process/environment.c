#include "io/process/environment.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static size_t length_of(const char *const *list) {
    size_t length = 0;
    while (list && list[length]) {
        length++;
    }
    return length;
}

static bool is_named_in(const char *entry, const char *const *changes) {
    size_t name_length = strcspn(entry, "=");
    for (; changes && *changes; changes++) {
        if (strcspn(*changes, "=") == name_length && strncmp(*changes, entry, name_length) == 0) {
            return true;
        }
    }
    return false;
}

const char **gyre__environment_new(const char *const *base, const char *const *changes) {
    const char **list = calloc(length_of(base) + length_of(changes) + 1, sizeof *list);
    if (!list) {
        return NULL;
    }
    size_t length = 0;
    for (; base && *base; base++) {
        if (!is_named_in(*base, changes)) {
            list[length++] = *base;
        }
    }
    for (; changes && *changes; changes++) {
        if (strchr(*changes, '=') && !is_named_in(*changes, changes + 1)) {
            list[length++] = *changes;
        }
    }
    return list;
}
