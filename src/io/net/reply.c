#include "io/net/reply.h"
#include "io/net/address.h"
#include "io/net/socket.h"

#include <netinet/in.h>
#include <string.h>

/* The note repeats the peer, which tells it from whatever an address of the user's making has in
 * that place, and voids it if the user changes the address. */
struct note {
    struct sockaddr_in6 peer;
    int port;  /* that was asked */
    int level; /* IPPROTO_IP or IPPROTO_IPV6 */
    union {
        struct in_pktinfo v4;
        struct in6_pktinfo v6;
    } source;
};

enum {
    NOTE_OFFSET = sizeof(struct sockaddr_storage) - sizeof(struct note)
};
_Static_assert(NOTE_OFFSET >= sizeof(struct sockaddr_in6), "the note fits behind any IP address");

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
static void read_v4(struct note *note, const struct cmsghdr *header) {
    struct in_pktinfo asked;
    memcpy(&asked, CMSG_DATA(header), sizeof asked);
    note->level = IPPROTO_IP;
    note->source.v4 = (struct in_pktinfo){.ipi_spec_dst = asked.ipi_spec_dst.s_addr != INADDR_ANY
                                                              ? asked.ipi_spec_dst
                                                              : asked.ipi_addr};
}

/* Returns whether the address can be a source. */
static bool read_v6(struct note *note, const struct cmsghdr *header) {
    struct in6_pktinfo asked;
    memcpy(&asked, CMSG_DATA(header), sizeof asked);
    if (IN6_IS_ADDR_MULTICAST(&asked.ipi6_addr) || IN6_IS_ADDR_V4MAPPED(&asked.ipi6_addr)) {
        return false;
    }
    if (!IN6_IS_ADDR_LINKLOCAL(&asked.ipi6_addr)) {
        asked.ipi6_ifindex = 0;
    }
    note->level = IPPROTO_IPV6;
    note->source.v6 = asked;
    return true;
}

static bool holds(const struct cmsghdr *header, int level, int type, size_t size) {
    return header->cmsg_level == level && header->cmsg_type == type &&
           header->cmsg_len >= CMSG_LEN(size);
}

static bool read_source(struct note *note, struct msghdr *received) {
    for (struct cmsghdr *header = CMSG_FIRSTHDR(received); header;
         header = CMSG_NXTHDR(received, header)) {
        if (holds(header, IPPROTO_IP, IP_PKTINFO, sizeof note->source.v4)) {
            read_v4(note, header);
            return true;
        }
        if (holds(header, IPPROTO_IPV6, IPV6_PKTINFO, sizeof note->source.v6) &&
            read_v6(note, header)) {
            return true;
        }
    }
    return false;
}

void gyre__reply_note(gyre_address *peer, struct msghdr *received, const gyre_address *bound) {
    struct note note;
    memset(&note, 0, sizeof note); /* all of it, so that equal peers are equal in every byte */
    if (read_source(&note, received)) {
        memcpy(&note.peer, &peer->storage, sizeof note.peer);
        note.port = gyre_address_port(bound);
        memcpy((unsigned char *)&peer->storage + NOTE_OFFSET, &note, sizeof note);
    }
}

void gyre__reply_pick_source(struct msghdr *message, struct gyre__control *control,
                             const gyre_address *to, const gyre_address *bound) {
    struct note note;
    memcpy(&note, (const unsigned char *)&to->storage + NOTE_OFFSET, sizeof note);
    if (to->length == 0 || to->length > sizeof note.peer || note.port != gyre_address_port(bound) ||
        memcmp(&note.peer, &to->storage, to->length) != 0) {
        return;
    }
    bool v4 = note.level == IPPROTO_IP;
    size_t size = v4 ? sizeof note.source.v4 : sizeof note.source.v6;
    *control = (struct gyre__control){0};
    message->msg_control = control->bytes;
    message->msg_controllen = (socklen_t)CMSG_SPACE(size);
    struct cmsghdr header = {.cmsg_len = (socklen_t)CMSG_LEN(size),
                             .cmsg_level = note.level,
                             .cmsg_type = v4 ? IP_PKTINFO : IPV6_PKTINFO};
    memcpy(control->bytes, &header, sizeof header);
    memcpy(control->bytes + CMSG_LEN(0), &note.source, size);
}
