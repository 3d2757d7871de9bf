/* Listening sockets on their way between processes: from a supervisor, from a predecessor, or to a
 * successor. passed.h describes how they are announced. */
#ifndef GYRE_IO_SERVER_HANDOVER_H
#define GYRE_IO_SERVER_HANDOVER_H

#include "io/server/passed.h"

#include <gyre/handover.h>

/* Appends all of the sockets or none, making the hand-over if need be. Any thread. -ENOMEM. */
int gyre__handover_add(gyre_handover **handover, const struct gyre__listen_sockets *sockets);

bool gyre__is_inherit_name(const char *name);

/* Borrows what has been passed under `options->inherit`, or else binds `copies` sockets for each
 * address. `sockets` is empty beforehand, and the caller's to empty even after a failure. */
int gyre__listen_sockets_inherit_or_bind(struct gyre__listen_sockets *sockets,
                                         struct gyre__passed_cache *cache, size_t copies,
                                         const char *address, const gyre_listen_options *options);

#endif
