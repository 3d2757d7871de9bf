/* Any text is refused with a documented error, or survives being formatted and read again. */
#include "io/net/address.h"
#include "fuzz.h"

#include <errno.h>

static void check_formatting(const gyre_address *address) {
    char text[GYRE_ADDRESS_TEXT_SIZE];
    gyre_address_format(text, address);
    for (const char *each = text; *each; each++) {
        must(*each >= ' ' && *each <= '~');
    }
    gyre_address again;
    char text_again[GYRE_ADDRESS_TEXT_SIZE];
    must(gyre_address_parse(&again, text) == 0);
    must(strcmp(gyre_address_format(text_again, &again), text) == 0);
    must(gyre_address_port(&again) == gyre_address_port(address));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = text_of(data, size);
    struct gyre__endpoint endpoint;
    int error = gyre__endpoint_parse(&endpoint, text);
    must(error == 0 || error == -EINVAL || error == -ERANGE || error == -ENAMETOOLONG);
    if (error == 0 && endpoint.kind == GYRE__ENDPOINT_ADDRESS) {
        check_formatting(&endpoint.address);
    } else if (error == 0 && endpoint.kind == GYRE__ENDPOINT_NAME) {
        must(endpoint.host[0] != '\0' && strstr(text, endpoint.host));
    }
    free(text);
    return 0;
}
