/* A reminder is a timer that has a handle settled later. It does not keep the loop alive. */
#ifndef GYRE_LOOP_REMINDER_H
#define GYRE_LOOP_REMINDER_H

#include "loop/backend/handle.h"

#include <gyre/timer.h>

/* Start and stop it like any timer. */
void gyre__reminder_init(gyre_loop *loop, gyre_timer *reminder, struct gyre__handle *handle);

/* gyre__handle_want for the reminder's handle, if its events keep. That fails only while the kernel
 * is short of memory, and the handle is then settled again a little later. */
void gyre__reminder_want(gyre_loop *loop, gyre_timer *reminder, unsigned wanted);

#endif
