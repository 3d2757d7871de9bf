/* Without TLS no plan asks for it, so all but tls_forget are never called. */
#include "pipeline/tls.h"

#define NOT_BUILT() give_up("TLS is built", __FILE__, __LINE__)

const bool tls_is_built = false;

void tls_forget(void) {
}

const gyre_filter *tls_filter(bool client) {
    (void)client;
    NOT_BUILT();
}

struct session *session_new(bool client) {
    (void)client;
    NOT_BUILT();
}

void session_free(struct session *session) {
    (void)session;
    NOT_BUILT();
}

bool session_is_ready(const struct session *session) {
    (void)session;
    NOT_BUILT();
}

void session_put(struct session *session, const void *bytes, size_t len) {
    (void)session, (void)bytes, (void)len;
    NOT_BUILT();
}

size_t session_take(struct session *session, void *bytes, size_t room) {
    (void)session, (void)bytes, (void)room;
    NOT_BUILT();
}

int session_read(struct session *session, void *bytes, size_t room) {
    (void)session, (void)bytes, (void)room;
    NOT_BUILT();
}

void session_write(struct session *session, const void *bytes, size_t len) {
    (void)session, (void)bytes, (void)len;
    NOT_BUILT();
}

void session_finish(struct session *session) {
    (void)session;
    NOT_BUILT();
}
