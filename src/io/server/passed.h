/* The sockets that this process was started with, as its environment describes them.
 *
 * They are descriptors 3, 4 and so on. A supervisor announces them as systemd does, but that takes
 * the new process's id, which is not known before posix_spawn. So a hand-over has a variable of its
 * own, which identifies each socket by its inode:
 *
 *   GYRE_HANDOVER=b48211=web:b48212=web:a7350=admin
 *
 * `b` is for a socket that some predecessor has bound, and `a` for one that it had adopted. A
 * program hands over to its own next release, so this format must stay readable. */
#ifndef GYRE_IO_SERVER_PASSED_H
#define GYRE_IO_SERVER_PASSED_H

#include "io/server/listen_socket.h"

enum gyre__passer {
    GYRE__PREDECESSOR,
    GYRE__SUPERVISOR,
};

struct gyre__passed {
    enum gyre__listen_socket_origin origin;
    uint64_t inode;   /* 0 if a supervisor passed it */
    const char *name; /* not terminated */
    size_t name_len;
    int fd;
    gyre_address address; /* only if the origin is GYRE__SOCKET_INHERITED */
};

/* Reads the entry of GYRE_HANDOVER at `*text`, as far as its name, and moves past it. False if
 * there is none, or it is malformed. */
bool gyre__passed_read(struct gyre__passed *out, const char **text);

/* The variables, parsed and sorted, so that each listener need not read all of them. Zeroed, it is
 * empty. */
struct gyre__passed_cache {
    struct gyre__passed_index *indexes[2]; /* by passer */
};

void gyre__passed_cache_free(struct gyre__passed_cache *cache);

/* Finds the sockets of a name, or with "*" all, in the order of their descriptors. Returns how many
 * `*out` points to; they are valid until the next call. -ENOMEM. -EBADMSG: LISTEN_FDS is no count.
 */
int gyre__passed_find(const struct gyre__passed **out, struct gyre__passed_cache *cache,
                      enum gyre__passer passer, const char *name);

/* Whether the descriptor is still the one that was passed, and no listener has taken it. */
bool gyre__passed_is_unclaimed(const struct gyre__passed *passed);

/* Closes a predecessor's sockets that nobody has taken. Clients would wait in them for ever. */
void gyre__passed_close_unclaimed(void);

#endif
