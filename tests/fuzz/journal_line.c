/* gyre-journal's verdict on a line never changes as more bytes come, and no topic is a path. */
#include "../../examples/journal/line.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *input = (const char *)data;
    struct line whole = first_line(input, size, MAX_NAME_LEN);
    for (size_t len = 0; len < size && len < 4 * MAX_NAME_LEN; len++) {
        struct line early = first_line(input, len, MAX_NAME_LEN);
        must(early.status == LINE_UNFINISHED
                 ? len <= MAX_NAME_LEN + 1
                 : early.status == whole.status && early.size == whole.size);
    }
    if (whole.status == LINE_WHOLE) {
        must(whole.size <= size && whole.len <= MAX_NAME_LEN && whole.size - whole.len <= 2);
        must(memchr(input, '\n', size) == input + whole.size - 1);
        if (is_topic_name(input, whole.len)) {
            must(!memchr(input, '/', whole.len) && !memchr(input, '.', whole.len) &&
                 !memchr(input, '\0', whole.len));
        }
    }
    return 0;
}
