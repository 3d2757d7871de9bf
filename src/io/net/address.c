#include "io/net/address.h"
#include "base/fd.h"
#include "base/invalid.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/un.h>
#include <unistd.h>

#define WHITE_SPACE " \t\r\n"
#define DIGITS "0123456789"
#define NAME_CHARACTERS DIGITS "-._abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define UNIX_PREFIX "unix:"

enum {
    PATH_OFFSET = offsetof(struct sockaddr_un, sun_path),
    PREFIX_LENGTH = sizeof UNIX_PREFIX - 1,
};

/* The kernel's types share one piece of storage; going through a union keeps that well defined. */
union any_address {
    struct sockaddr_storage storage;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
};

gyre_address gyre__address_from(const void *socket_address, socklen_t length) {
    gyre_address address = {.length = length};
    memcpy(&address.storage, socket_address, length);
    return address;
}

void gyre__address_set_port(gyre_address *address, uint16_t port) {
    union any_address any = {address->storage};
    if (gyre__address_family(address) == AF_INET) {
        any.v4.sin_port = htons(port);
    } else {
        any.v6.sin6_port = htons(port);
    }
    *address = gyre__address_from(&any, address->length);
}

/* ---- Text to address ---- */

static int parse_unix(gyre_address *out, const char *path, size_t length) {
    struct sockaddr_un local = {.sun_family = AF_UNIX};
    bool abstract = path[0] == '@';
    if (length <= (abstract ? 1U : 0U)) {
        return gyre__invalid("unix: must be followed by a path or an @name");
    }
    if (length >= sizeof local.sun_path) {
        return -ENAMETOOLONG;
    }
    memcpy(local.sun_path, path, length);
    if (abstract) {
        local.sun_path[0] = '\0';
    }
    *out = gyre__address_from(&local, (socklen_t)(PATH_OFFSET + length + (abstract ? 0 : 1)));
    return 0;
}

static int parse_port(uint16_t *out, const char *text, size_t length) {
    if (length == 0 || strspn(text, DIGITS) != length) {
        return gyre__invalid("an address's port must be a number");
    }
    unsigned long port = strtoul(text, NULL, 10);
    *out = (uint16_t)port;
    return port > UINT16_MAX ? -ERANGE : 0;
}

/* A libc that cannot open its hosts file or a socket may say that the name does not exist. It need
 * not leave errno set either, hence the probe. */
static int unless_out_of_descriptors(int error) {
    if (errno == EMFILE) {
        return -EMFILE;
    }
    int probe = gyre__fd_made(eventfd(0, EFD_CLOEXEC));
    if (probe >= 0) {
        close(probe);
    }
    return probe == -EMFILE || probe == -ENFILE ? probe : error;
}

static int get_addresses(struct addrinfo **out, const char *host, uint16_t port,
                         struct addrinfo hints) {
    char service[sizeof "65535"];
    (void)snprintf(service, sizeof service, "%u", port);
    hints.ai_flags |= AI_NUMERICSERV;
    errno = 0;
    switch (getaddrinfo(host, service, &hints, out)) {
    case 0:
        return 0;
    case EAI_MEMORY:
        return -ENOMEM;
    case EAI_AGAIN:
        return -EAGAIN;
    case EAI_SYSTEM:
        return errno ? -errno : -EIO;
    default:
        return unless_out_of_descriptors(-ENXIO);
    }
}

/* getaddrinfo, unlike inet_pton, knows scopes. It takes a descriptor to find one by name. */
static int parse_ipv6(gyre_address *out, const char *host, uint16_t port) {
    struct addrinfo *found;
    struct addrinfo hints = {.ai_family = AF_INET6, .ai_flags = AI_NUMERICHOST};
    int error = get_addresses(&found, host, port, hints);
    if (error < 0) {
        bool scope_unread = (error == -EMFILE || error == -ENFILE) && strchr(host, '%');
        return error == -ENOMEM || scope_unread
                   ? error
                   : gyre__invalid("the IPv6 address in brackets is not valid");
    }
    *out = gyre__address_from(found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return 0;
}

static int parse_ipv4(gyre_address *out, const char *host, uint16_t port) {
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
    if (inet_pton(AF_INET, host, &v4.sin_addr) != 1) {
        return gyre__invalid(
            "an IPv4 address must be four numbers from 0 to 255, with dots between them");
    }
    *out = gyre__address_from(&v4, sizeof v4);
    return 0;
}

static int parse_host(struct gyre__endpoint *out, const char *text, size_t length) {
    if (length == 0) {
        out->kind = GYRE__ENDPOINT_EVERY_INTERFACE;
        return 0;
    }
    if (length > GYRE__MAX_HOST_NAME) {
        return -ENAMETOOLONG;
    }
    if (text[0] == '[' && text[length - 1] == ']') {
        memcpy(out->host, text + 1, length - 2);
        int error = parse_ipv6(&out->address, out->host, out->port);
        if (error == -EMFILE || error == -ENFILE) { /* leaves the interface's name to a lookup */
            out->kind = GYRE__ENDPOINT_NAME;
            return 0;
        }
        return error;
    }
    memcpy(out->host, text, length);
    if (strspn(out->host, DIGITS ".") == length) { /* so that 1.2.3 is an error, not a name */
        return parse_ipv4(&out->address, out->host, out->port);
    }
    out->kind = GYRE__ENDPOINT_NAME;
    return strspn(out->host, NAME_CHARACTERS) == length
               ? 0
               : gyre__invalid("a host name has a character that names cannot have; an IPv6 "
                               "address needs brackets, as in [::1]:80");
}

int gyre__endpoint_parse(struct gyre__endpoint *out, const char *text) {
    *out = (struct gyre__endpoint){.kind = GYRE__ENDPOINT_ADDRESS};
    if (!text) {
        return gyre__invalid("the address must not be NULL");
    }
    text += strspn(text, WHITE_SPACE);
    size_t length = strlen(text);
    while (length > 0 && strchr(WHITE_SPACE, text[length - 1])) {
        length--;
    }
    if (strncasecmp(text, UNIX_PREFIX, PREFIX_LENGTH) == 0) {
        return parse_unix(&out->address, text + PREFIX_LENGTH, length - PREFIX_LENGTH);
    }
    const char *colon = strrchr(text, ':');
    if (!colon) {
        return gyre__invalid(
            "expected an address such as 127.0.0.1:80, [::1]:80, host:80 or unix:/path");
    }
    size_t host_length = (size_t)(colon - text);
    int error = parse_port(&out->port, colon + 1, length - host_length - 1);
    return error < 0 ? error : parse_host(out, text, host_length);
}

int gyre__endpoint_look_up(struct addrinfo **out, const struct gyre__endpoint *endpoint,
                           int socket_type) {
    struct addrinfo hints = {.ai_socktype = socket_type};
    /* musl would not find "LocalHost" in the hosts file. tolower depends on the locale. */
    char name[sizeof endpoint->host];
    memcpy(name, endpoint->host, sizeof name);
    for (char *letter = name; *letter; letter++) {
        if (*letter >= 'A' && *letter <= 'Z') {
            *letter = (char)(*letter - 'A' + 'a');
        }
    }
    return get_addresses(out, name, endpoint->port, hints);
}

size_t gyre__count_addresses(const struct addrinfo *found) {
    size_t count = 0;
    for (; found; found = found->ai_next) {
        count++;
    }
    return count;
}

int gyre_address_parse(gyre_address *out, const char *text) {
    struct gyre__endpoint endpoint;
    int error = gyre__endpoint_parse(&endpoint, text);
    if (error < 0) {
        return error;
    }
    if (endpoint.kind == GYRE__ENDPOINT_NAME && strchr(endpoint.host, '%')) {
        return -EMFILE;
    }
    if (endpoint.kind != GYRE__ENDPOINT_ADDRESS) {
        return gyre__invalid("this address must be numeric, such as 127.0.0.1:80, or a Unix one");
    }
    *out = endpoint.address;
    return 0;
}

/* ---- Address to text ---- */

const char *gyre__address_path(const gyre_address *address) {
    const char *path = (const char *)&address->storage + PATH_OFFSET;
    bool named = gyre__address_family(address) == AF_UNIX && address->length > PATH_OFFSET;
    return named && path[0] != '\0' ? path : NULL;
}

int gyre_address_port(const gyre_address *address) {
    union any_address any = {address->storage};
    switch (gyre__address_family(address)) {
    case AF_INET:
        return ntohs(any.v4.sin_port);
    case AF_INET6:
        return ntohs(any.v6.sin6_port);
    default:
        return 0;
    }
}

static void format_unix(char *text, const gyre_address *address) {
    union any_address any = {address->storage};
    char *name = any.local.sun_path;
    size_t length = address->length > PATH_OFFSET ? address->length - PATH_OFFSET : 0;
    length = length < sizeof any.local.sun_path ? length : sizeof any.local.sun_path;
    if (gyre__address_path(address)) {
        length = strnlen(name, length);
    } else {
        name[0] = '@';
    }
    for (size_t i = 0; i < length; i++) {
        if (name[i] < ' ' || name[i] > '~') {
            name[i] = '?';
        }
    }
    (void)snprintf(text, GYRE_ADDRESS_TEXT_SIZE, UNIX_PREFIX "%.*s", (int)length, name);
}

static void format_ip(char *text, const gyre_address *address) {
    union any_address any = {address->storage};
    if (any.storage.ss_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&any.v6.sin6_addr)) {
        struct sockaddr_in v4 = {.sin_family = AF_INET};
        memcpy(&v4.sin_addr, &any.v6.sin6_addr.s6_addr[12], sizeof v4.sin_addr);
        any.v4 = v4;
    }
    char host[80];
    if (getnameinfo((const struct sockaddr *)&any, sizeof any, host, sizeof host, NULL, 0,
                    NI_NUMERICHOST) != 0) {
        (void)snprintf(text, GYRE_ADDRESS_TEXT_SIZE, "unknown");
        return;
    }
    (void)snprintf(text, GYRE_ADDRESS_TEXT_SIZE,
                   any.storage.ss_family == AF_INET6 ? "[%s]:%d" : "%s:%d", host,
                   gyre_address_port(address));
}

const char *gyre_address_format(char text[GYRE_ADDRESS_TEXT_SIZE], const gyre_address *address) {
    if (gyre__address_family(address) == AF_UNIX) {
        format_unix(text, address);
    } else {
        format_ip(text, address);
    }
    return text;
}
