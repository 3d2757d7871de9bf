/* What every part of gyre shares: time, and the rules that hold for all calls.
 *
 * Errors     A call that can fail returns 0 or a negative errno, and a failed call changes
 *            nothing. Any call that creates something can fail with -ENOMEM, and with -ECANCELED
 *            while its loop is being freed. gyre never prints, exits or raises SIGPIPE.
 * Results    come back through the first parameter. Only the `_fd` calls return a descriptor in
 *            place of 0.
 * Callbacks  run on the loop's thread and never inside a call, except calls that run or free the
 *            loop and those that say they hand entries back. A callback may start, stop, close or
 *            free anything but the loop, its own object included.
 * Threads    A loop and everything on it belong to one thread; see loop.h. Calls that work from
 *            any thread say so.
 * Options    are structs for designated initialisers, copied by the call; zero means the default.
 *            Each such call is an inline wrapper that passes the struct's size to a `_sized`
 *            function, so the struct can grow. An older library answers -E2BIG if an option that
 *            it does not know is set. Leave `padding` zero, and do not name it: later options
 *            take its place. */
#ifndef GYRE_BASE_H
#define GYRE_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GYRE_API __attribute__((visibility("default")))
#define GYRE_MUST_CHECK __attribute__((warn_unused_result))

#ifdef __cplusplus
#define GYRE_BEGIN_DECLS extern "C" {
#define GYRE_END_DECLS }
#else
#define GYRE_BEGIN_DECLS
#define GYRE_END_DECLS
#endif

/* A length of time or a point in time, in nanoseconds. A negative delay means "due now". */
typedef int64_t gyre_ns;

/* Fractions work: GYRE_SEC(0.5). */
#define GYRE_US(n) ((gyre_ns)((n)*INT64_C(1000)))
#define GYRE_MS(n) ((gyre_ns)((n)*INT64_C(1000000)))
#define GYRE_SEC(n) ((gyre_ns)((n)*INT64_C(1000000000)))

/* As a delay or deadline, never comes. As a timeout, turns it off. */
#define GYRE_NEVER INT64_MAX

typedef struct gyre_loop gyre_loop;

/* Disposes of data that was handed to gyre. `free` fits. */
typedef void gyre_release_fn(void *data);

/* Private. These two are visible only so that timers can be embedded in your structs. */
struct gyre__link {
    struct gyre__link *next, *prev;
};

struct gyre__wheel_entry {
    struct gyre__link link;
    gyre_ns deadline;
};

#endif
