#include "loop/reminder.h"
#include "loop/loop.h"

#define RETRY_DELAY GYRE_MS(100)

static void remind(gyre_loop *loop, gyre_timer *reminder) {
    gyre__handle_unsettle(loop, reminder->data);
}

void gyre__reminder_init(gyre_loop *loop, gyre_timer *reminder, struct gyre__handle *handle) {
    gyre__timer_init_internal(reminder, remind, handle);
    gyre_timer_set_background(loop, reminder, true);
}

void gyre__reminder_want(gyre_loop *loop, gyre_timer *reminder, unsigned wanted) {
    if (gyre__handle_want(loop, reminder->data, wanted) < 0) {
        gyre_timer_start(loop, reminder, RETRY_DELAY);
    }
}
