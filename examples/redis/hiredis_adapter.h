/* Runs an asynchronous hiredis context, version 0.14 or 1.x, on a gyre loop. */
#ifndef REDIS_HIREDIS_ADAPTER_H
#define REDIS_HIREDIS_ADAPTER_H

#include <gyre/gyre.h>
#include <hiredis/async.h>

/* Call it straight after redisAsyncConnect. The adapter goes when the context does, which has to
 * be before the loop is freed. hiredis can raise SIGPIPE, so ignore that signal.
 *
 * When a connect or a reply is awaited and nothing happens for `timeout` (0 or GYRE_NEVER for no
 * limit), the context is freed, and waiting commands get a NULL reply with "Timeout" in errstr.
 * -EEXIST: the context has an adapter already. Others as for gyre_watch_start. */
int hiredis_attach(redisAsyncContext *context, gyre_loop *loop, gyre_ns timeout);

#endif
