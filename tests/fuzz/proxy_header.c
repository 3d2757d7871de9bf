/* No start of a PROXY header gets a verdict that the rest of the input would overturn. */
#include "filter/proxy_header.h"
#include "fuzz.h"

#include <errno.h>

/* In a block of its own, so that reading past what has arrived is seen. */
static int parse_start(const uint8_t *data, size_t len) {
    uint8_t *copy = malloc(len);
    must(copy);
    struct gyre__proxy_header header;
    int error = gyre__proxy_parse(&header, memcpy(copy, data, len), len);
    free(copy);
    return error;
}

static void check_contents(const struct gyre__proxy_header *header, const uint8_t *data) {
    char text[GYRE_ADDRESS_TEXT_SIZE];
    if (header->has_addresses) {
        must(strcmp(gyre_address_format(text, &header->local), "unknown") != 0);
        must(strcmp(gyre_address_format(text, &header->peer), "unknown") != 0);
    }
    const uint8_t types[] = {0x03, 0x22, data[header->size - 1]};
    for (size_t i = 0; i < sizeof types; i++) {
        struct gyre__proxy_span value;
        if (gyre__proxy_find_tlv(&value, header->tlvs, types[i])) {
            must(value.bytes > data && value.bytes + value.len <= data + header->size);
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct gyre__proxy_header header;
    int verdict = gyre__proxy_parse(&header, data, size);
    if (size > 0) {
        int earlier = parse_start(data, 1 + data[size - 1] % size);
        must(earlier == -EAGAIN || earlier == verdict);
    }
    if (verdict == 0) {
        must(header.size <= size && parse_start(data, header.size) == 0);
        must(parse_start(data, header.size - 1) == -EAGAIN);
        check_contents(&header, data);
    } else if (verdict != -EAGAIN) {
        must((verdict == -EPROTO || verdict == -EMSGSIZE) && header.fault);
    }
    return 0;
}
