/* Groups: one loop for each core, each on its own thread, serving the same TCP addresses.
 *
 * One thread makes the group, sets it up, starts it, joins it and frees it. Stopping and
 * draining work from any thread, the loops' own included. Callbacks run on all the threads at
 * once, so whatever they share, such as a `context`, has to be safe for that. */
#ifndef GYRE_GROUP_H
#define GYRE_GROUP_H

#include <gyre/listener.h>
#include <gyre/loop.h>

GYRE_BEGIN_DECLS

typedef struct gyre_group gyre_group;

/* Makes `size` loops, or with 0 one for each CPU that this thread may use. `options` may be NULL.
 * -EINVAL: `size` is over 1024. Others as for gyre_loop_new. */
GYRE_API int gyre_group_new(gyre_group **out, size_t size, const gyre_loop_options *options);

/* Stops and joins the group if it is running, and frees it with its loops. The stop or drain that
 * ended it need not have returned yet on its own thread. NULL is ignored. */
GYRE_API void gyre_group_free(gyre_group *group);

/* How many loops it has. Any thread. */
GYRE_API size_t gyre_group_size(const gyre_group *group);

/* One of the loops, or NULL if `index` is not below the size. Any thread. Before the start, set
 * the loops up as you like; afterwards, post to them. */
GYRE_API gyre_loop *gyre_group_loop(const gyre_group *group, size_t index);

/* Has every loop listen on `address`, and the kernel spread the clients. With port 0 they share
 * one port, which `bound`, unless NULL, tells. The listeners are the group's: do not close them.
 * max_connections counts for each loop. An address in use is refused unless reuse_port is set.
 * Inherited sockets are dealt out among the loops, which share them if there are too few.
 * -EBUSY: the group has been started. -EINVAL: a Unix address to bind for more than one loop.
 * Others as for gyre_listen. */
GYRE_API int gyre_group_listen(gyre_address *bound, gyre_group *group, const char *address,
                               const gyre_conn_options *conn, const gyre_listen_options *options);

/* Starts the threads, which have stacks of at least 8 MiB and block every signal but those for
 * faults and profiling. A loop runs until it is stopped or drained, even with nothing to do. As it
 * ends it runs the posts that it has accepted, and gyre_loop_post gives -ECANCELED from then on.
 *
 * If gyre_loop_stop ends one loop, another takes over its listening sockets, or in a drain may
 * close them. Its connections are no longer served, and close when the group is freed.
 * -EBUSY: started before. -EAGAIN: too few threads; no loop has run. */
GYRE_API int gyre_group_start(gyre_group *group);

/* Drains every listener as gyre_listener_drain does. A loop ends once it has no connections left
 * and no other is still serving as usual, or else after `timeout`. So close lasting outgoing ones
 * in on_drained, background ones too, and let no later post or timer open another. Children, jobs
 * and timers are not waited for. The first call counts. */
GYRE_API void gyre_group_drain(gyre_group *group, gyre_ns timeout);

/* Ends every loop after its current turn. Also safe in a signal handler. */
GYRE_API void gyre_group_stop(gyre_group *group);

/* Waits until every loop has ended. One that fails stops the rest, and its error is returned. */
GYRE_API int gyre_group_join(gyre_group *group);

GYRE_END_DECLS

#endif
