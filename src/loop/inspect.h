/* Timing users' callbacks; see GYRE__TIMED in loop.h. */
#ifndef GYRE_LOOP_INSPECT_H
#define GYRE_LOOP_INSPECT_H

#include <gyre/inspect.h>

struct gyre__slow_watch {
    gyre_slow_fn *hook;
    gyre_ns threshold;
    gyre_ns nested; /* spent so far in callbacks inside the one that is running */
};

/* One callback, while it runs. */
struct gyre__timed {
    struct gyre__slow_watch *watch; /* NULL if nobody was watching when it began */
    const char *kind;
    gyre_any_fn *fn;
    gyre_ns began;
    gyre_ns outer_nested;
};

struct gyre__timed gyre__timed_start(struct gyre__slow_watch *watch, const char *kind,
                                     gyre_any_fn *fn);
void gyre__timed_stop(struct gyre__timed timed);

static inline struct gyre__timed gyre__timed_begin(struct gyre__slow_watch *watch, const char *kind,
                                                   gyre_any_fn *fn) {
    return __builtin_expect(watch->hook != NULL, 0) ? gyre__timed_start(watch, kind, fn)
                                                    : (struct gyre__timed){0};
}

static inline void gyre__timed_end(const struct gyre__timed *timed) {
    if (__builtin_expect(timed->watch != NULL, 0)) {
        gyre__timed_stop(*timed);
    }
}

#endif
