#include "hiredis_adapter.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

struct adapter {
    redisAsyncContext *context; /* NULL once hiredis has let go */
    gyre_loop *loop;
    gyre_watch *watch;
    unsigned events;
    bool dispatching;
    gyre_timer timer;
    gyre_ns timeout;
};

/* ---- Timeouts: hiredis 1.x asks for them, and for 0.14 the adapter does the same itself ---- */

#if HIREDIS_MAJOR >= 1

static void schedule_timer(void *data, struct timeval delay) {
    struct adapter *adapter = data;
    gyre_timer_start(adapter->loop, &adapter->timer,
                     GYRE_SEC(delay.tv_sec) + GYRE_US(delay.tv_usec));
}

static int enable_timeouts(redisAsyncContext *context, gyre_ns timeout) {
    context->ev.scheduleTimer = schedule_timer;
    if (timeout == GYRE_NEVER) {
        return 0;
    }
    gyre_ns microseconds = (timeout - 1) / GYRE_US(1) + 1;
    struct timeval limit = {microseconds / 1000000, microseconds % 1000000};
    return redisAsyncSetTimeout(context, limit) == REDIS_OK ? 0 : -ENOMEM;
}

static void note_activity(struct adapter *adapter) {
    (void)adapter;
}

static void time_out(redisAsyncContext *context) {
    redisAsyncHandleTimeout(context);
}

#else

static int enable_timeouts(redisAsyncContext *context, gyre_ns timeout) {
    (void)context;
    (void)timeout;
    return 0;
}

static void note_activity(struct adapter *adapter) {
    gyre_timer_start(adapter->loop, &adapter->timer, adapter->timeout);
}

static void time_out(redisAsyncContext *context) {
    bool connected = context->c.flags & REDIS_CONNECTED;
    if (connected && !context->replies.head) {
        return;
    }
    context->err = context->c.err = REDIS_ERR_OTHER;
    snprintf(context->c.errstr, sizeof context->c.errstr, "Timeout");
    if (!connected && context->onConnect) {
        context->onConnect(context, REDIS_ERR);
    }
    redisAsyncFree(context);
}

#endif

/* ---- From the loop to hiredis ---- */

static void on_timer(gyre_loop *loop, gyre_timer *timer) {
    (void)loop;
    const struct adapter *adapter = timer->data;
    time_out(adapter->context);
}

/* Either handler may end the context. */
static void on_ready(gyre_watch *watch, int fd, unsigned events, void *data) {
    (void)watch;
    (void)fd;
    struct adapter *adapter = data;
    adapter->dispatching = true;
    if (events & GYRE_WATCH_READ) {
        redisAsyncHandleRead(adapter->context);
    }
    if (events & GYRE_WATCH_WRITE && adapter->context) {
        redisAsyncHandleWrite(adapter->context);
    }
    adapter->dispatching = false;
    if (!adapter->context) {
        free(adapter);
    }
}

/* ---- From hiredis to the loop ---- */

static void want(struct adapter *adapter, unsigned event, bool wanted) {
    adapter->events = wanted ? adapter->events | event : adapter->events & ~event;
    (void)gyre_watch_change(adapter->watch, adapter->events); /* fails only on unknown bits */
    if (wanted) {
        note_activity(adapter);
    }
}

static void add_read(void *data) {
    want(data, GYRE_WATCH_READ, true);
}

static void drop_read(void *data) {
    want(data, GYRE_WATCH_READ, false);
}

static void add_write(void *data) {
    want(data, GYRE_WATCH_WRITE, true);
}

static void drop_write(void *data) {
    want(data, GYRE_WATCH_WRITE, false);
}

static void clean_up(void *data) {
    struct adapter *adapter = data;
    gyre_watch_stop(adapter->watch);
    gyre_timer_stop(adapter->loop, &adapter->timer);
    adapter->context = NULL;
    if (!adapter->dispatching) {
        free(adapter);
    }
}

int hiredis_attach(redisAsyncContext *context, gyre_loop *loop, gyre_ns timeout) {
    if (context->ev.data) {
        return -EEXIST;
    }
    struct adapter *adapter = malloc(sizeof *adapter);
    if (!adapter) {
        return -ENOMEM;
    }
    *adapter = (struct adapter){
        .context = context, .loop = loop, .timeout = timeout > 0 ? timeout : GYRE_NEVER};
    int error = gyre_watch_start(&adapter->watch, loop, context->c.fd, 0, on_ready, adapter);
    if (error == 0) {
        error = enable_timeouts(context, adapter->timeout);
    }
    if (error < 0) {
        gyre_watch_stop(adapter->watch);
        free(adapter);
        return error;
    }
    gyre_timer_init(&adapter->timer, on_timer, adapter);
    gyre_timer_start(loop, &adapter->timer, adapter->timeout); /* for the connect */
    context->ev.data = adapter;
    context->ev.addRead = add_read;
    context->ev.delRead = drop_read;
    context->ev.addWrite = add_write;
    context->ev.delWrite = drop_write;
    context->ev.cleanup = clean_up;
    add_write(adapter); /* so that hiredis sees the connect end, even with no command to send */
    return 0;
}
