/* A broadcast is one list of messages, in which each loop has a place. The last loop to pass a
 * message frees it. One lock covers everything, and is never held over a callback. */
#include "base/invalid.h"
#include "io/server/group.h"

#include <errno.h>
#include <stdlib.h>

enum {
    DEFAULT_ALLOWANCE = 256 * 1024,
    MESSAGE_OVERHEAD = 128, /* so that a flood of tiny messages is bounded too */
    MESSAGES_PER_TURN = 256,
    BYTES_PER_TURN = 64 * 1024,
};

struct message {
    struct message *next;
    struct station *source;
    gyre_bytes *bytes;
    uint64_t tag;
    size_t awaited; /* loops that have yet to take it */
};

/* One loop's part. */
struct station {
    gyre_broadcast *broadcast;
    gyre_loop *loop;
    struct gyre__message call;
    struct message *place; /* the next that it is to take, or NULL */
    size_t spent;          /* of its allowance */
    bool is_called;
    bool is_paused;
    bool was_refused;
    bool has_left;
};

struct gyre_broadcast {
    gyre_broadcast *next; /* of the same group */
    gyre_broadcast_options options;
    pthread_mutex_t lock;
    struct message *last; /* or NULL */
    size_t size;
    struct station stations[];
};

static size_t cost_of(const gyre_bytes *bytes) {
    return bytes->len + MESSAGE_OVERHEAD;
}

static struct station *station_of(gyre_broadcast *broadcast, const gyre_loop *loop) {
    for (size_t i = 0; i < broadcast->size; i++) {
        if (broadcast->stations[i].loop == loop) {
            return &broadcast->stations[i];
        }
    }
    return NULL;
}

/* ---- With the lock held ---- */

static bool has_message(const struct station *station) {
    return station->place && !station->is_paused;
}

static bool has_room_again(const struct station *station) {
    return station->was_refused && station->spent <= station->broadcast->options.allowance / 2;
}

static void call_if_needed(struct station *station) {
    if (!station->is_called && !station->has_left &&
        (has_message(station) || has_room_again(station))) {
        station->is_called = true;
        gyre__loop_send(station->loop, &station->call);
    }
}

static void move_on(struct station *station) {
    struct message *message = station->place;
    station->place = message->next;
    if (--message->awaited > 0) {
        return;
    }
    if (station->broadcast->last == message) {
        station->broadcast->last = NULL;
    }
    message->source->spent -= cost_of(message->bytes);
    call_if_needed(message->source);
    gyre_bytes_release(message->bytes);
    free(message);
}

static void append(gyre_broadcast *broadcast, struct message *message) {
    if (broadcast->last) {
        broadcast->last->next = message;
    }
    broadcast->last = message;
    message->source->spent += cost_of(message->bytes);
    for (size_t i = 0; i < broadcast->size; i++) {
        struct station *station = &broadcast->stations[i];
        if (!station->has_left) {
            message->awaited++;
            station->place = station->place ? station->place : message;
            call_if_needed(station);
        }
    }
}

/* The pause comes first, so that a resume cannot be missed while the callback runs. */
static void offer_message(struct station *station) {
    gyre_broadcast *broadcast = station->broadcast;
    const gyre_broadcast_options *options = &broadcast->options;
    const struct message *message = station->place;
    bool taken;
    station->is_paused = true;
    pthread_mutex_unlock(&broadcast->lock);
    GYRE__TIMED(
        station->loop, "on_message", options->on_message,
        taken = options->on_message(station->loop, options->context, message->bytes, message->tag));
    pthread_mutex_lock(&broadcast->lock);
    if (taken) {
        station->is_paused = false;
        move_on(station);
    }
}

/* ---- Taking the lock ---- */

static void answer_call(gyre_loop *loop, struct gyre__message *call) {
    struct station *station = GYRE__OWNER(call, struct station, call);
    gyre_broadcast *broadcast = station->broadcast;
    /* Like input, messages wait until the output that the last batch caused has been sent. */
    size_t quota = gyre__loop_is_catching_up(loop) ? 0 : MESSAGES_PER_TURN;
    pthread_mutex_lock(&broadcast->lock);
    for (size_t count = 0, bytes = 0;
         has_message(station) && count < quota && bytes < BYTES_PER_TURN; count++) {
        bytes += station->place->bytes->len;
        offer_message(station);
    }
    bool reports_room = has_room_again(station) && !station->has_left;
    station->was_refused &= !reports_room;
    station->is_called = false;
    call_if_needed(station);
    pthread_mutex_unlock(&broadcast->lock);

    const gyre_broadcast_options *options = &broadcast->options;
    if (reports_room && options->on_room) {
        GYRE__TIMED(loop, "on_room", options->on_room, options->on_room(loop, options->context));
    }
}

int gyre_broadcast_send(gyre_broadcast *broadcast, gyre_loop *source, gyre_bytes *bytes,
                        uint64_t tag) {
    struct station *station = station_of(broadcast, source);
    if (!station || !bytes) {
        return gyre__invalid(station ? "bytes must not be NULL"
                                     : "source must be a loop of the group");
    }
    struct message *message = malloc(sizeof *message);
    if (!message) {
        return -ENOMEM;
    }
    int error = 0;
    pthread_mutex_lock(&broadcast->lock);
    if (station->has_left) {
        error = -ECANCELED;
    } else if (station->spent >= broadcast->options.allowance) {
        station->was_refused = true;
        error = -ENOBUFS;
    } else {
        *message =
            (struct message){.source = station, .bytes = gyre_bytes_retain(bytes), .tag = tag};
        append(broadcast, message);
    }
    pthread_mutex_unlock(&broadcast->lock);
    if (error < 0) {
        free(message);
    }
    return error;
}

void gyre_broadcast_resume(gyre_broadcast *broadcast, gyre_loop *loop) {
    struct station *station = station_of(broadcast, loop);
    if (station) {
        pthread_mutex_lock(&broadcast->lock);
        station->is_paused = false;
        call_if_needed(station);
        pthread_mutex_unlock(&broadcast->lock);
    }
}

void gyre__broadcasts_leave(gyre_broadcast *list, size_t index) {
    for (gyre_broadcast *broadcast = list; broadcast; broadcast = broadcast->next) {
        struct station *station = &broadcast->stations[index];
        pthread_mutex_lock(&broadcast->lock);
        station->has_left = true;
        while (station->place) {
            move_on(station);
        }
        pthread_mutex_unlock(&broadcast->lock);
    }
}

/* ---- Making and freeing ---- */

int gyre_broadcast_new(gyre_broadcast **out, gyre_group *group,
                       const gyre_broadcast_options *options) {
    gyre_broadcast_options chosen = options ? *options : (gyre_broadcast_options){0};
    int error = GYRE__CHECK({out != NULL, "out must not be NULL"},
                            {chosen.on_message != NULL, "on_message must be set"});
    if (error < 0) {
        return error;
    }
    if (group->started) {
        return -EBUSY;
    }
    gyre_broadcast *broadcast = malloc(sizeof *broadcast + group->size * sizeof(struct station));
    if (!broadcast) {
        return -ENOMEM;
    }
    chosen.allowance = chosen.allowance > 0 ? chosen.allowance : DEFAULT_ALLOWANCE;
    *broadcast =
        (gyre_broadcast){.next = group->broadcasts, .options = chosen, .size = group->size};
    pthread_mutex_init(&broadcast->lock, NULL);
    for (size_t i = 0; i < group->size; i++) {
        broadcast->stations[i] = (struct station){
            .broadcast = broadcast, .loop = group->members[i].loop, .call.deliver = answer_call};
    }
    *out = group->broadcasts = broadcast;
    return 0;
}

void gyre__broadcasts_free(gyre_broadcast *list) {
    while (list) {
        gyre_broadcast *next = list->next;
        pthread_mutex_destroy(&list->lock);
        free(list);
        list = next;
    }
}
