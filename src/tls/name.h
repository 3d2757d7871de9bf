/* Host names and protocol names, as people write them and as TLS carries them. */
#ifndef GYRE_TLS_NAME_H
#define GYRE_TLS_NAME_H

#include <gyre/base.h>

enum {
    GYRE__TLS_NAME_SIZE = 256,
    GYRE__TLS_ALPN_SIZE = 256,
};

/* Copies a name in lower case and without a final dot. Returns false, and leaves `out` empty, if it
 * is empty, too long, or not visible ASCII. */
bool gyre__tls_name_fold(char out[GYRE__TLS_NAME_SIZE], const void *name, size_t len);

/* The same for the name in a ClientHello's server_name extension. */
bool gyre__tls_name_in_hello(char out[GYRE__TLS_NAME_SIZE], const unsigned char *extension,
                             size_t len);

/* The same for the host in an address, dropping white space, brackets, zone and port. What OpenSSL
 * would take for a pattern, such as ".example.com", is refused. */
bool gyre__tls_name_of_host(char out[GYRE__TLS_NAME_SIZE], const char *host);

bool gyre__tls_name_is_ip(const char *name);

/* Turns "h2, http/1.1" into ALPN's list, and returns its length: 0 if a name is empty or they do
 * not fit. */
size_t gyre__tls_alpn_encode(unsigned char out[GYRE__TLS_ALPN_SIZE], const char *text);

#endif
