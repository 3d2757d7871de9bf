/* What stands behind gyre/wheel.h. The public calls check arguments, count entries and keep time
 * from going back, so that a structure only has to order deadlines. */
#ifndef GYRE_WHEEL_STRUCTURE_H
#define GYRE_WHEEL_STRUCTURE_H

#include "base/list.h"

#include <gyre/wheel.h>

/* The first member of each structure. */
struct gyre_wheel {
    const struct gyre__structure *structure;
    size_t count; /* changes after `add`, `remove` and `take` */
    gyre_ns now;  /* from 0 to GYRE_NEVER - 1 */
};

struct gyre__structure {
    /* `options` are valid and have their defaults. NULL if memory ran out. */
    gyre_wheel *(*create)(const gyre_wheel_options *options);
    void (*destroy)(gyre_wheel *wheel);
    int (*add)(gyre_wheel *wheel, gyre_wheel_entry *entry, gyre_ns deadline);
    void (*move)(gyre_wheel *wheel, gyre_wheel_entry *entry, gyre_ns deadline);
    void (*remove)(gyre_wheel *wheel, gyre_wheel_entry *entry);
    gyre_wheel_entry *(*take)(gyre_wheel *wheel);
    gyre_ns (*next)(gyre_wheel *wheel); /* only asked of a wheel with entries */
};

extern const struct gyre__structure gyre__hierarchical_wheel;
extern const struct gyre__structure gyre__hashed_wheel;
extern const struct gyre__structure gyre__binary_heap;
extern const struct gyre__structure gyre__4ary_heap;

/* For the two wheels, which keep their entries in lists. */

static inline gyre_wheel_entry *gyre__listed_entry(struct gyre__link *link) {
    return GYRE__OWNER(link, gyre_wheel_entry, place.filed.link);
}

static inline void gyre__listed_remove(gyre_wheel *wheel, gyre_wheel_entry *entry) {
    (void)wheel;
    gyre__unlink(&entry->place.filed.link);
}

#endif
