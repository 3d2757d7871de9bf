/* The wheel without the loop, for those who have a loop or thread of their own.
 *
 * It orders deadlines and does nothing else: it reads no clock and calls nothing back. Time is an
 * argument, on any clock that is not negative. One thread at a time may use a wheel.
 *
 * An entry is due once the time reaches its deadline, which the hierarchical and hashed kinds round
 * up to a multiple of their tick. The two heaps do not round it. Entries come out in that order,
 * and those due at the same time in the order they were added. One that was moved may take any
 * place among its equals, and one that was already due when added any place among the due. */
#ifndef GYRE_WHEEL_H
#define GYRE_WHEEL_H

#include <gyre/base.h>

GYRE_BEGIN_DECLS

/* A set of entries, ordered by their deadlines. */
typedef struct gyre_wheel gyre_wheel;

/* The data structure behind a wheel. */
typedef enum {
    /* The loop's own. Add, move and remove are O(1), and any range of deadlines suits it. */
    GYRE_WHEEL_HIERARCHICAL,
    /* One circle of slots. Add, move and remove are O(1), but an entry that is more than a circle
     * away is looked at again on every circle. */
    GYRE_WHEEL_HASHED,
    /* Heaps are exact to the nanosecond, take O(log n), and allocate 24 bytes for each entry. */
    GYRE_WHEEL_BINARY_HEAP,
    GYRE_WHEEL_4ARY_HEAP,
} gyre_wheel_kind;

/* The kind and the dimensions of a wheel. */
typedef struct gyre_wheel_options {
    gyre_wheel_kind kind; /* default GYRE_WHEEL_HIERARCHICAL */
    uint32_t slots;       /* of the hashed wheel, up to 16,777,216; default 4096 */
    gyre_ns tick;         /* of either wheel; default 1 ms */
    gyre_ns now;          /* the time to begin at */
} gyre_wheel_options;

/* One deadline. Embed it anywhere, zeroed but for `data`. While pending it belongs to one wheel,
 * and its memory must not be moved, freed or zeroed. */
typedef struct gyre_wheel_entry {
    void *data; /* yours; the rest is private */
    union {
        struct gyre__wheel_entry filed;
        uintptr_t heap_position;
    } place;
} gyre_wheel_entry;

/* Makes an empty wheel. `options` may be NULL.
 * -EINVAL: an unknown kind, too many slots, or a negative tick or time. */
GYRE_API int gyre_wheel_new(gyre_wheel **out, const gyre_wheel_options *options);

/* Frees the wheel. Entries that are left end up not pending, so their memory must still be valid.
 * NULL is ignored. */
GYRE_API void gyre_wheel_free(gyre_wheel *wheel);

/* Makes an entry pending. A deadline of GYRE_NEVER is never due.
 * -EEXIST: it is pending already. -ENOMEM: heaps only. */
GYRE_API int gyre_wheel_add(gyre_wheel *wheel, gyre_wheel_entry *entry, gyre_ns deadline);

/* Gives a pending entry another deadline, earlier or later.
 * -ENOENT: it is not pending. */
GYRE_API int gyre_wheel_move(gyre_wheel *wheel, gyre_wheel_entry *entry, gyre_ns deadline);

/* Takes an entry out, after which it may be freed at once. Harmless on one that is not pending. */
GYRE_API void gyre_wheel_remove(gyre_wheel *wheel, gyre_wheel_entry *entry);

/* Advances to `now`, then removes and returns the first entry that is due, or NULL if none is.
 * Any call may come between two takes. Time never goes back: an earlier `now` counts as the latest
 * that was given. */
GYRE_API gyre_wheel_entry *gyre_wheel_take(gyre_wheel *wheel, gyre_ns now);

/* When to call gyre_wheel_take next: GYRE_NEVER if the wheel is empty, the latest time given if
 * there is work already, and never later than the first entry is due. The hierarchical and hashed
 * kinds may ask for an earlier call, for housekeeping. If you call on time, the hierarchical one
 * does that work in small batches. */
GYRE_API gyre_ns gyre_wheel_next(gyre_wheel *wheel);

/* Whether the entry is on a wheel: it has been added, and has not come out or been removed. */
GYRE_API bool gyre_wheel_pending(const gyre_wheel_entry *entry);

/* How many entries are pending. */
GYRE_API size_t gyre_wheel_count(const gyre_wheel *wheel);

GYRE_END_DECLS

#endif
