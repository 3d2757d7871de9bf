/* How much of a queue one turn works through: a fixed batch, plus credit.
 *
 * The batch keeps a burst from holding up I/O. On its own it would let the loop's callbacks queue
 * work faster than it is done, so each item that they queue earns credit for one more. A turn that
 * is long because of credit was long already. */
#ifndef GYRE_BASE_BUDGET_H
#define GYRE_BASE_BUDGET_H

#include <stddef.h>

/* A zeroed one is ready. */
struct gyre__budget {
    size_t credit;
};

static inline void gyre__budget_earn(struct gyre__budget *budget, size_t items) {
    budget->credit += items;
}

/* Takes back credit for work that only replaced other work. */
static inline void gyre__budget_forfeit(struct gyre__budget *budget, size_t items) {
    budget->credit -= items < budget->credit ? items : budget->credit;
}

/* Begins a batch, and returns how many items it may have. What is earned during it goes to the
 * next, and credit that it leaves unused is lost unless it is carried. */
static inline size_t gyre__budget_begin(struct gyre__budget *budget, size_t batch) {
    size_t allowed = batch + budget->credit;
    budget->credit = 0;
    return allowed;
}

/* Keeps the credit among the `unused` items of a batch, for work that has yet to reach the queue.
 */
static inline void gyre__budget_carry(struct gyre__budget *budget, size_t batch, size_t unused) {
    budget->credit += unused > batch ? unused - batch : 0;
}

#endif
