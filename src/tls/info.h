/* A finished handshake, as text. */
#ifndef GYRE_TLS_INFO_H
#define GYRE_TLS_INFO_H

#include <gyre/tls.h>
#include <openssl/ssl.h>

/* One block with all its text, for `free`; NULL without memory. */
gyre_tls_info *gyre__tls_info_new(const SSL *ssl);

#endif
