/* Groups: one loop for each core, each on its own thread, serving the same TCP addresses.
 *
 * One thread makes the group, sets it up, starts it, joins it and frees it. Any thread may stop or
 * drain it, the loops' own included. Callbacks run on all the threads at once, so whatever they
 * share, such as a `context`, must be thread-safe. */
#ifndef GYRE_GROUP_H
#define GYRE_GROUP_H

#include <gyre/listener.h>
#include <gyre/loop.h>

GYRE_BEGIN_DECLS

/* A group of loops, valid until gyre_group_free. */
typedef struct gyre_group gyre_group;

/* Makes `size` loops, or with 0 one for each CPU that this thread may use. `options` may be NULL.
 * All the loops have the same backend: if one has to fall back to epoll, they all do.
 * -EINVAL: `size` is over 1024. Others as for gyre_loop_new. */
GYRE_API int gyre_group_new(gyre_group **out, size_t size, const gyre_loop_options *options);

/* Stops and joins the group if it is running, and frees it with its loops. If another thread's stop
 * or drain ended the group, you need not wait for that call to return. NULL is ignored. */
GYRE_API void gyre_group_free(gyre_group *group);

/* How many loops the group has. Any thread. */
GYRE_API size_t gyre_group_size(const gyre_group *group);

/* One of the loops, or NULL if `index` is not below the size. Any thread. Before the start, set
 * the loops up as you like; afterwards, post to them. */
GYRE_API gyre_loop *gyre_group_loop(const gyre_group *group, size_t index);

/* Has every loop listen on `address`; the kernel spreads the clients among them. With port 0 they
 * share one free port. `*bound`, unless `bound` is NULL, receives the address.
 *
 * The listeners belong to the group, so do not close them. max_connections counts for each loop
 * separately. An address that is in use is refused unless reuse_port is set. Inherited sockets are
 * divided among the loops, which share them if there are too few.
 * -EBUSY: the group has been started. -EINVAL: a Unix address and more than one loop; call
 * gyre_listen on one of the loops instead. Others as for gyre_listen. */
GYRE_API int gyre_group_listen(gyre_address *bound, gyre_group *group, const char *address,
                               const gyre_conn_options *conn, const gyre_listen_options *options);

/* Starts the threads, named gyre-loop-0 and so on; job.h describes their stacks and signal masks.
 * Each loop runs until it is stopped or drained, even with nothing to do. As a loop ends it runs
 * the posts that it has accepted, and gyre_loop_post gives -ECANCELED from then on.
 *
 * If gyre_loop_stop ends a single loop, another takes over its sockets from gyre_group_listen. The
 * ended loop's other listening sockets close when the group drains. Its connections are no longer
 * served, and close when the group is freed.
 * -EBUSY: the group has been started before. -EAGAIN: too few threads; no loop has run. */
GYRE_API int gyre_group_start(gyre_group *group);

/* Shuts the group down gracefully. Only the first call counts.
 *
 *   1. Every listener on the group's loops drains, as with gyre_listener_drain. That includes
 *      those from gyre_listen, even ones that are made later.
 *   2. When the last accepted connection on any loop has closed, every on_drained runs. Close your
 *      long-lived outgoing connections there, background ones too.
 *   3. All the loops keep running while any of them has a connection, a post or a foreground job.
 *      Then they end together. Timers, tasks and children are not waited for, nor is a file that
 *      has nothing left to write, so a log can stay open.
 *
 * After `timeout`, the accepted connections that are left are reset, on_drained runs, and the loops
 * end. gyre_group_free closes the other connections, finishes writing the files, and cancels the
 * jobs that have not started. */
GYRE_API void gyre_group_drain(gyre_group *group, gyre_ns timeout);

/* Whether a drain's timeout came while a loop still had a connection, a post or a foreground job.
 * Any thread; the answer is final after gyre_group_join. */
GYRE_API bool gyre_group_timed_out(const gyre_group *group);

/* Ends every loop after its current turn. Also safe in a signal handler. */
GYRE_API void gyre_group_stop(gyre_group *group);

/* Waits until every loop has ended. A loop that fails stops the rest, and its error is returned. */
GYRE_API int gyre_group_join(gyre_group *group);

GYRE_END_DECLS

#endif
