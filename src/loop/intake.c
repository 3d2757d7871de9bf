#include "loop/intake.h"
#include "base/lesser.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

enum {
    SLICES_IN_QUOTA = 4,
    /* Two of these are below a connection's default high_mark: one being sent, one just read. */
    LARGEST_SLICED_QUOTA = 64 * 1024,
    ACCEPT_QUOTA = 64,
    /* Collecting more in one wait would outgrow the kernel's caches of requests. */
    EVENTS_WORTH_COLLECTING = 64,
    /* A short first message is enough to count as short traffic. Once that guess has failed, only
     * one short message in so many is, since each wrong guess costs a cancellation. */
    SHORT_TRIAL_INTERVAL = 7,
    /* Not every kind of socket says that more is waiting, so now and then a full slice is enough to
     * count as bulk. */
    BULK_TRIAL_INTERVAL = 16,
};

size_t gyre__read_quota(const gyre_loop_options *options) {
    size_t slice = options->receive_buffer_size;
    uint64_t sliced = gyre__lesser(options->receive_buffers, SLICES_IN_QUOTA) * slice;
    return (size_t)gyre__greater(slice, gyre__lesser(sliced, LARGEST_SLICED_QUOTA));
}

int gyre__intake_open(struct gyre__intake *intake, struct gyre__backend *backend,
                      const gyre_loop_options *options) {
    size_t quota = gyre__read_quota(options);
    backend->limits = (struct gyre__input_limits){
        .events = EVENTS_WORTH_COLLECTING,
        .bytes = GYRE__BATCH_BYTES,
        .read_quota = quota,
    };
    *intake = (struct gyre__intake){.buffer = malloc(quota), .slice = options->receive_buffer_size};
    return intake->buffer ? 0 : -ENOMEM;
}

void gyre__intake_close(struct gyre__intake *intake) {
    free(intake->buffer);
}

/* ---- Telling kinds of traffic apart ---- */

static enum gyre__traffic judge_receive(struct gyre__intake *intake, size_t quota,
                                        const struct gyre__event *event) {
    size_t len = event->result > 0 ? (size_t)event->result : 0;
    if (len == intake->slice &&
        (event->socket_has_more || ++intake->full_receives % BULK_TRIAL_INTERVAL == 0)) {
        return GYRE__TRAFFIC_BULK;
    }
    bool is_short = len > 0 && len <= gyre__lesser(intake->slice, quota) / 4 &&
                    !event->socket_has_more && !event->continues;
    unsigned before = event->handle->traffic;
    if (is_short && (before == GYRE__TRAFFIC_UNKNOWN || before == GYRE__TRAFFIC_SHORT ||
                     ++intake->short_receives % SHORT_TRIAL_INTERVAL == 0)) {
        return GYRE__TRAFFIC_SHORT;
    }
    return GYRE__TRAFFIC_MIXED;
}

static enum gyre__traffic judge_read(const struct gyre__intake *intake, size_t quota, size_t len) {
    if (len <= intake->slice) {
        return GYRE__TRAFFIC_MIXED;
    }
    return len < quota ? GYRE__TRAFFIC_BULK : GYRE__TRAFFIC_FLOOD;
}

static void set_traffic(struct gyre__handle *handle, enum gyre__traffic traffic) {
    handle->traffic = traffic & GYRE__TRAFFIC_MASK;
}

/* ---- Input ---- */

/* Gives `received` the result of a receive, in slices, and returns how many bytes that was. */
static size_t deliver(struct gyre__intake *intake, struct gyre__handle *handle,
                      const unsigned char *bytes, ssize_t result) {
    size_t len = result > 0 ? (size_t)result : 0;
    if (result <= 0) {
        handle->wanted &= (uint8_t)~GYRE__DATA;
        handle->type->received(handle, NULL, result);
    }
    intake->bytes += len;
    for (size_t at = 0; at < len; at += intake->slice) {
        handle->type->received(handle, bytes + at, (ssize_t)gyre__lesser(len - at, intake->slice));
    }
    handle->quota_spent = handle->unsettled;
    return len;
}

/* Reads and delivers the rest of the handle's quota, of which this turn has given it `taken` bytes.
 * Returns how many more that was. */
static size_t read_directly(struct gyre__intake *intake, struct gyre__backend *backend,
                            struct gyre__handle *handle, size_t taken) {
    size_t quota = backend->limits.read_quota;
    bool takes_more = taken > 0 ? handle->wanted & GYRE__DATA : gyre__takes_input(handle);
    if (!takes_more || taken >= quota) {
        return 0;
    }
    ssize_t result = recv(handle->fd, intake->buffer, quota - taken, MSG_DONTWAIT);
    if (result < 0) {
        result = -errno;
    }
    if (result == -EAGAIN || result == -EINTR) {
        return 0;
    }
    return deliver(intake, handle, intake->buffer, result);
}

/* Both of these return `taken`, plus what they have delivered. */
static size_t serve_receive(struct gyre__intake *intake, struct gyre__backend *backend,
                            const struct gyre__event *event, size_t taken) {
    struct gyre__handle *handle = event->handle;
    set_traffic(handle, judge_receive(intake, backend->limits.read_quota, event));
    taken += deliver(intake, handle, event->bytes, event->result);
    /* Or a message just over a slice, such as a TLS record, would take two turns. A receive that is
     * still under way may hold earlier bytes. */
    if (handle->traffic == GYRE__TRAFFIC_BULK && event->socket_has_more &&
        !(handle->in_flight & GYRE__RECEIVING)) {
        taken += read_directly(intake, backend, handle, taken);
    }
    return taken;
}

static size_t serve_input(struct gyre__intake *intake, struct gyre__backend *backend,
                          struct gyre__handle *handle, size_t taken) {
    taken += read_directly(intake, backend, handle, taken);
    set_traffic(handle, judge_read(intake, backend->limits.read_quota, taken));
    return taken;
}

/* ---- Clients ---- */

static bool has_client(const struct gyre__handle *handle) {
    return poll(&(struct pollfd){.fd = handle->fd, .events = POLLIN}, 1, 0) != 0;
}

static void serve_clients(struct gyre__intake *intake, struct gyre__handle *handle) {
    for (int i = 0; i < ACCEPT_QUOTA && handle->wanted & GYRE__CLIENTS; i++) {
        /* Most clients come alone, and accept makes a socket even to find that nobody is there. */
        if (i == 1 && !has_client(handle)) {
            return;
        }
        if (intake->bytes >= GYRE__BATCH_BYTES) { /* `accepted` may read a first request */
            return;
        }
        int result = handle->type->accept(handle);
        if (result == -EAGAIN || result == -EINTR) {
            return;
        }
        if (result < 0) {
            handle->wanted &= (uint8_t)~GYRE__CLIENTS;
        }
        intake->events++;
        handle->type->accepted(handle, result);
    }
}

/* ---- The batch ---- */

/* Returns the handle, or NULL if `ready` has freed it. */
static struct gyre__handle *serve_readiness(const struct gyre__backend *backend,
                                            const struct gyre__event *event) {
    uint64_t id = event->handle->id;
    event->handle->type->ready(event->handle, event->readiness);
    return gyre__id_find(backend->handles, id);
}

/* Serves the next event, and those that continue it. False if there was none. */
static bool serve_next(struct gyre__intake *intake, struct gyre__backend *backend) {
    struct gyre__event event;
    size_t taken = 0;
    do {
        if (!backend->ops->next(&event, backend)) {
            return false;
        }
        switch (event.kind) {
        case GYRE__EVENT_NONE:
            break;
        case GYRE__EVENT_RECEIVED:
            taken = serve_receive(intake, backend, &event, taken);
            break;
        case GYRE__EVENT_INPUT:
            taken = serve_input(intake, backend, event.handle, taken);
            break;
        case GYRE__EVENT_CLIENTS:
            serve_clients(intake, event.handle);
            break;
        case GYRE__EVENT_READY:
            event.handle = serve_readiness(backend, &event);
            break;
        }
    } while (event.continues);

    /* A handle that has spent its quota asks for more only once it has settled. */
    if (event.handle && !event.handle->quota_spent) {
        (void)backend->ops->update(backend, event.handle);
    }
    return true;
}

size_t gyre__intake_serve(struct gyre__intake *intake, struct gyre__backend *backend) {
    intake->events = intake->bytes = 0;
    while (intake->events < GYRE__BATCH_EVENTS && intake->bytes < GYRE__BATCH_BYTES &&
           serve_next(intake, backend)) {
        intake->events++;
    }
    intake->reply_is_alone = intake->events == 1;
    return intake->events;
}
