#include "flags.h"
#include "secure.h"

void secure_require(const char *flag) {
    die("%s needs TLS, and this program was built without OpenSSL", flag);
}

const gyre_filter *secure_server(const char *cert, const char *key, const char *password_file) {
    (void)password_file;
    secure_require(cert ? "--cert" : key ? "--key" : "--key-password-file");
    return NULL;
}

const gyre_filter *secure_client(const char *ca, const char *name) {
    (void)ca;
    (void)name;
    secure_require("--to-ca");
    return NULL;
}

int secure_reload_on_sighup(gyre_loop *loop) {
    (void)loop;
    return 0;
}

void secure_free(void) {
}
