#include "flags.h"
#include "secure.h"

void secure_require(const char *flag) {
    die("%s needs TLS, and this program was built without OpenSSL", flag);
}

const gyre_filter *secure_server(const char *cert, const char *key) {
    (void)key;
    secure_require(cert ? "--cert" : "--key");
    return NULL;
}

const gyre_filter *secure_client(const char *ca) {
    (void)ca;
    secure_require("--to-ca");
    return NULL;
}

int secure_reload_on_sighup(gyre_loop *loop) {
    (void)loop;
    return 0;
}

void secure_free(void) {
}
