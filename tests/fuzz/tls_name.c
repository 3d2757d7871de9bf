/* Whatever a peer or a user gives as a name, what comes out is visible text, and no pattern. */
#include "fuzz.h"
#include "tls/name.h"

static void check_name(const char *name, bool accepted) {
    must(accepted == (name[0] != '\0'));
    for (; *name; name++) {
        must(*name > ' ' && *name <= '~' && !(*name >= 'A' && *name <= 'Z'));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char name[GYRE__TLS_NAME_SIZE];
    check_name(name, gyre__tls_name_in_hello(name, data, size));

    char *text = text_of(data, size);
    check_name(name, gyre__tls_name_of_host(name, text));
    must(name[0] != '.' && !strchr(name, '*'));

    unsigned char list[GYRE__TLS_ALPN_SIZE];
    size_t len = gyre__tls_alpn_encode(list, text), at = 0;
    for (; at < len; at += 1u + list[at]) {
        must(list[at] > 0);
    }
    must(at == len && len <= sizeof list);
    free(text);
    return 0;
}
