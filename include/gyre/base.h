/* What every part of gyre shares: time, and the rules that hold for all calls.
 *
 * Errors     A call that can fail returns 0 or a negative errno, and a failed call changes
 *            nothing. Any call that creates something can fail with -ENOMEM, and with -ECANCELED
 *            while its loop is being freed. gyre_strerror puts an error into words, and for a bad
 *            option names the option and the rule. gyre never prints, exits or raises SIGPIPE.
 * Results    A call that can fail gives its result through the first parameter. The calls that end
 *            in `_fd` are the exception: they return a descriptor in place of 0.
 * Callbacks  Callbacks run on the loop's thread, from the calls that run or free the loop. Other
 *            calls never run one unless they say so, as gyre_loop_walk does. A callback may start,
 *            stop, close or free anything but the loop, its own object included.
 * Threads    A loop and everything on it belong to one thread; see loop.h. Calls that work from
 *            any thread say so.
 * Options    Options are structs for designated initialisers. A field that is left zero gets its
 *            default. The call copies the struct, so it may be a local variable.
 */
#ifndef GYRE_BASE_H
#define GYRE_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Private: marks for the declarations in these headers. */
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

/* Turns microseconds, milliseconds or seconds into a gyre_ns. Fractions work: GYRE_SEC(0.5). A
 * length that does not fit, about 292 years or more, becomes GYRE_NEVER or its negative, and NaN
 * becomes 0. `n` is evaluated once, and a constant gives a constant. */
#define GYRE_US(n) GYRE__SCALE(n, INT64_C(1000))
#define GYRE_MS(n) GYRE__SCALE(n, INT64_C(1000000))
#define GYRE_SEC(n) GYRE__SCALE(n, INT64_C(1000000000))

/* A delay or deadline that never comes. Use it to turn a timeout off. */
#define GYRE_NEVER INT64_MAX

/* An event loop; see loop.h. */
typedef struct gyre_loop gyre_loop;

/* Disposes of data that was handed to gyre. You can pass `free`. */
typedef void gyre_release_fn(void *data);

GYRE_BEGIN_DECLS

/* Describes `error`, the negative errno that a gyre or gyre-tls call has just returned on this
 * thread. For -EINVAL it says which option or argument was refused and why, such as "low_mark must
 * be below high_mark". For any other error, and an -EINVAL that came from the kernel, it is
 * strerror(-error).
 *
 * Call it before this thread calls gyre again, other than to free something, and use the text by
 * then too. For an error that was passed to a callback, use strerror(-error). Any thread. */
GYRE_API const char *gyre_strerror(int error);

/* ---- Private ---- */

/* Sets the sentence of gyre_strerror, or with NULL clears it. libgyre-tls needs it. */
GYRE_API void gyre__explain(const char *sentence);

GYRE_END_DECLS

/* These two are visible only so that timers can be embedded in your structs. */
struct gyre__link {
    struct gyre__link *next, *prev;
};

struct gyre__wheel_entry {
    struct gyre__link link;
    gyre_ns deadline;
};

/* How GYRE_SEC and its kin multiply. Each formula is a macro, for constants, and a
 * function, for an argument with side effects. */
#if defined(__cplusplus) && __cplusplus >= 201103L
#define GYRE__PURE constexpr
#else /* not static, which would bar it from your inline functions */
#define GYRE__PURE extern __inline__ __attribute__((gnu_inline, always_inline))
#endif

#define GYRE__CLAMP(ns)                                                                            \
    ((ns) >= (long double)GYRE_NEVER    ? GYRE_NEVER                                               \
     : (ns) <= (long double)-GYRE_NEVER ? -GYRE_NEVER                                              \
                                        : (gyre_ns)(__builtin_isnan(ns) ? 0 : (ns)))
GYRE__PURE gyre_ns gyre__clamp(long double ns) {
    return GYRE__CLAMP(ns);
}

#define GYRE__TIMES(n, was_unsigned, unit)                                                         \
    ((n) > GYRE_NEVER / (unit) || ((was_unsigned) && (n) < 0) ? GYRE_NEVER                         \
     : (n) < -GYRE_NEVER / (unit)                             ? -GYRE_NEVER                        \
                                                              : (n) * (unit))
GYRE__PURE gyre_ns gyre__times(int64_t n, bool was_unsigned, gyre_ns unit) {
    return GYRE__TIMES(n, was_unsigned, unit);
}

#define GYRE__SCALE_BY(clamp, times, type, n, unit)                                                \
    ((type)0.5 > 0 ? clamp((long double)((n) * (unit)))                                            \
                   : times((int64_t)((n)*INT64_C(1)), (type)-1 > 0, unit))

#if defined(__cplusplus) && __cplusplus >= 201103L
extern "C++" template <gyre_ns unit, typename Number> constexpr gyre_ns gyre__scale(Number n) {
    return GYRE__SCALE_BY(gyre__clamp, gyre__times, Number, n, unit);
}
#define GYRE__SCALE(n, unit) (gyre__scale<unit>((n)*INT64_C(1)))
#else
/* Asking about `n` itself would leave out const variables, which gcc allows in initialisers. */
#define GYRE__SCALE(n, unit)                                                                       \
    (__builtin_constant_p(((n) > 0) * 0)                                                           \
         ? GYRE__SCALE_BY(GYRE__CLAMP, GYRE__TIMES, __typeof__((n)*INT64_C(1)), n, unit)           \
         : GYRE__SCALE_BY(gyre__clamp, gyre__times, __typeof__((n)*INT64_C(1)), n, unit))
#endif

#endif
