/* A profile is what connections of one sort have in common, such as all those of a listener. It
 * never changes, and lives for as long as something refers to it. */
#ifndef GYRE_IO_CONN_STATE_PROFILE_H
#define GYRE_IO_CONN_STATE_PROFILE_H

#include "io/conn/state/conns.h"

#include <gyre/conn.h>

struct gyre__members;

/* Of the timeouts that activity renews. */
struct gyre__lengths {
    gyre_ns period[GYRE_TIMEOUT_WRITE + 1]; /* an idle length of 0 is the default */
    gyre_ns linger;
};

/* Where connections come from. */
struct gyre__origin {
    struct gyre__members *members; /* a listener's, or NULL */
    const char *host;              /* as it was dialled, or NULL */
    bool is_outgoing;
};

struct gyre__profile {
    gyre_loop *loop;
    struct gyre__conns *conns;
    gyre_conn_options options; /* with defaults filled in, apart from idle_timeout */
    struct gyre__lengths lengths;
    struct gyre__origin origin;
    size_t references;
    bool is_latest; /* the conns points to it */
    char host[];
};

/* Checks and copies a caller's options, and fills in the defaults. -EINVAL. */
int gyre__options_read(gyre_conn_options *out, const gyre_conn_options *given);

bool gyre__options_equal(const gyre_conn_options *a, const gyre_conn_options *b);

/* Gives one reference to a profile with options that have been read. -ENOMEM, -ECANCELED. */
int gyre__profile_get(struct gyre__profile **out, gyre_loop *loop, const gyre_conn_options *options,
                      struct gyre__origin origin);

/* NULL is ignored. */
void gyre__profile_release(struct gyre__profile *profile);

#endif
