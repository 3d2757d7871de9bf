#include "base/fd.h"
#include "base/invalid.h"
#include "loop/loop.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    MESSAGE_BUDGET = 1024
};

struct post {
    struct gyre__message message;
    gyre_loop_fn *fn;
    void *data;
    bool credited;
};

/* Every write is an edge, so the eventfd is never read; the turn looks at the queue anyway. */
static void bell_rang(struct gyre__handle *handle, unsigned events) {
    (void)handle;
    (void)events;
}

static const struct gyre__handle_type bell_type = {.ready = bell_rang};

int gyre__mailbox_open(gyre_loop *loop) {
    struct gyre__mailbox *mailbox = &loop->mailbox;
    pthread_mutex_init(&mailbox->lock, NULL);
    gyre__list_init(&mailbox->incoming);
    gyre__list_init(&mailbox->taken);
    int fd = gyre__fd_made(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
    if (fd < 0) {
        return fd;
    }
    int error = gyre__handle_add(loop, &mailbox->bell, &bell_type, fd);
    return error < 0 ? error : gyre__handle_want(loop, &mailbox->bell, GYRE__READABLE | GYRE__EDGE);
}

void gyre__mailbox_close(struct gyre__mailbox *mailbox) {
    while (mailbox->stoppers > 0) {
        sched_yield();
    }
    if (mailbox->bell.type) {
        close(mailbox->bell.fd);
    }
}

void gyre__mailbox_refuse_posts(struct gyre__mailbox *mailbox) {
    pthread_mutex_lock(&mailbox->lock);
    mailbox->refuses_posts = true;
    pthread_mutex_unlock(&mailbox->lock);
}

bool gyre__mailbox_refuse_posts_if_empty(struct gyre__mailbox *mailbox) {
    pthread_mutex_lock(&mailbox->lock);
    bool is_empty = mailbox->messages == 0;
    mailbox->refuses_posts |= is_empty;
    pthread_mutex_unlock(&mailbox->lock);
    return is_empty;
}

void gyre__mailbox_attend(struct gyre__mailbox *mailbox, bool attending) {
    atomic_store_explicit(&mailbox->runner, attending ? (uintptr_t)pthread_self() : 0,
                          memory_order_relaxed);
}

static bool inside_turn(struct gyre__mailbox *mailbox) {
    return atomic_load_explicit(&mailbox->runner, memory_order_relaxed) ==
           (uintptr_t)pthread_self();
}

void gyre__mailbox_wake(struct gyre__mailbox *mailbox) {
    int saved_errno = errno;
    eventfd_write(mailbox->bell.fd, 1);
    errno = saved_errno;
}

/* Wakes with the lock held: once it is dropped, the loop may deliver the message and be freed. */
static void enqueue(struct gyre__mailbox *mailbox, struct gyre__message *message) {
    gyre__list_append(&mailbox->incoming, &message->link);
    bool is_first = mailbox->messages++ == 0;
    atomic_store_explicit(&mailbox->arrivals, mailbox->arrivals + 1, memory_order_release);
    if (is_first && !inside_turn(mailbox)) {
        gyre__mailbox_wake(mailbox);
    }
}

void gyre__mailbox_send(struct gyre__mailbox *mailbox, struct gyre__message *message) {
    pthread_mutex_lock(&mailbox->lock);
    enqueue(mailbox, message);
    pthread_mutex_unlock(&mailbox->lock);
}

int gyre__loop_hand_over(gyre_loop *loop, struct gyre__message *message,
                         void (*accepted)(struct gyre__message *message)) {
    struct gyre__mailbox *mailbox = &loop->mailbox;
    pthread_mutex_lock(&mailbox->lock);
    bool refuses = mailbox->refuses_posts;
    if (!refuses && accepted) {
        accepted(message);
    }
    if (!refuses) {
        enqueue(mailbox, message);
    }
    pthread_mutex_unlock(&mailbox->lock);
    return refuses ? -ECANCELED : 0;
}

size_t gyre__mailbox_deliver(gyre_loop *loop) {
    struct gyre__mailbox *mailbox = &loop->mailbox;
    size_t budget = gyre__budget_begin(&mailbox->budget, MESSAGE_BUDGET);
    if (mailbox->messages == 0) {
        return 0;
    }
    pthread_mutex_lock(&mailbox->lock);
    gyre__list_splice(&mailbox->taken, &mailbox->incoming);
    pthread_mutex_unlock(&mailbox->lock);

    size_t count = 0;
    for (; count < budget && !gyre__list_empty(&mailbox->taken); count++) {
        struct gyre__message *message =
            GYRE__OWNER(gyre__list_pop(&mailbox->taken), struct gyre__message, link);
        mailbox->messages--;
        message->deliver(loop, message);
    }
    return count;
}

static void deliver_post(gyre_loop *loop, struct gyre__message *message) {
    struct post *post = GYRE__OWNER(message, struct post, message);
    loop->mailbox.posts--;
    loop->mailbox.in_foreign_post = !post->credited;
    GYRE__TIMED(loop, "post", post->fn, post->fn(loop, post->data));
    loop->mailbox.in_foreign_post = false;
    free(post);
}

static void visit_posts_in(struct gyre__link *list, gyre__post_visitor *visit, void *context) {
    for (struct gyre__link *link = list->next; link != list; link = link->next) {
        struct gyre__message *message = GYRE__OWNER(link, struct gyre__message, link);
        if (message->deliver == deliver_post) {
            const struct post *post = GYRE__OWNER(message, struct post, message);
            visit(context, &(gyre_walk_item){"post", NULL, (gyre_any_fn *)post->fn, post->data, 0});
        }
    }
}

void gyre__mailbox_visit_posts(struct gyre__mailbox *mailbox, gyre__post_visitor *visit,
                               void *context) {
    pthread_mutex_lock(&mailbox->lock);
    visit_posts_in(&mailbox->taken, visit, context);
    visit_posts_in(&mailbox->incoming, visit, context);
    pthread_mutex_unlock(&mailbox->lock);
}

int gyre_loop_post(gyre_loop *loop, gyre_loop_fn *fn, void *data) {
    if (!fn) {
        return gyre__invalid("fn must not be NULL");
    }
    struct post *post = malloc(sizeof *post);
    if (!post) {
        return -ENOMEM;
    }
    struct gyre__mailbox *mailbox = &loop->mailbox;
    bool credited = inside_turn(mailbox) && !mailbox->in_foreign_post;
    *post = (struct post){
        .message.deliver = deliver_post, .fn = fn, .data = data, .credited = credited};

    int error = 0;
    pthread_mutex_lock(&mailbox->lock);
    if (mailbox->refuses_posts) {
        error = -ECANCELED;
    } else if (mailbox->posts >= loop->options.max_posts) {
        error = -ENOBUFS;
    } else {
        mailbox->posts++;
        if (credited) {
            gyre__budget_earn(&mailbox->budget, 1);
        }
        enqueue(mailbox, &post->message);
    }
    pthread_mutex_unlock(&mailbox->lock);
    if (error < 0) {
        free(post);
    }
    return error;
}

void gyre_loop_stop(gyre_loop *loop) {
    struct gyre__mailbox *mailbox = &loop->mailbox;
    mailbox->stoppers++;
    mailbox->stop = true;
    gyre__mailbox_wake(mailbox);
    mailbox->stoppers--;
}
