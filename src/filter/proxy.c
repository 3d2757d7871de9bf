#include "filter/proxy_header.h"

#include <gyre/filter.h>
#include <gyre/proxy.h>

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* A layer's state, if its header had any. */
struct tlvs {
    size_t len;
    uint8_t bytes[];
};

static int keep_tlvs(gyre_layer *layer, struct gyre__proxy_span found) {
    struct tlvs *tlvs = malloc(sizeof *tlvs + found.len);
    if (!tlvs) {
        return -ENOMEM;
    }
    tlvs->len = found.len;
    memcpy(tlvs->bytes, found.bytes, found.len);
    layer->state = tlvs;
    return 0;
}

static int apply(gyre_layer *layer, const struct gyre__proxy_header *header) {
    int error = header->tlvs.len > 0 ? keep_tlvs(layer, header->tlvs) : 0;
    if (error == 0 && header->has_addresses) {
        error = gyre_layer_set_addresses(layer, &header->peer, &header->local);
    }
    return error;
}

/* Without this, the layer would be ready at once. */
static void on_start(gyre_layer *layer) {
    (void)layer;
}

static size_t on_input(gyre_layer *layer, const void *bytes, size_t len) {
    struct gyre__proxy_header header;
    int error = gyre__proxy_parse(&header, bytes, len);
    if (error == 0) {
        header.fault = "no memory to keep the PROXY header";
        error = apply(layer, &header);
    }
    if (error == 0) {
        gyre_layer_step_aside(layer);
        return header.size;
    }
    if (error != -EAGAIN) {
        gyre_layer_fail(layer, error, header.fault);
    }
    return 0;
}

static void on_eof(gyre_layer *layer, size_t left) {
    gyre_layer_fail(layer, -EPROTO,
                    left > 0 ? "the peer closed in the middle of its PROXY header"
                             : "the peer closed without sending a PROXY header");
}

static void on_stop(gyre_layer *layer) {
    free(layer->state);
}

static const gyre_filter filter = {
    .name = "gyre-proxy-protocol",
    .on_start = on_start,
    .on_input = on_input,
    .on_eof = on_eof,
    .on_stop = on_stop,
};

const gyre_filter *gyre_proxy_filter(void) {
    return &filter;
}

int gyre_proxy_tlv(const void **value, size_t *len, const gyre_conn *conn, uint8_t type) {
    const gyre_layer *layer = gyre_conn_layer(conn, filter.name);
    const struct tlvs *tlvs = layer ? layer->state : NULL;
    struct gyre__proxy_span found;
    if (!tlvs ||
        !gyre__proxy_find_tlv(&found, (struct gyre__proxy_span){tlvs->bytes, tlvs->len}, type)) {
        return -ENOENT;
    }
    *value = found.bytes;
    *len = found.len;
    return 0;
}
