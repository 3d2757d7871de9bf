/* A request parses the same whether it comes whole or a byte at a time. */
#include "fuzz.h"
#include "request.h"

static struct request whole;
static struct request trickled;

static enum request_status trickle(const char *input, size_t size) {
    struct request_progress progress = {0};
    enum request_status status = REQUEST_INCOMPLETE;
    for (size_t len = 1; len <= size && status == REQUEST_INCOMPLETE; len++) {
        status = parse_request(&trickled, &progress, input, len);
    }
    return status;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0) {
        return 0;
    }
    const char *input = (const char *)data;
    enum request_status status = parse_request(&whole, &(struct request_progress){0}, input, size);
    must(trickle(input, size) == status);
    if (status == REQUEST_MALFORMED) {
        must(whole.problem && !strpbrk(whole.problem, "\r\n"));
    } else if (status == REQUEST_COMPLETE) {
        must(whole.size > 0 && whole.size <= size);
        must(whole.size == trickled.size && whole.count == trickled.count);
        for (size_t i = 0; i < whole.count; i++) {
            must(whole.words[i].len == trickled.words[i].len);
            must(memcmp(whole.words[i].bytes, trickled.words[i].bytes, whole.words[i].len) == 0);
            int64_t number;
            (void)parse_integer(&number, whole.words[i]);
        }
    }
    return 0;
}
