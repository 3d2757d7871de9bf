#include "io/net/reply.h"
#include "io/net/address.h"
#include "io/net/socket.h"

#include <netinet/in.h>
#include <string.h>

_Static_assert(sizeof((struct gyre__arrival *)NULL)->peer >= sizeof(struct sockaddr_in6),
               "any IP peer fits");

bool gyre__reply_enable(int fd, const gyre_address *bound) {
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    switch (gyre__address_family(bound)) {
    case AF_INET:
        memcpy(&v4, &bound->storage, sizeof v4);
        return v4.sin_addr.s_addr == INADDR_ANY &&
               gyre__socket_set(fd, IPPROTO_IP, IP_PKTINFO, 1) == 0;
    case AF_INET6:
        memcpy(&v6, &bound->storage, sizeof v6);
        if (!IN6_IS_ADDR_UNSPECIFIED(&v6.sin6_addr)) {
            return false;
        }
        (void)gyre__socket_set(fd, IPPROTO_IP, IP_PKTINFO, 1); /* for its IPv4 peers */
        return gyre__socket_set(fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1) == 0;
    default:
        return false;
    }
}

/* ipi_spec_dst is an address of ours even for a broadcast. It is missing from a datagram that came
 * before gyre__reply_enable. The route, not the request, decides the interface. */
static void read_v4(struct gyre__arrival *note, const struct cmsghdr *header) {
    struct in_pktinfo asked;
    memcpy(&asked, CMSG_DATA(header), sizeof asked);
    note->family = AF_INET;
    memcpy(note->ip,
           asked.ipi_spec_dst.s_addr != INADDR_ANY ? &asked.ipi_spec_dst : &asked.ipi_addr,
           sizeof asked.ipi_addr);
}

/* Returns whether the address can be a source. */
static bool read_v6(struct gyre__arrival *note, const struct cmsghdr *header) {
    struct in6_pktinfo asked;
    memcpy(&asked, CMSG_DATA(header), sizeof asked);
    if (IN6_IS_ADDR_MULTICAST(&asked.ipi6_addr) || IN6_IS_ADDR_V4MAPPED(&asked.ipi6_addr)) {
        return false;
    }
    note->family = AF_INET6;
    note->interface_index = IN6_IS_ADDR_LINKLOCAL(&asked.ipi6_addr) ? asked.ipi6_ifindex : 0;
    memcpy(note->ip, &asked.ipi6_addr, sizeof asked.ipi6_addr);
    return true;
}

static bool holds(const struct cmsghdr *header, int level, int type, size_t size) {
    return header->cmsg_level == level && header->cmsg_type == type &&
           header->cmsg_len >= CMSG_LEN(size);
}

static bool read_source(struct gyre__arrival *note, struct msghdr *received) {
    for (struct cmsghdr *header = CMSG_FIRSTHDR(received); header;
         header = CMSG_NXTHDR(received, header)) {
        if (holds(header, IPPROTO_IP, IP_PKTINFO, sizeof(struct in_pktinfo))) {
            read_v4(note, header);
            return true;
        }
        if (holds(header, IPPROTO_IPV6, IPV6_PKTINFO, sizeof(struct in6_pktinfo)) &&
            read_v6(note, header)) {
            return true;
        }
    }
    return false;
}

void gyre__reply_note(gyre_address *peer, struct msghdr *received, const gyre_address *bound) {
    struct gyre__arrival note = {0};
    if (read_source(&note, received)) {
        memcpy(note.peer, &peer->storage, sizeof note.peer);
        note.port = (uint16_t)gyre_address_port(bound);
    }
    peer->arrival = note;
}

static void put_control(struct msghdr *message, struct gyre__control *control, int level, int type,
                        const void *value, size_t size) {
    *control = (struct gyre__control){0};
    message->msg_control = control->bytes;
    message->msg_controllen = (socklen_t)CMSG_SPACE(size);
    struct cmsghdr header = {
        .cmsg_len = (socklen_t)CMSG_LEN(size), .cmsg_level = level, .cmsg_type = type};
    memcpy(control->bytes, &header, sizeof header);
    memcpy(control->bytes + CMSG_LEN(0), value, size);
}

void gyre__reply_pick_source(struct msghdr *message, struct gyre__control *control,
                             const gyre_address *to, const gyre_address *bound) {
    const struct gyre__arrival *note = &to->arrival;
    if (to->length == 0 || to->length > sizeof note->peer ||
        note->port != gyre_address_port(bound) ||
        memcmp(note->peer, &to->storage, to->length) != 0) {
        return;
    }
    if (note->family == AF_INET) {
        struct in_pktinfo source = {0};
        memcpy(&source.ipi_spec_dst, note->ip, sizeof source.ipi_spec_dst);
        put_control(message, control, IPPROTO_IP, IP_PKTINFO, &source, sizeof source);
    } else {
        struct in6_pktinfo source = {.ipi6_ifindex = note->interface_index};
        memcpy(&source.ipi6_addr, note->ip, sizeof source.ipi6_addr);
        put_control(message, control, IPPROTO_IPV6, IPV6_PKTINFO, &source, sizeof source);
    }
}
