/* Broadcasts: messages that every loop of a group gets, all in the same order.
 *
 * Each sending loop has an allowance of bytes, which its messages use until every loop has taken
 * them. So a loop that falls behind slows the senders down, and a busy sender cannot crowd out
 * another. A loop takes no messages while it is behind with sending what earlier ones wrote. */
#ifndef GYRE_BROADCAST_H
#define GYRE_BROADCAST_H

#include <gyre/bytes.h>
#include <gyre/group.h>

GYRE_BEGIN_DECLS

/* Carries messages to every loop of a group. Valid until the group is freed. */
typedef struct gyre_broadcast gyre_broadcast;

/* The callbacks and the limit of a broadcast. */
typedef struct gyre_broadcast_options {
    /* Runs for each message on every loop, the sender's too, for up to 256 messages or about 64 KiB
     * a turn. To keep `bytes` beyond the call, retain it. Return false to decline the message: this
     * loop then gets nothing until gyre_broadcast_resume, and then the same message again. */
    bool (*on_message)(gyre_loop *loop, void *context, gyre_bytes *bytes, uint64_t tag);

    /* After a send gave -ENOBUFS, runs once on its source loop when half of the allowance is free
     * again. Optional. */
    void (*on_room)(gyre_loop *loop, void *context);

    void *context; /* passed to both callbacks */

    /* In bytes, for each loop; default 256 KiB. A message counts as its length plus 128. A send is
     * refused only once the allowance is used up, so a message of any length can be sent. */
    size_t allowance;
} gyre_broadcast_options;

/* Makes a broadcast, which is freed with the group. A loop that ends misses the messages that it
 * has not taken, and does not hold the senders up.
 * -EBUSY: the group has been started. -EINVAL: no on_message. */
GYRE_API int gyre_broadcast_new(gyre_broadcast **out, gyre_group *group,
                                const gyre_broadcast_options *options);

/* Sends `bytes` to every loop, and charges the allowance of `source`. gyre takes its own reference
 * to `bytes`. `tag` is passed to on_message, for example to identify the sender. Any thread.
 * -ENOBUFS: the allowance is spent; on_room will follow. -ECANCELED: `source` has ended.
 * -EINVAL: no `bytes`, or `source` is not a loop of the group. */
GYRE_API GYRE_MUST_CHECK int gyre_broadcast_send(gyre_broadcast *broadcast, gyre_loop *source,
                                                 gyre_bytes *bytes, uint64_t tag);

/* Resumes delivery to a loop that has declined a message; otherwise harmless. Any thread. */
GYRE_API void gyre_broadcast_resume(gyre_broadcast *broadcast, gyre_loop *loop);

GYRE_END_DECLS

#endif
