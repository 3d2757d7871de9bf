#include "codec/codec.h"

#include <stdlib.h>
#include <string.h>

void choose_codec(void) {
    const char *name = getenv("GYRE_CODEC");
    if (!name || !*name) {
        return;
    }
    if (strcmp(name, "frames") == 0) {
        codec = &frames_codec;
    }
#ifdef WITH_TLS
    if (strcmp(name, "tls") == 0) {
        codec = &tls_codec;
    }
#endif
    if (!codec) {
        print_error("GYRE_CODEC: this build has no codec named %s\n", name);
        exit(EXIT_FAILURE);
    }
}
