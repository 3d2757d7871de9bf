/* A handle is anything that a loop keeps track of: it gets the loop's end-of-turn and teardown
 * hooks and, if it has a descriptor, the backend's completions. Its owner embeds it. */
#ifndef GYRE_LOOP_BACKEND_HANDLE_H
#define GYRE_LOOP_BACKEND_HANDLE_H

#include <gyre/base.h>
#include <sys/types.h>

/* What a handle wants from its descriptor. The first four are also what `ready` reports. */
enum {
    GYRE__READABLE = 1 << 0,
    GYRE__WRITABLE = 1 << 1,
    GYRE__FAILED = 1 << 2,  /* implied by the two above */
    GYRE__HUNG_UP = 1 << 3, /* reported, never asked for */
    GYRE__EDGE = 1 << 4,    /* readiness need only be reported when it is new */
    GYRE__DATA = 1 << 5,    /* `received`; the backend drops this wish at EOF or an error */
    GYRE__CLIENTS = 1 << 6, /* `accepted`; the backend drops this wish at an error */
};

/* What the loop has seen of a handle's input lately. A backend may pick its way of receiving by it.
 */
enum gyre__traffic {
    GYRE__TRAFFIC_UNKNOWN,
    GYRE__TRAFFIC_MIXED,
    GYRE__TRAFFIC_SHORT, /* short messages, one at a time */
    GYRE__TRAFFIC_BULK,  /* more than one slice at a time, which the loop had better read itself */
    GYRE__TRAFFIC_FLOOD, /* bulk that filled the read quota, so more is waiting */
    GYRE__TRAFFIC_MASK = 7,
};

enum {
    GYRE__RECEIVING = 1 << 0 /* in `in_flight`: a receive is under way, or not yet reported */
};

struct gyre__handle;

/* A hook that can never be due may be NULL. */
struct gyre__handle_type {
    /* For gyre_loop_walk. A type that keeps the loop alive has one, and its public object begins
     * with the handle unless `object` finds it. */
    const char *name;
    void *(*object)(struct gyre__handle *handle);

    /* Completions. Results are negative errnos on failure. Readiness may be stale, and only `ready`
     * may free its handle.
     *
     * A turn gives `received` at most one read quota, in slices; if that leaves the handle
     * unsettled, nothing more is taken from the socket until it has settled. One receive that was
     * under way may still arrive after the wish is withdrawn. A client never does: each is accepted
     * straight before its `accepted`, and the rest stay in the socket's backlog. */
    void (*ready)(struct gyre__handle *handle, unsigned events);
    void (*received)(struct gyre__handle *handle, const void *bytes, ssize_t result);
    int (*accept)(struct gyre__handle *handle); /* gives `accepted` its result, or -EAGAIN */
    void (*accepted)(struct gyre__handle *handle, int result);
    /* Runs no user callback: it may come inside the send, or while the loop is freed.
     * Otherwise it precedes every callback of the next turn, and the return of the run. */
    void (*sent)(struct gyre__handle *handle, ssize_t result);

    /* The end of a turn, after gyre__handle_unsettle; in a crowd, of a later one. May run user
     * callbacks. */
    void (*settle)(struct gyre__handle *handle);
    /* Tells the backend what cannot wait, for a handle that is still unsettled when the loop is
     * about to wait or return. Runs no user callback. True if it moved output along, so that
     * another call, once the send's result is in, may move more. */
    bool (*flush)(struct gyre__handle *handle);

    /* The loop is being freed. Every `teardown` runs and then every `late_teardown`, and both may
     * run user callbacks. Then every handle that is left gets `discard`, which may not. The backend
     * is gone before all three. */
    void (*teardown)(struct gyre__handle *handle);
    void (*late_teardown)(struct gyre__handle *handle);
    void (*discard)(struct gyre__handle *handle);
};

struct gyre__handle {
    const struct gyre__handle_type *type;
    struct gyre__handle *next_unsettled;
    uint64_t id; /* the kernel knows only this, so a stale event finds nothing */
    int fd;      /* or -1 */
    bool unsettled : 1;
    bool active : 1;      /* it keeps the loop alive, */
    bool background : 1;  /* unless the user has said otherwise */
    bool quota_spent : 1; /* it has had a read quota, and has not settled since */
    unsigned traffic : 3;
    uint8_t wanted;
    uint8_t in_flight; /* this and the next are the backend's */
    uint8_t polled;
};

static inline bool gyre__takes_input(const struct gyre__handle *handle) {
    return handle->wanted & GYRE__DATA && !handle->quota_spent;
}

#endif
