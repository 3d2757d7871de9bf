/* TLS for the pipeline test: tls.c, or no_tls.c in a build without it. */
#ifndef TESTS_PIPELINE_TLS_H
#define TESTS_PIPELINE_TLS_H

#include "support/suite.h"

extern const bool tls_is_built;

/* The filters last until tls_forget, so that no seed resumes another's sessions. */
const gyre_filter *tls_filter(bool client);
void tls_forget(void);

/* A peer's TLS, which is OpenSSL alone. It touches no socket. */
struct session;

enum {
    SESSION_CLOSE_NOTIFY = -1,
    SESSION_FAILED = -2,
};

struct session *session_new(bool client);
void session_free(struct session *session);
bool session_is_ready(const struct session *session);

/* From and to the socket. */
void session_put(struct session *session, const void *bytes, size_t len);
size_t session_take(struct session *session, void *bytes, size_t room);

/* Also drives the handshake. Returns a length, 0 for nothing yet, or one of the above. */
int session_read(struct session *session, void *bytes, size_t room);
void session_write(struct session *session, const void *bytes, size_t len);
void session_finish(struct session *session);

#endif
