/* gyre-kv's commands, answered as Redis answers them. */
#ifndef EXAMPLES_KV_COMMANDS_H
#define EXAMPLES_KV_COMMANDS_H

#include "request.h"

#include <gyre/gyre.h>

/* Makes the cache that the commands work on; 0 means no limit. Errors as for gyre_cache_new. */
int make_store(gyre_cache **out, gyre_loop *loop, size_t max_entries);

/* Runs a request that has at least one word, and writes the reply. */
void run_command(gyre_conn *conn, gyre_cache *store, const struct request *request);

/* Writes an error reply, as one line whatever the arguments contain. */
__attribute__((format(printf, 2, 3))) void reply_error(gyre_conn *conn, const char *format, ...);

#endif
