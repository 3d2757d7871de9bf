/* The entries of any GYRE_HANDOVER lie inside it, one after the other. */
#include "fuzz.h"
#include "io/server/passed.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = text_of(data, size);
    const char *end = text + strlen(text);
    struct gyre__passed passed;
    for (const char *at = text, *before = at; gyre__passed_read(&passed, &at); before = at) {
        must(passed.name > before && passed.name + passed.name_len <= at && at <= end);
        must(!memchr(passed.name, ':', passed.name_len));
        must(passed.inode == strtoull(before + 1, NULL, 10));
    }
    free(text);
    return 0;
}
