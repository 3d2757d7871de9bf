/* Any text is refused untouched, or is a duration that does not depend on letter case. */
#include "duration.h"
#include "fuzz.h"

#include <ctype.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = text_of(data, size);
    gyre_ns length = -1;
    const char *problem = parse_duration(&length, text);
    must(problem ? length == -1 : length >= 0);

    for (char *each = text; *each; each++) {
        *each = (char)toupper((unsigned char)*each);
    }
    gyre_ns shouted = -1;
    must(parse_duration(&shouted, text) == problem && shouted == length);
    free(text);
    return 0;
}
