#include "filter/proxy_header.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>

typedef struct gyre__proxy_span span;
typedef struct gyre__proxy_header header;

static int refuse(header *out, int error, const char *fault) {
    out->fault = fault;
    return error;
}

static span skip(span input, size_t count) {
    return (span){input.bytes + count, input.len - count};
}

/* Whether the input agrees with `start` as far as both go. */
static bool may_start_with(span input, const char *start, size_t len) {
    return memcmp(input.bytes, start, input.len < len ? input.len : len) == 0;
}

static void set_address(gyre_address *out, const void *socket_address, size_t length) {
    *out = (gyre_address){.length = (socklen_t)length};
    memcpy(&out->storage, socket_address, length);
}

static void set_ip_address(gyre_address *out, int family, const uint8_t *host, uint16_t port) {
    if (family == AF_INET) {
        struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
        memcpy(&v4.sin_addr, host, sizeof v4.sin_addr);
        set_address(out, &v4, sizeof v4);
    } else {
        struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
        memcpy(&v6.sin6_addr, host, sizeof v6.sin6_addr);
        set_address(out, &v6, sizeof v6);
    }
}

/* ---- Version 1: PROXY TCP4 source destination source-port destination-port CRLF ---- */

#define V1_START "PROXY "
#define V1_BAD_ENDING "the PROXY v1 line must end with CRLF"

struct word {
    char text[INET6_ADDRSTRLEN];
    size_t len;
};

/* Takes a word made of `alphabet`, and the byte after it, which must be `end`. */
static int take_word(struct word *out, span *rest, const char *alphabet, uint8_t end) {
    *out = (struct word){0};
    for (; out->len < rest->len; out->len++) {
        uint8_t c = rest->bytes[out->len];
        if (c == end) {
            *rest = skip(*rest, out->len + 1);
            return 0;
        }
        if (c == '\0' || !strchr(alphabet, c) || out->len == sizeof out->text - 1) {
            return -EPROTO;
        }
        out->text[out->len] = (char)c;
    }
    return -EAGAIN;
}

struct host {
    int family;
    uint8_t bytes[sizeof(struct in6_addr)];
};

/* AF_UNSPEC stands for either family. */
static int take_host(struct host *out, span *rest, int family) {
    struct word word;
    const char *alphabet = family == AF_INET ? "0123456789." : "0123456789.:abcdefABCDEF";
    int error = take_word(&word, rest, alphabet, ' ');
    out->family = family != AF_UNSPEC ? family : strchr(word.text, ':') ? AF_INET6 : AF_INET;
    return error == 0 && inet_pton(out->family, word.text, out->bytes) != 1 ? -EPROTO : error;
}

static int take_port(uint16_t *out, span *rest, uint8_t end) {
    struct word word;
    int error = take_word(&word, rest, "0123456789", end);
    unsigned long port = strtoul(word.text, NULL, 10);
    *out = (uint16_t)port;
    bool has_leading_zero = word.len > 1 && word.text[0] == '0';
    return port > UINT16_MAX || has_leading_zero || (error == 0 && word.len == 0) ? -EPROTO : error;
}

/* These two stop after the CR. */
static int take_v1_addresses(header *out, span *rest, int family) {
    struct host source, destination;
    int error = take_host(&source, rest, family);
    if (error < 0) {
        return refuse(out, error,
                      family == AF_INET ? "the PROXY v1 line needs an IPv4 source address"
                                        : "the PROXY v1 line needs an IPv6 source address");
    }
    /* When nginx passes on a client that it learnt of from another proxy, it names the client's
     * family, and gives its own address as the destination, whatever family that has. */
    error = take_host(&destination, rest, AF_UNSPEC);
    if (error < 0) {
        return refuse(out, error, "the PROXY v1 line needs an IPv4 or IPv6 destination address");
    }
    uint16_t ports[2];
    for (size_t i = 0; i < 2; i++) {
        error = take_port(&ports[i], rest, i == 0 ? ' ' : '\r');
        if (error < 0) {
            return refuse(out, error, V1_BAD_ENDING ", after two ports from 0 to 65535");
        }
    }
    set_ip_address(&out->peer, source.family, source.bytes, ports[0]);
    set_ip_address(&out->local, destination.family, destination.bytes, ports[1]);
    out->has_addresses = true;
    return 0;
}

static int take_v1_unknown(header *out, span *rest) {
    for (size_t i = 0; i < rest->len; i++) {
        if (rest->bytes[i] == '\r') {
            *rest = skip(*rest, i + 1);
            return 0;
        }
        if (rest->bytes[i] == '\n') {
            return refuse(out, -EPROTO, V1_BAD_ENDING);
        }
    }
    return -EAGAIN;
}

static int take_v1_line(header *out, span *rest) {
    static const struct {
        const char *start;
        int family;
    } protocols[] = {
        {V1_START "TCP4 ", AF_INET},       {V1_START "TCP6 ", AF_INET6},
        {V1_START "UNKNOWN ", AF_UNSPEC},  {V1_START "UNKNOWN\r", AF_UNSPEC},
        {V1_START "UNKNOWN\n", AF_UNSPEC}, /* to be refused for its ending */
    };
    for (size_t i = 0; i < sizeof protocols / sizeof *protocols; i++) {
        size_t len = strlen(protocols[i].start);
        if (!may_start_with(*rest, protocols[i].start, len)) {
            continue;
        }
        if (rest->len < len) {
            return -EAGAIN;
        }
        if (protocols[i].family == AF_UNSPEC) {
            return take_v1_unknown(out, rest);
        }
        *rest = skip(*rest, len);
        return take_v1_addresses(out, rest, protocols[i].family);
    }
    return refuse(out, -EPROTO, "the PROXY v1 line must name TCP4, TCP6 or UNKNOWN");
}

static int parse_v1(header *out, span input) {
    span rest = {input.bytes, input.len < GYRE__PROXY_MAX_V1 ? input.len : GYRE__PROXY_MAX_V1};
    int error = take_v1_line(out, &rest);
    if (error == 0 && rest.len == 0) {
        error = -EAGAIN;
    }
    if (error == -EAGAIN && input.len >= GYRE__PROXY_MAX_V1) {
        return refuse(out, -EMSGSIZE, V1_BAD_ENDING " within 107 bytes");
    }
    if (error < 0) {
        return error;
    }
    out->size = (size_t)(rest.bytes + 1 - input.bytes);
    return rest.bytes[0] == '\n' ? 0 : refuse(out, -EPROTO, V1_BAD_ENDING);
}

/* ---- Version 2: 16 fixed bytes, the addresses, and TLVs ---- */

#define V2_START "\r\n\r\n\0\r\nQUIT\n"

enum {
    COMMAND_AT = 12,
    FAMILY_AT = 13,
    LENGTH_AT = 14,
    FIXED_SIZE = 16,

    COMMAND_LOCAL = 0x20,
    COMMAND_PROXY = 0x21,
    LAST_TRANSPORT = 2, /* none, stream, datagram */

    PORT_SIZE = 2,
    UNIX_PATH_SIZE = 108,

    TLV_HEAD_SIZE = 3,
    TLV_CRC32C = 0x03,
    TLV_SSL = 0x20,
    TLV_LAST_IN_SSL = 0x2f,
    CRC_SIZE = 4,
    SSL_FIXED_SIZE = 5,
};

enum family {
    FAMILY_NONE,
    FAMILY_IPV4,
    FAMILY_IPV6,
    FAMILY_UNIX,
};

static const size_t addresses_size[] = {
    [FAMILY_IPV4] = 2 * (sizeof(struct in_addr) + PORT_SIZE),
    [FAMILY_IPV6] = 2 * (sizeof(struct in6_addr) + PORT_SIZE),
    [FAMILY_UNIX] = 2 * (size_t)UNIX_PATH_SIZE,
};

static uint16_t read_16(const uint8_t *bytes) {
    return (uint16_t)(bytes[0] << 8 | bytes[1]);
}

/* The header pads a path with zeros and has no length, so an abstract name loses any at its end. */
static void set_unix_address(gyre_address *out, const uint8_t *path) {
    struct sockaddr_un local = {.sun_family = AF_UNIX};
    size_t len = UNIX_PATH_SIZE;
    if (path[0] != '\0') {
        len = strnlen((const char *)path, UNIX_PATH_SIZE);
    }
    while (len > 0 && path[len - 1] == '\0') {
        len--;
    }
    memcpy(local.sun_path, path, len);
    bool has_terminator = path[0] != '\0' && len < UNIX_PATH_SIZE;
    set_address(out, &local, offsetof(struct sockaddr_un, sun_path) + len + has_terminator);
}

static void read_v2_addresses(header *out, enum family family, const uint8_t *block) {
    if (family == FAMILY_UNIX) {
        set_unix_address(&out->peer, block);
        set_unix_address(&out->local, block + UNIX_PATH_SIZE);
    } else {
        int ip = family == FAMILY_IPV4 ? AF_INET : AF_INET6;
        size_t host_size = addresses_size[family] / 2 - PORT_SIZE;
        const uint8_t *ports = block + 2 * host_size;
        set_ip_address(&out->peer, ip, block, read_16(ports));
        set_ip_address(&out->local, ip, block + host_size, read_16(ports + PORT_SIZE));
    }
    out->has_addresses = true;
}

/* The checksum at `at` covers the whole header, with zeros in its own place. */
static bool has_right_checksum(span whole, size_t at) {
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < whole.len; i++) {
        crc ^= i >= at && i < at + CRC_SIZE ? 0U : whole.bytes[i];
        for (int bit = 0; bit < 8; bit++) {
            crc = crc >> 1 ^ (crc & 1 ? UINT32_C(0x82f63b78) : 0);
        }
    }
    return ~crc == ((uint32_t)read_16(whole.bytes + at) << 16 | read_16(whole.bytes + at + 2));
}

/* Checks the TLVs from `at` on, as far as they have arrived. */
static int check_tlvs(header *out, span input, size_t at) {
    size_t checksum_at = 0;
    while (at < out->size) {
        size_t room = out->size - at;
        bool has_head = at + TLV_HEAD_SIZE <= input.len;
        size_t len = has_head && room >= TLV_HEAD_SIZE ? read_16(input.bytes + at + 1) : 0;
        if (TLV_HEAD_SIZE + len > room) {
            return refuse(out, -EPROTO, "a TLV runs past the end of the PROXY v2 header");
        }
        if (!has_head) {
            return -EAGAIN;
        }
        if (input.bytes[at] == TLV_CRC32C) {
            if (len != CRC_SIZE || checksum_at != 0) {
                return refuse(out, -EPROTO, "the PROXY v2 header may have one CRC32C, of 4 bytes");
            }
            checksum_at = at + TLV_HEAD_SIZE;
        }
        at += TLV_HEAD_SIZE + len;
    }
    if (input.len < out->size) {
        return -EAGAIN;
    }
    if (checksum_at != 0 && !has_right_checksum((span){input.bytes, out->size}, checksum_at)) {
        return refuse(out, -EPROTO, "the PROXY v2 header does not match its CRC32C");
    }
    return 0;
}

/* Finds which addresses to read, if any. */
static int read_v2_family(enum family *family, header *out, span input) {
    if (input.len <= COMMAND_AT) {
        return -EAGAIN;
    }
    uint8_t command = input.bytes[COMMAND_AT];
    if (command != COMMAND_LOCAL && command != COMMAND_PROXY) {
        return refuse(out, -EPROTO, "the binary PROXY header must be version 2, LOCAL or PROXY");
    }
    if (input.len <= FAMILY_AT) {
        return -EAGAIN;
    }
    int stated = command == COMMAND_LOCAL ? 0 : input.bytes[FAMILY_AT];
    int transport = stated & 0xf;
    if (stated >> 4 > FAMILY_UNIX || transport > LAST_TRANSPORT) {
        return refuse(out, -EPROTO, "the PROXY v2 header has an unknown family or transport");
    }
    *family = transport == 0 ? FAMILY_NONE : (enum family)(stated >> 4);
    return 0;
}

static int parse_v2(header *out, span input) {
    enum family family = FAMILY_NONE;
    int error = read_v2_family(&family, out, input);
    if (error < 0 || input.len < FIXED_SIZE) {
        return error < 0 ? error : -EAGAIN;
    }
    out->size = FIXED_SIZE + (size_t)read_16(input.bytes + LENGTH_AT);
    if (out->size > GYRE__PROXY_MAX_V2) {
        return refuse(out, -EMSGSIZE, "the PROXY v2 header is over 16 KiB");
    }
    if (family == FAMILY_NONE) { /* the rest has no known layout, and is to be passed over */
        return input.len < out->size ? -EAGAIN : 0;
    }
    size_t tlvs_at = FIXED_SIZE + addresses_size[family];
    if (out->size < tlvs_at) {
        return refuse(out, -EPROTO, "the PROXY v2 header is too short for its addresses");
    }
    error = check_tlvs(out, input, tlvs_at);
    if (error == 0) {
        read_v2_addresses(out, family, input.bytes + FIXED_SIZE);
        out->tlvs = skip((span){input.bytes, out->size}, tlvs_at);
    }
    return error;
}

static bool find_tlv(span *out, span tlvs, uint8_t type) {
    while (tlvs.len >= TLV_HEAD_SIZE) {
        span value = {tlvs.bytes + TLV_HEAD_SIZE, read_16(tlvs.bytes + 1)};
        if (TLV_HEAD_SIZE + value.len > tlvs.len) {
            break;
        }
        if (tlvs.bytes[0] == type) {
            *out = value;
            return true;
        }
        tlvs = skip(tlvs, TLV_HEAD_SIZE + value.len);
    }
    return false;
}

bool gyre__proxy_find_tlv(span *out, span tlvs, uint8_t type) {
    if (type <= TLV_SSL || type > TLV_LAST_IN_SSL) {
        return find_tlv(out, tlvs, type);
    }
    span ssl;
    return find_tlv(&ssl, tlvs, TLV_SSL) && ssl.len >= SSL_FIXED_SIZE &&
           find_tlv(out, skip(ssl, SSL_FIXED_SIZE), type);
}

/* ---- Either ---- */

int gyre__proxy_parse(header *out, const uint8_t *bytes, size_t len) {
    static const uint8_t tls_handshake = 0x16;
    span input = {bytes, len};
    *out = (header){0};
    if (len == 0) {
        return -EAGAIN;
    }
    if (may_start_with(input, V1_START, sizeof V1_START - 1)) {
        return parse_v1(out, input);
    }
    if (may_start_with(input, V2_START, sizeof V2_START - 1)) {
        return parse_v2(out, input);
    }
    return refuse(out, -EPROTO,
                  bytes[0] == tls_handshake
                      ? "TLS came where a PROXY header was due: the proxy must send one first"
                      : "no PROXY header: clients must come through a proxy that sends one");
}
