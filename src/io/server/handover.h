/* Gates on their way between processes: from a supervisor, from a predecessor, or to a successor.
 *
 * They are descriptors 3, 4 and so on. A supervisor announces them as systemd does, but that takes
 * the new process's id, which is not known before posix_spawn. So a hand-over has a variable of its
 * own, which tells each socket by its inode:
 *
 *   GYRE_HANDOVER=b48211=web:b48212=web:a7350=admin
 *
 * `b` is for a socket that some predecessor has bound, and `a` for one that it had adopted. */
#ifndef GYRE_IO_SERVER_HANDOVER_H
#define GYRE_IO_SERVER_HANDOVER_H

#include "io/server/gate.h"

#include <gyre/handover.h>

/* Appends all of the gates or none, making the hand-over if need be. Any thread. -ENOMEM. */
int gyre__handover_add(gyre_handover **handover, const struct gyre__gates *gates);

bool gyre__is_gate_name(const char *name);

/* Borrows what has been passed under `options->inherit`, or else binds `copies` gates for each
 * address. `gates` is empty beforehand, and the caller's to empty even after a failure. */
int gyre__gates_inherit_or_bind(struct gyre__gates *gates, size_t copies, const char *address,
                                const gyre_listen_options *options);

/* One socket of GYRE_HANDOVER. */
struct gyre__passed {
    enum gyre__gate_origin origin;
    uint64_t inode;
    const char *name; /* not terminated */
    size_t name_len;
};

/* Reads the entry at `*text` and moves past it. False if there is none, or it is malformed. */
bool gyre__passed_read(struct gyre__passed *out, const char **text);

#endif
