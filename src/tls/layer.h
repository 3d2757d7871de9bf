/* The filter: OpenSSL between one connection's socket and its user. */
#ifndef GYRE_TLS_LAYER_H
#define GYRE_TLS_LAYER_H

#include "shared.h"

gyre_filter gyre__tls_filter_for(gyre_tls *tls);

/* The kind of BIO through which OpenSSL reaches a layer; NULL without memory. */
BIO_METHOD *gyre__tls_wire_new(void);

#endif
