/* A broadcast is one list of messages, in which each loop has a position. The last loop to pass a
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
    struct participant *source;
    gyre_bytes *bytes;
    uint64_t tag;
    size_t awaited; /* loops that have yet to take it */
};

/* One loop's part. */
struct participant {
    gyre_broadcast *broadcast;
    gyre_loop *loop;
    struct gyre__message wake_up;
    struct message *position; /* the next that it is to take, or NULL */
    size_t spent;             /* of its allowance */
    bool is_woken;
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
    struct participant participants[];
};

static size_t cost_of(const gyre_bytes *bytes) {
    return bytes->len + MESSAGE_OVERHEAD;
}

static struct participant *participant_of(gyre_broadcast *broadcast, const gyre_loop *loop) {
    for (size_t i = 0; i < broadcast->size; i++) {
        if (broadcast->participants[i].loop == loop) {
            return &broadcast->participants[i];
        }
    }
    return NULL;
}

/* ---- With the lock held ---- */

static bool has_message(const struct participant *participant) {
    return participant->position && !participant->is_paused;
}

static bool has_room_again(const struct participant *participant) {
    return participant->was_refused &&
           participant->spent <= participant->broadcast->options.allowance / 2;
}

static void wake_if_needed(struct participant *participant) {
    if (!participant->is_woken && !participant->has_left &&
        (has_message(participant) || has_room_again(participant))) {
        participant->is_woken = true;
        gyre__loop_send(participant->loop, &participant->wake_up);
    }
}

static void move_on(struct participant *participant) {
    struct message *message = participant->position;
    participant->position = message->next;
    if (--message->awaited > 0) {
        return;
    }
    if (participant->broadcast->last == message) {
        participant->broadcast->last = NULL;
    }
    message->source->spent -= cost_of(message->bytes);
    wake_if_needed(message->source);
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
        struct participant *participant = &broadcast->participants[i];
        if (!participant->has_left) {
            message->awaited++;
            participant->position = participant->position ? participant->position : message;
            wake_if_needed(participant);
        }
    }
}

/* The pause comes first, so that a resume cannot be missed while the callback runs. */
static void offer_message(struct participant *participant) {
    gyre_broadcast *broadcast = participant->broadcast;
    const gyre_broadcast_options *options = &broadcast->options;
    const struct message *message = participant->position;
    bool taken;
    participant->is_paused = true;
    pthread_mutex_unlock(&broadcast->lock);
    GYRE__TIMED(participant->loop, "on_message", options->on_message,
                taken = options->on_message(participant->loop, options->context, message->bytes,
                                            message->tag));
    pthread_mutex_lock(&broadcast->lock);
    if (taken) {
        participant->is_paused = false;
        move_on(participant);
    }
}

/* ---- Taking the lock ---- */

static void woken(gyre_loop *loop, struct gyre__message *wake_up) {
    struct participant *participant = GYRE__OWNER(wake_up, struct participant, wake_up);
    gyre_broadcast *broadcast = participant->broadcast;
    /* Like input, messages wait until the output that the last batch caused has been sent. */
    size_t quota = gyre__loop_is_catching_up(loop) ? 0 : MESSAGES_PER_TURN;
    pthread_mutex_lock(&broadcast->lock);
    for (size_t count = 0, bytes = 0;
         has_message(participant) && count < quota && bytes < BYTES_PER_TURN; count++) {
        bytes += participant->position->bytes->len;
        offer_message(participant);
    }
    bool reports_room = has_room_again(participant) && !participant->has_left;
    participant->was_refused &= !reports_room;
    participant->is_woken = false;
    wake_if_needed(participant);
    pthread_mutex_unlock(&broadcast->lock);

    const gyre_broadcast_options *options = &broadcast->options;
    if (reports_room && options->on_room) {
        GYRE__TIMED(loop, "on_room", options->on_room, options->on_room(loop, options->context));
    }
}

int gyre_broadcast_send(gyre_broadcast *broadcast, gyre_loop *source, gyre_bytes *bytes,
                        uint64_t tag) {
    struct participant *participant = participant_of(broadcast, source);
    if (!participant || !bytes) {
        return gyre__invalid(participant ? "bytes must not be NULL"
                                         : "source must be a loop of the group");
    }
    struct message *message = malloc(sizeof *message);
    if (!message) {
        return -ENOMEM;
    }
    int error = 0;
    pthread_mutex_lock(&broadcast->lock);
    if (participant->has_left) {
        error = -ECANCELED;
    } else if (participant->spent >= broadcast->options.allowance) {
        participant->was_refused = true;
        error = -ENOBUFS;
    } else {
        *message =
            (struct message){.source = participant, .bytes = gyre_bytes_retain(bytes), .tag = tag};
        append(broadcast, message);
    }
    pthread_mutex_unlock(&broadcast->lock);
    if (error < 0) {
        free(message);
    }
    return error;
}

void gyre_broadcast_resume(gyre_broadcast *broadcast, gyre_loop *loop) {
    struct participant *participant = participant_of(broadcast, loop);
    if (participant) {
        pthread_mutex_lock(&broadcast->lock);
        participant->is_paused = false;
        wake_if_needed(participant);
        pthread_mutex_unlock(&broadcast->lock);
    }
}

void gyre__broadcasts_leave(gyre_broadcast *list, size_t index) {
    for (gyre_broadcast *broadcast = list; broadcast; broadcast = broadcast->next) {
        struct participant *participant = &broadcast->participants[index];
        pthread_mutex_lock(&broadcast->lock);
        participant->has_left = true;
        while (participant->position) {
            move_on(participant);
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
    gyre_broadcast *broadcast =
        malloc(sizeof *broadcast + group->size * sizeof(struct participant));
    if (!broadcast) {
        return -ENOMEM;
    }
    chosen.allowance = chosen.allowance > 0 ? chosen.allowance : DEFAULT_ALLOWANCE;
    *broadcast =
        (gyre_broadcast){.next = group->broadcasts, .options = chosen, .size = group->size};
    pthread_mutex_init(&broadcast->lock, NULL);
    for (size_t i = 0; i < group->size; i++) {
        broadcast->participants[i] = (struct participant){
            .broadcast = broadcast, .loop = group->members[i].loop, .wake_up.deliver = woken};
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
