#ifndef EXAMPLES_DURATION_H
#define EXAMPLES_DURATION_H

#include <gyre/gyre.h>

/* Reads a duration such as 250ms, 1.5s, 2m, 1h, 0 or never, in any letter case and with spaces
 * around its parts. Returns NULL, or what is wrong with the text. */
const char *parse_duration(gyre_ns *out, const char *text);

#endif
