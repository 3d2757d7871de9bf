/* TLS 1.2 and 1.3 as a filter, on OpenSSL 3. This is libgyre-tls: `pkg-config gyre gyre-tls`.
 *
 *     gyre_tls *tls;
 *     char why[GYRE_TLS_WHY_SIZE];
 *     if (gyre_tls_new(&tls, &(gyre_tls_options){.cert.path = "site.pem"}, why) < 0) ...
 *     options.filters[0] = gyre_tls_filter(tls);
 *
 * Every orderly ending sends close_notify. A peer's EOF without one is still passed on, and the
 * connection then ends as GYRE_CLOSE_TRUNCATED. A failure ends it as GYRE_CLOSE_FILTER, with the
 * cause in gyre_conn_failure and one of these errors:
 *
 *   -EACCES        the peer's certificate is missing or was refused
 *   -ECONNREFUSED  the peer sent an alert. Under TLS 1.3, a client whose certificate is refused
 *                  learns of it only after on_ready
 *   -EPROTO        the peer does not speak TLS, or no version, cipher or protocol is shared
 *   -ENODATA       the peer left without sending a byte, as a health check does
 *   -ECONNABORTED  the peer left in the middle of the handshake
 *   -EINVAL        a client has no name to verify
 *   -ENOMEM        memory ran out; OpenSSL may also report that as one of the above */
#ifndef GYRE_TLS_H
#define GYRE_TLS_H

#include <gyre/conn.h>

GYRE_BEGIN_DECLS

struct ssl_ctx_st; /* OpenSSL's SSL_CTX */
struct ssl_st;     /* and its SSL */

/* One side's settings, for any number of connections and loops. Any thread. */
typedef struct gyre_tls gyre_tls;

/* A file, or its contents: PEM, DER, PKCS#7 or PKCS#12, of up to 16 MiB. */
typedef struct gyre_tls_source {
    const char *path;     /* of the file */
    const void *bytes;    /* in place of `path` */
    size_t len;           /* of `bytes` */
    const char *password; /* if it is encrypted; there is never a prompt */
} gyre_tls_source;

/* `cert` has a certificate and its chain, in any order. Leave `key` out if that is there too. */
typedef struct gyre_tls_pair {
    gyre_tls_source cert, key; /* the certificate, and its private key */
} gyre_tls_pair;

/* The settings of a server or a client. */
typedef struct gyre_tls_options {
    /* Our certificate and key, as in gyre_tls_pair. A server needs them; a client shows them if it
     * is asked. */
    gyre_tls_source cert, key;

    /* Whom to trust: roots, intermediates or the peer's own certificate. A client's default is the
     * system's roots. A server with `ca` demands a certificate of every client.
     *
     * It may also have revocation lists, both base and delta. Then the issuer of the peer's
     * certificate must have a current base list, and a peer is refused if a list names it or one of
     * its issuers. */
    gyre_tls_source ca;

    /* A server's further certificates. A client gets one that lists the name it asks for (SNI), or
     * else one with a wildcard for it, or else `cert`. A name may have one for each type of key. */
    const gyre_tls_pair *more;
    size_t more_count;

    /* Protocols for ALPN, best first, such as "h2,http/1.1". A server refuses a client that offers
     * only others. A peer that does not use ALPN is accepted. */
    const char *alpn;

    /* The host name or IP address that a client asks for and verifies. The default is the host
     * given to gyre_connect, so Unix and adopted sockets need this or gyre_tls_conn_set_name. */
    const char *name;

    /* Runs last in gyre_tls_new and gyre_tls_reload, to set what these options leave out. A
     * negative errno fails that call. Do not replace the SSL_CTX's app data, or its callbacks for
     * the ClientHello, tickets, new sessions and verifying a whole chain. The app data of each SSL
     * is its gyre_conn. A verify callback does not run when a session is resumed. */
    int (*configure)(struct ssl_ctx_st *ssl_ctx, void *context);
    void *context; /* for `configure` */

    bool client;               /* false for a server */
    bool optional_client_cert; /* a server with `ca` also admits clients that show none */
    bool insecure_skip_verify; /* a client accepts any certificate, and so any impostor */
} gyre_tls_options;

/* Room for the reason why settings were refused: one line, which names the file. */
#define GYRE_TLS_WHY_SIZE 512

/* Makes the settings of a server or a client. It reads the files, which blocks, and keeps no
 * pointer into `options`. `why` may be NULL.
 * -EINVAL: the options do not fit together. -EBADMSG: a source's contents cannot be used.
 * -EACCES: a password is missing or wrong. -EPROTO: the system's openssl.cnf allows no version and
 * cipher that gyre uses. Otherwise the error from reading, such as -ENOENT. */
GYRE_API GYRE_MUST_CHECK int gyre_tls_new(gyre_tls **out, const gyre_tls_options *options,
                                          char why[GYRE_TLS_WHY_SIZE]);

/* Replaces the settings for handshakes that have yet to begin; a failure keeps the old ones. It
 * blocks as gyre_tls_new does, so call it from a job. If several overlap and succeed, the one that
 * began last counts.
 *
 * Earlier sessions can still be resumed if `ca`, optional_client_cert, insecure_skip_verify and a
 * client's own chain are unchanged. With the system's roots or `configure`, gyre cannot tell what
 * changed, so they cannot. Errors as for gyre_tls_new, and -EINVAL if `client` differs. */
GYRE_API GYRE_MUST_CHECK int gyre_tls_reload(gyre_tls *tls, const gyre_tls_options *options,
                                             char why[GYRE_TLS_WHY_SIZE]);

/* Frees the settings. Call this once their listeners and connections are gone, as after
 * gyre_loop_free. NULL is ignored. */
GYRE_API void gyre_tls_free(gyre_tls *tls);

/* For a connection's `filters`, or gyre_conn_add_filter. Its name is "tls". With NULL it gives
 * NULL, which `filters` ignores. */
GYRE_API const gyre_filter *gyre_tls_filter(gyre_tls *tls);

/* When the first of our own certificates expires, intermediates included, in seconds since 1970;
 * INT64_MAX without any. One that has expired loads all the same, so that a server can still start.
 */
GYRE_API int64_t gyre_tls_expiry(gyre_tls *tls);

/* ---- One connection's name. Loop thread only. ---- */

/* Sets the host name or IP address that this client connection asks for (SNI) and verifies, in
 * place of `name` and of the host that was dialled. Call it right after gyre_connect,
 * gyre_conn_adopt or gyre_conn_add_filter, or in on_open. The name is copied. Letter case, a final
 * dot, brackets and a port do not matter. A session is resumed only under the same name.
 *
 * After a failure the handshake would go on under the other name, so abort the connection.
 * -EINVAL: `name` is no host name or address. -ENOPROTOOPT: the connection has no TLS client.
 * -EALREADY: its handshake has begun. */
GYRE_API GYRE_MUST_CHECK int gyre_tls_conn_set_name(gyre_conn *conn, const char *name);

/* ---- A connection's facts. Loop thread only, and valid until on_close returns. ---- */

/* What the handshake agreed on. All text is printable ASCII, with other bytes as \XX. Later
 * releases may add fields. */
typedef struct gyre_tls_info {
    const char *version;     /* "TLSv1.2" or "TLSv1.3" */
    const char *cipher;      /* its standard name, such as "TLS_AES_128_GCM_SHA256" */
    const char *alpn;        /* or NULL */
    const char *server_name; /* that the client asked for, or NULL */

    /* The peer's certificate, verified unless insecure_skip_verify is set. NULL without one. */
    const char *peer_subject;      /* as in RFC 2253: "CN=alice,O=Example" */
    const char *peer_fingerprint;  /* SHA-256, as 64 lower-case hex digits */
    const char *const *peer_names; /* each begins "DNS:", "IP:", "URI:" or "email:"; then NULL */

    bool resumed; /* from an earlier session, in whose handshake the peer was verified */
} gyre_tls_info;

/* Gives what the handshake agreed on, from on_ready on. -ENOTCONN: no TLS handshake has
 * finished. */
GYRE_API int gyre_tls_conn_info(const gyre_tls_info **out, const gyre_conn *conn);

/* For OpenSSL's getters; do not read, write or free it. NULL until the handshake has begun. */
GYRE_API struct ssl_st *gyre_tls_conn_ssl(const gyre_conn *conn);

GYRE_END_DECLS

#endif
