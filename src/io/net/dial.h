/* Dialling: from an endpoint to a connected socket. A name is looked up, and its addresses race as
 * in RFC 8305. If the process has no descriptor, the dial waits for one. The owner decides how long
 * all that may take, and whether it keeps the loop alive. */
#ifndef GYRE_IO_NET_DIAL_H
#define GYRE_IO_NET_DIAL_H

#include "io/net/address.h"

struct gyre__dial;

struct gyre__dial_result {
    int fd; /* now the owner's; or -1 */
    /* Of the last attempt to fail once under way, or else of the first. With a socket it is 0, or
     * the error that followed the input which is waiting there. */
    int error;
    bool is_tcp;
    bool lookup_failed;
};

/* Runs once, inside a turn. The dial is already gone. */
typedef void gyre__dialled_fn(void *owner, struct gyre__dial_result result);

/* Nothing starts before the loop's next end of turn. A relative Unix path means what it does now.
 */
int gyre__dial_start(struct gyre__dial **out, gyre_loop *loop,
                     const struct gyre__endpoint *endpoint, gyre__dialled_fn *done, void *owner);

/* Has every attempt bind `local` first; call it before the loop's next end of turn. Addresses of
 * another family are passed over, and `done` gets -EAFNOSUPPORT if there are only such. It also
 * gets bind's errors.
 * -EINVAL: `local` is no address, or is a Unix path, whose file nobody would remove. */
int gyre__dial_bind(struct gyre__dial *dial, const gyre_address *local);

/* Whether an attempt has succeeded, even if the loop has yet to hear of it. */
bool gyre__dial_has_connected(const struct gyre__dial *dial);

/* `done` will not run. The dial clears itself away. */
void gyre__dial_abandon(struct gyre__dial *dial);

#endif
