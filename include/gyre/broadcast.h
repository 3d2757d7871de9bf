/* Broadcasts: messages that every loop of a group gets, all in one order.
 *
 * Each loop has an allowance for the messages that it has sent and some loop has yet to take. So a
 * loop that falls behind slows the senders down, and a busy sender takes no room from another. */
#ifndef GYRE_BROADCAST_H
#define GYRE_BROADCAST_H

#include <gyre/bytes.h>
#include <gyre/group.h>

GYRE_BEGIN_DECLS

/* Carries messages to every loop of a group. Valid until the group is freed. */
typedef struct gyre_broadcast gyre_broadcast;

/* The callbacks and the limit of a broadcast. */
typedef struct gyre_broadcast_options {
    /* Runs on every loop, the sender's too, for up to 256 messages or about 64 KiB a turn. `bytes`
     * is lent. Return false to decline: after gyre_broadcast_resume, that message comes again. */
    bool (*on_message)(gyre_loop *loop, void *context, gyre_bytes *bytes, uint64_t tag);

    /* After -ENOBUFS, runs once on the source when half of its allowance is free. Optional. */
    void (*on_room)(gyre_loop *loop, void *context);

    void *context; /* passed to both callbacks */

    /* In bytes, for each loop; default 256 KiB. A message counts as its length plus 128. The one
     * that goes over is still taken, so any length can be sent. */
    size_t allowance;
} gyre_broadcast_options;

/* Makes a broadcast, which is freed with the group. A loop that ends misses the messages that it
 * has not taken, and holds nobody up. -EBUSY: the group has been started. -EINVAL: no on_message.
 */
GYRE_API int gyre_broadcast_new(gyre_broadcast **out, gyre_group *group,
                                const gyre_broadcast_options *options);

/* Sends `bytes`, to which gyre takes a reference of its own, on the allowance of `source`. `tag` is
 * yours, such as to say who is talking. Any thread.
 * -ENOBUFS: the allowance is spent; on_room will follow. -ECANCELED: `source` has ended.
 * -EINVAL: no `bytes`, or `source` is not a loop of the group. */
GYRE_API GYRE_MUST_CHECK int gyre_broadcast_send(gyre_broadcast *broadcast, gyre_loop *source,
                                                 gyre_bytes *bytes, uint64_t tag);

/* Has a loop that declined a message go on; otherwise harmless. Any thread. */
GYRE_API void gyre_broadcast_resume(gyre_broadcast *broadcast, gyre_loop *loop);

GYRE_END_DECLS

#endif
