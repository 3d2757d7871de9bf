/* Making and freeing a loop. */
#include "loop/loop.h"
#include "base/invalid.h"

#include <errno.h>
#include <stdlib.h>
#include <strings.h>

enum {
    FILE_THREADS = 16,
    SYNC_THREADS = 128, /* a sync mostly sleeps, and a disk commits many at once */
};

static void fill_defaults(gyre_loop_options *options) {
    options->tick = options->tick ? options->tick : GYRE_MS(1);
    options->max_posts = options->max_posts ? options->max_posts : SIZE_MAX;
    options->max_buffered =
        options->max_buffered ? options->max_buffered : (size_t)256 * 1024 * 1024;
    options->job_threads = options->job_threads ? options->job_threads : 4;
    options->receive_buffers = options->receive_buffers ? options->receive_buffers : 128;
    options->receive_buffer_size =
        options->receive_buffer_size ? options->receive_buffer_size : 16 * 1024;
    options->ring_entries = options->ring_entries ? options->ring_entries : 1024;
}

static int check(const gyre_loop_options *options) {
    return GYRE__CHECK(
        {(unsigned)options->backend <= GYRE_BACKEND_EPOLL, "backend must be a gyre_backend"},
        {(unsigned)options->clock <= GYRE_CLOCK_VIRTUAL, "clock must be a gyre_clock"},
        {options->tick >= GYRE_US(10) && options->tick <= GYRE_SEC(1),
         "tick must be from 10 us to 1 s"},
        {options->job_threads <= 1024, "job_threads must be at most 1024"},
        {options->receive_buffers <= 32768 && __builtin_popcount(options->receive_buffers) == 1,
         "receive_buffers must be a power of two, at most 32768"},
        {options->receive_buffer_size <= 1024 * 1024, "receive_buffer_size must be at most 1 MiB"},
        {options->ring_entries >= 4 && options->ring_entries <= 8192,
         "ring_entries must be from 4 to 8192"});
}

static int apply_environment(gyre_backend *backend) {
    const char *name = secure_getenv("GYRE_BACKEND");
    if (*backend != GYRE_BACKEND_AUTO || !name || !*name) {
        return 0;
    }
    for (gyre_backend named = GYRE_BACKEND_AUTO; named <= GYRE_BACKEND_EPOLL; named++) {
        if (strcasecmp(name, gyre_backend_name(named)) == 0) {
            *backend = named;
            return 0;
        }
    }
    return gyre__invalid("the environment variable GYRE_BACKEND must be auto, io_uring or epoll");
}

static int open_backend(gyre_loop *loop) {
    gyre_loop_options *options = &loop->options;
    if (options->backend == GYRE_BACKEND_AUTO && sizeof(void *) < 8) {
        /* With high memory, io_uring has crashed Linux 6.1 on 32-bit ARM. */
        loop->fallback_error = -EOPNOTSUPP;
    } else if (options->backend != GYRE_BACKEND_EPOLL) {
        int error = gyre__uring_open(&loop->backend, &loop->handles, options);
        if (error == 0 || options->backend == GYRE_BACKEND_IO_URING) {
            options->backend = GYRE_BACKEND_IO_URING;
            return error;
        }
        loop->fallback_error = error;
    }
    options->backend = GYRE_BACKEND_EPOLL;
    return gyre__epoll_open(&loop->backend, &loop->handles);
}

static void init_pools(gyre_loop *loop) {
    struct gyre__pool *pools = loop->pools;
    gyre__pool_init(&pools[GYRE__POOL_JOBS], &loop->mailbox, "gyre-job", loop->options.job_threads);
    gyre__pool_init(&pools[GYRE__POOL_FILES], &loop->mailbox, "gyre-file", FILE_THREADS);
    gyre__pool_init(&pools[GYRE__POOL_SYNCED_FILES], &loop->mailbox, "gyre-file", SYNC_THREADS);
}

int gyre_loop_new(gyre_loop **out, const gyre_loop_options *options) {
    gyre_loop_options chosen = options ? *options : (gyre_loop_options){0};
    fill_defaults(&chosen);
    int error = out ? check(&chosen) : gyre__invalid("out must not be NULL");
    if (error == 0) {
        error = apply_environment(&chosen.backend);
    }
    if (error != 0) {
        return error;
    }
    gyre_loop *loop = calloc(1, sizeof *loop);
    if (!loop) {
        return -ENOMEM;
    }
    loop->options = chosen;
    loop->retainers = 1;
    loop->unsettled.end = &loop->unsettled.first;
    gyre__list_init(&loop->awaiting_owner);
    error = open_backend(loop);
    if (error < 0) {
        free(loop);
        return error;
    }
    init_pools(loop);
    error = gyre__mailbox_open(loop);
    if (error == 0) {
        error = gyre__intake_open(&loop->intake, loop->backend, &chosen);
    }
    if (error == 0) {
        error = gyre__fork_guard_open(&loop->fork_guard);
    }
    if (error == 0) {
        error = gyre__clock_open(loop);
    }
    loop->now = gyre__clock_read(&loop->clock);
    gyre__timers_init(loop, options && options->tick);
    if (error < 0) {
        gyre_loop_free(loop);
        return error;
    }
    loop->host_waiting = chosen.embedded;
    gyre__loop_nudge(loop);
    *out = loop;
    return 0;
}

static void deliver_all_messages(gyre_loop *loop) {
    while (gyre__mailbox_deliver(loop) > 0) {
    }
}

static void finish_messages_and_jobs(gyre_loop *loop) {
    gyre__mailbox_refuse_posts(&loop->mailbox);
    loop->freeing = true;
    gyre__pool_cancel_all(&loop->pools[GYRE__POOL_JOBS]);
    deliver_all_messages(loop); /* first, as a running job may be waiting for its post */
    for (size_t i = 0; i < GYRE__POOLS; i++) {
        gyre__pool_join(&loop->pools[i]);
    }
    deliver_all_messages(loop);
}

/* Objects stay in memory for now, so that these callbacks can still use any of them. */
static void end_handles(gyre_loop *loop) {
    struct gyre__handle *handle;
    for (uint32_t cursor = 0; (handle = gyre__handle_next(loop, NULL, &cursor));) {
        if (handle->type->teardown) {
            handle->type->teardown(handle);
        }
    }
    for (uint32_t cursor = 0; (handle = gyre__handle_next(loop, NULL, &cursor));) {
        if (handle->type->late_teardown) {
            handle->type->late_teardown(handle);
        }
    }
    gyre__calls_clear(loop);
    deliver_all_messages(loop);
    gyre__timers_clear(&loop->timers);
}

static void discard_handles(gyre_loop *loop) {
    struct gyre__handle *handle;
    for (uint32_t cursor = 0; (handle = gyre__handle_next(loop, NULL, &cursor));) {
        if (handle->type->discard) {
            handle->type->discard(handle);
        }
    }
}

void gyre__loop_close_backend(gyre_loop *loop) {
    if (loop->backend) {
        loop->backend->ops->close(loop->backend);
        loop->backend = NULL;
    }
}

void gyre__loop_end(gyre_loop *loop) {
    finish_messages_and_jobs(loop);
    gyre__loop_close_backend(loop);
    end_handles(loop);
}

void gyre__loop_destroy(gyre_loop *loop) {
    discard_handles(loop);
    for (size_t i = 0; i < GYRE__POOLS; i++) {
        gyre__pool_destroy(&loop->pools[i]);
    }
    gyre__clock_close(&loop->clock);
    gyre__mailbox_close(&loop->mailbox);
    gyre__intake_close(&loop->intake);
    gyre__fork_guard_close(&loop->fork_guard);
    gyre__id_table_destroy(&loop->handles);
    gyre__id_table_destroy(&loop->calls);
    gyre__id_table_destroy(&loop->jobs);
    gyre__loop_release(loop);
}

void gyre__loop_release(gyre_loop *loop) {
    if (--loop->retainers == 0) {
        pthread_mutex_destroy(&loop->mailbox.lock);
        free(loop);
    }
}

void gyre_loop_free(gyre_loop *loop) {
    if (loop && !gyre__fork_guard_is_held_elsewhere(&loop->fork_guard)) {
        gyre__loop_end(loop);
        gyre__loop_destroy(loop);
    }
}

void gyre__loop_limit_read_quota(gyre_loop *loop, size_t most) {
    size_t quota = gyre__loop_read_quota(loop);
    if (loop->backend) {
        loop->backend->limits.read_quota = most > 0 && most < quota ? most : quota;
    }
}

void *gyre_loop_data(const gyre_loop *loop) {
    return loop->data;
}

void gyre_loop_set_data(gyre_loop *loop, void *data) {
    loop->data = data;
}

gyre_ns gyre_loop_now(const gyre_loop *loop) {
    return loop->now;
}

void gyre__loop_add_stats(gyre_stats *stats, const gyre_loop *loop) {
    stats->turns = gyre__count(&loop->stats.turns);
    stats->wakeups = gyre__count(&loop->stats.wakeups);
    stats->longest_turn = (gyre_ns)gyre__count(&loop->stats.longest);
    stats->timers_pending = gyre__count(&loop->timers.pending);
    stats->timers_fired = gyre__count(&loop->timers.fired);
    stats->worst_lateness = (gyre_ns)gyre__count(&loop->timers.worst_lateness);
}

int gyre_loop_fd(const gyre_loop *loop) {
    return loop->options.embedded && loop->backend
               ? loop->backend->fd
               : gyre__invalid("only a loop with the embedded option has a descriptor");
}

gyre_backend gyre_loop_backend(const gyre_loop *loop) {
    return loop->options.backend;
}

int gyre_loop_fallback_error(const gyre_loop *loop) {
    return loop->fallback_error;
}

const char *gyre_backend_name(gyre_backend backend) {
    switch (backend) {
    case GYRE_BACKEND_AUTO:
        return "auto";
    case GYRE_BACKEND_IO_URING:
        return "io_uring";
    case GYRE_BACKEND_EPOLL:
        return "epoll";
    }
    return "unknown";
}
