/* For LD_PRELOAD: every name lookup says so on stderr, and then never returns. */
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **out) {
    (void)service;
    (void)hints;
    (void)out;
    (void)fprintf(stderr, "looking up %s\n", name);
    for (;;) {
        pause();
    }
}
