/* The WebSocket recipe finds the same in a request whether it comes whole or a byte at a time. */
#include "fuzz.h"

int recipe_main(int argc, char **argv);
#define main recipe_main
#include "../../examples/recipes/websocket.c" /* NOLINT(bugprone-suspicious-include) */
#undef main

static void feed(struct request *request, const char *input, size_t size, size_t piece) {
    static const char start[] = "GET / HTTP/1.1\r\n";
    start_parser(&request->parser);
    request->parser.data = request;
    must(!parse(&request->parser, start, &(size_t){strlen(start)}));
    const char *fault = NULL;
    while (request->size < size && !fault && !request->complete) {
        size_t len = piece;
        fault = parse(&request->parser, input + request->size, &len);
        must(len <= piece);
        request->size += len;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct request whole = {0};
    struct request trickled = {0};
    feed(&whole, (const char *)data, size, size);
    feed(&trickled, (const char *)data, size, 1);
    /* What the library refuses is its own affair. */
    if (whole.complete && trickled.complete) {
        must(whole.size == trickled.size && whole.has_host == trickled.has_host);
        must(whole.wants_websocket == trickled.wants_websocket);
        must(whole.has_version == trickled.has_version);
        must(strcmp(whole.key.bytes, trickled.key.bytes) == 0);
        must(!is_key(&whole.key) || strcmp(whole.key.bytes + KEY_LEN - 2, "==") == 0);
    }
    return 0;
}
