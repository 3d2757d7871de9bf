#include "duration.h"

#include <stdlib.h>
#include <string.h>

#define SPACE " \t\r\n"

static const struct {
    const char *name;
    gyre_ns length;
} units[] = {
    {"us", GYRE_US(1)},  {"ms", GYRE_MS(1)},    {"s", GYRE_SEC(1)},
    {"m", GYRE_SEC(60)}, {"min", GYRE_SEC(60)}, {"h", GYRE_SEC(3600)},
};

static bool is_word(const char *text, const char *word) {
    text += strspn(text, SPACE);
    size_t length = strlen(word);
    return strncasecmp(text, word, length) == 0 && !text[length + strspn(text + length, SPACE)];
}

const char *parse_duration(gyre_ns *out, const char *text) {
    if (is_word(text, "never") || is_word(text, "0")) {
        *out = is_word(text, "0") ? 0 : GYRE_NEVER;
        return NULL;
    }
    text += strspn(text, SPACE);
    char *unit;
    long double amount = strtold(text, &unit);
    /* strtold alone would also take signs, exponents, hexadecimal and "inf". */
    if (unit == text || unit != text + strspn(text, "0123456789.")) {
        return "expected a duration such as 250ms, 1.5s or 2m";
    }
    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
        if (is_word(unit, units[i].name)) {
            long double length = amount * (long double)units[i].length + 0.5L;
            if (length >= (long double)GYRE_NEVER) {
                return "the duration is too long";
            }
            *out = (gyre_ns)length;
            return NULL;
        }
    }
    return "expected one number and one unit: us, ms, s, m or h";
}
