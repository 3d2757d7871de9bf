/* gyre-http reads the same requests whether they come whole or a byte at a time, and what it takes
 * for a request's head is one by any reading. */
#include "../../examples/http/request.h"
#include "../../examples/http/syntax.h"
#include "fuzz.h"

static size_t trickle(struct request *request, const char *input, size_t size) {
    size_t used = 0;
    for (size_t arrived = 1; arrived <= size && request->stage < REQUEST_COMPLETE; arrived++) {
        used += request_feed(request, input + used, arrived - used);
    }
    return used;
}

static void check_complete(struct request *request, const char *input, size_t used) {
    must(request->path[0] == '/' && !strpbrk(request->path, " \t\r\n?#"));
    must(request->has_host || request->is_http_1_0);
    must(request->is_chunked == request->is_encoded && !request->has_other_coding);
    must(!request->is_chunked || memcmp(input + used - 4, "\r\n\r\n", 4) == 0);
    size_t encoded_len = strlen(request->path);
    must(!syntax_decode_path(request->path) || strlen(request->path) <= encoded_len);
}

static void compare(const char *input, size_t size) {
    struct request whole = {0};
    struct request trickled = {0};
    size_t used = request_feed(&whole, input, size);
    size_t used_trickled = trickle(&trickled, input, size);
    must(used <= size && used == used_trickled && whole.stage == trickled.stage);
    if (whole.stage == REQUEST_REFUSED) {
        must(whole.status != STATUS_OK && whole.status == trickled.status);
        must(whole.fault && !strpbrk(whole.fault, "\r\n"));
    } else if (whole.stage == REQUEST_COMPLETE) {
        must(strcmp(whole.path, trickled.path) == 0 && whole.keep_alive == trickled.keep_alive);
        check_complete(&whole, input, used);
    }
    request_reset(&whole);
    request_reset(&trickled);
}

/* The starts take the fuzzer straight to the headers and to the chunks. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const starts[] = {
        "",
        "GET /a HTTP/1.1\r\n",
        "PUT /a HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n",
    };
    if (size < 2) {
        return 0;
    }
    const char *start = starts[data[0] % 3];
    size_t start_len = strlen(start);
    char *input = malloc(start_len + size - 1);
    must(input);
    memcpy(mempcpy(input, start, start_len), data + 1, size - 1);
    compare(input, start_len + size - 1);
    free(input);
    return 0;
}
