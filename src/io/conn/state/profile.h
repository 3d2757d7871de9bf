/* A profile is what connections of one sort have in common, such as all those of a listener. It
 * never changes, and lives for as long as something refers to it. */
#ifndef GYRE_IO_CONN_STATE_PROFILE_H
#define GYRE_IO_CONN_STATE_PROFILE_H

#include "io/conn/state/conns.h"
#include "io/conn/state/hooks.h"

/* Where connections come from. */
struct gyre__origin {
    struct gyre__owner *owner; /* of accepted connections; otherwise NULL */
    const char *host;          /* as it was dialled, or NULL */
    bool is_outgoing;
    /* A pipe's peer would take a timeout for the end of a whole stream, so it has none by default.
     */
    bool has_no_default_timeouts;
};

/* Of the timeouts that activity renews. An idle or read length of 0 stands for a default that
 * applies only in some states; see policy/timeout.c. */
struct gyre__lengths {
    gyre_ns period[GYRE_TIMEOUT_WRITE + 1];
    gyre_ns linger;
};

struct gyre__limits {
    size_t max_input, max_output, high_mark, low_mark;
};

struct gyre__profile {
    gyre_loop *loop;
    struct gyre__conns *conns;
    struct gyre__origin origin;
    struct gyre__lengths lengths; /* these four have the defaults filled in */
    struct gyre__limits limits;
    gyre_ns handshake_timeout;
    gyre_ns rate_grace;
    gyre_conn_options options; /* as given, but without local_address */
    size_t references;
    bool is_latest; /* `conns` points to it */
    char host[];
};

/* -EINVAL, with its sentence. */
int gyre__options_check(const gyre_conn_options *options);

bool gyre__options_equal(const gyre_conn_options *a, const gyre_conn_options *b);
bool gyre__options_same_bandwidth(const gyre_conn_options *a, const gyre_conn_options *b);

/* With the default filled in. */
gyre_ns gyre__options_connect_timeout(const gyre_conn_options *options);

/* Gives one reference to a profile with options that have been checked. -ENOMEM. */
int gyre__profile_get(struct gyre__profile **out, struct gyre__conns *conns,
                      const gyre_conn_options *options, struct gyre__origin origin);

/* A connection that moves takes a copy of its profile along, in memory of this size from malloc. */
size_t gyre__profile_size(const struct gyre__profile *profile);
void gyre__profile_copy(struct gyre__profile *copy, const struct gyre__profile *profile,
                        struct gyre__owner *owner);

/* Gives one reference to a profile of `conns` that is like the copy. If that is the copy itself,
 * `*copy` becomes NULL; otherwise it is left for the caller to free. */
struct gyre__profile *gyre__profile_settle_in(struct gyre__profile **copy,
                                              struct gyre__conns *conns);

/* NULL is ignored. */
void gyre__profile_release(struct gyre__profile *profile);

#endif
