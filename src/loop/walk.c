/* gyre_loop_walk. */
#include "base/invalid.h"
#include "loop/job.h"
#include "loop/loop.h"

#include <errno.h>
#include <stdlib.h>

/* Timers and posts are copied out first: the wheel must not change under its visitor, and the
 * mailbox is locked while it is read. */
struct notes {
    gyre_walk_item *items;
    size_t count, capacity;
    int error;
};

static void note(void *context, const gyre_walk_item *item) {
    struct notes *notes = context;
    if (notes->count == notes->capacity) {
        size_t capacity = 2 * notes->capacity + 16;
        gyre_walk_item *items = reallocarray(notes->items, capacity, sizeof *items);
        if (!items) {
            notes->error = -ENOMEM;
            return;
        }
        notes->items = items;
        notes->capacity = capacity;
    }
    notes->items[notes->count++] = *item;
}

static void note_timer(void *notes, const struct gyre__timer_view *view) {
    note(notes, &(gyre_walk_item){view->kind, (void *)view->timer, view->fn, view->data, view->id});
}

static void show(gyre_loop *loop, gyre_walk_fn *fn, void *context, gyre_walk_item item) {
    GYRE__TIMED(loop, "walk", fn, fn(loop, &item, context));
}

static void show_jobs(gyre_loop *loop, gyre_walk_fn *fn, void *context) {
    struct gyre__job_summary job;
    for (uint32_t cursor = 0; gyre__job_next(&job, loop, &cursor);) {
        show(loop, fn, context,
             (gyre_walk_item){"job", NULL, (gyre_any_fn *)job.work, job.data, job.id});
    }
}

static void show_handles(gyre_loop *loop, gyre_walk_fn *fn, void *context) {
    struct gyre__handle *handle;
    for (uint32_t cursor = 0; (handle = gyre__handle_next(loop, NULL, &cursor));) {
        if (handle->type->name && gyre__handle_keeps_loop_alive(handle)) {
            void *object = handle->type->object ? handle->type->object(handle) : handle;
            show(loop, fn, context, (gyre_walk_item){.kind = handle->type->name, .object = object});
        }
    }
}

int gyre_loop_walk(gyre_loop *loop, gyre_walk_fn *fn, void *context) {
    if (!fn) {
        return gyre__invalid("fn must not be NULL");
    }
    struct notes notes = {0};
    gyre__timers_visit(loop, note_timer, &notes);
    gyre__mailbox_visit_posts(&loop->mailbox, note, &notes);
    if (notes.error == 0) {
        bool was_running = gyre__loop_begin_callbacks(loop);
        for (size_t i = 0; i < notes.count; i++) {
            show(loop, fn, context, notes.items[i]);
        }
        show_jobs(loop, fn, context);
        show_handles(loop, fn, context);
        gyre__loop_end_callbacks(loop, was_running);
    }
    free(notes.items);
    return notes.error;
}
