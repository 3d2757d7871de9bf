#include "sockets/tls.h"
#include "sockets/server.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

static const char *turns_path;

void tls_check(bool succeeded, const char *what) {
    if (!succeeded) {
        const char *reason = ERR_reason_error_string(ERR_peek_error());
        bench_fail("%s: %s", what, reason ? reason : "failed");
    }
}

void tls_fix_algorithms(SSL_CTX *ssl_ctx) {
    tls_check(ssl_ctx && SSL_CTX_set_min_proto_version(ssl_ctx, TLS1_3_VERSION) &&
                  SSL_CTX_set1_groups_list(ssl_ctx, "X25519") &&
                  SSL_CTX_set1_sigalgs_list(ssl_ctx, "ECDSA+SHA256") &&
                  SSL_CTX_set_ciphersuites(ssl_ctx, "TLS_AES_128_GCM_SHA256"),
              "choosing the algorithms");
}

void tls_make_pair(X509 **cert, EVP_PKEY **key) {
    *key = EVP_EC_gen("P-256");
    *cert = X509_new();
    X509_NAME *name = X509_NAME_new();
    tls_check(*key && *cert && name &&
                  X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC,
                                             (const unsigned char *)"localhost", -1, -1, 0) &&
                  X509_set_subject_name(*cert, name) && X509_set_issuer_name(*cert, name) &&
                  X509_gmtime_adj(X509_getm_notBefore(*cert), 0) &&
                  X509_gmtime_adj(X509_getm_notAfter(*cert), 2 * 86400) &&
                  X509_set_pubkey(*cert, *key) && X509_sign(*cert, *key, EVP_sha256()),
              "making a certificate");
    X509_NAME_free(name);
}

void tls_server_init(int argc, char **argv) {
    int64_t seconds = 300;
    const struct bench_option options[] = {
        {"port", "on 127.0.0.1; 0 picks one", &server_port, 0, UINT16_MAX, NULL},
        {"seconds", "end after this long", &seconds, 1, 86400, NULL},
        {"turns", "time each turn, and keep the longest in this file", .text = &turns_path},
        {0},
    };
    bench_parse(argc, argv, "A TLS echo server for load-tls.", options);
    alarm((unsigned)seconds);
    signal(SIGPIPE, SIG_IGN);
}

volatile int64_t *tls_map_longest_turn(const char *path) {
    int fd = bench_check_errno(open(path, O_RDWR | O_CREAT, 0600), path);
    bench_check_errno(ftruncate(fd, sizeof(int64_t)), path);
    void *shared = mmap(NULL, sizeof(int64_t), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    bench_check_errno(shared == MAP_FAILED ? -1 : 0, path);
    close(fd);
    return shared;
}

void tls_serve(void (*turn)(void *loop), void *loop) {
    volatile int64_t *longest = turns_path ? tls_map_longest_turn(turns_path) : NULL;
    server_announce();
    while (!longest) {
        turn(loop);
    }
    for (;;) {
        int64_t before = bench_thread_cpu();
        turn(loop);
        int64_t length = bench_thread_cpu() - before;
        if (length > *longest) {
            *longest = length;
        }
    }
}
