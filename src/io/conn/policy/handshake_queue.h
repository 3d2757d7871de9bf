/* Which handshake may run now.
 *
 * A handshake can cost a thousand times what a request does, so a storm of them would hold up
 * everything else. They share 1 ms of each turn. Those that we have answered go first, so that work
 * which has been paid for gets finished; then our own outgoing ones; then new clients.
 *
 * The last two lines are served from each end by turns. Under lasting overload, the oldest is
 * always about to give up, so serving only the oldest would get nobody in. */
#ifndef GYRE_IO_CONN_POLICY_HANDSHAKE_QUEUE_H
#define GYRE_IO_CONN_POLICY_HANDSHAKE_QUEUE_H

#include "io/conn/state/stack.h"

/* Whether a layer that is not ready may run now. If not, the stack has been put in line. */
bool gyre__handshake_may_run(struct gyre__stack *stack);

/* These two go around such a run. The first one's result is for the second. */
gyre_ns gyre__handshake_begin(void);
void gyre__handshake_end(struct gyre__stack *stack, gyre_ns began);

/* Takes the next stack out of the lines. NULL if they are empty, or if this turn's time is spent;
 * the queue's reminder then comes again in the next. */
struct gyre__stack *gyre__handshake_next(struct gyre__conns *conns);

#endif
