#include "topic.h"
#include "flags.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_UNWRITTEN = 8 * 1024 * 1024
};

/* ---- Members ---- */

static bool has_members(const struct topic *topic) {
    return topic->members.next != &topic->members;
}

static void add_member(struct topic *topic, struct member *member) {
    member->topic = topic;
    member->previous = topic->members.previous;
    member->next = &topic->members;
    member->previous->next = member->next->previous = member;
}

static void remove_member(struct member *member) {
    member->previous->next = member->next;
    member->next->previous = member->previous;
    member->topic = NULL;
}

static void tell_members(struct topic *topic, int error) {
    if (error < 0 && error != topic->logged_error && error != -ECANCELED) {
        complain("topic %s: %s", topic->name, strerror(-error));
        topic->logged_error = error;
    }
    for (struct member *each = topic->members.next, *next; each != &topic->members; each = next) {
        next = each->next;
        if (error < 0) {
            remove_member(each);
        }
        each->on_news(each, error);
    }
}

/* ---- The file ---- */

static void open_file(struct topic *topic);

static void close_if_unused(struct topic *topic) {
    if (topic->state == TOPIC_OPEN && !has_members(topic)) {
        topic->state = TOPIC_CLOSING;
        gyre_conn_close(topic->file);
    }
}

static void on_drain(gyre_conn *file) {
    tell_members(gyre_conn_context(file), 0);
}

/* After a failure the file is opened at once, which cuts off what was never acknowledged. */
static void on_close(gyre_conn *file, gyre_close_reason reason, int error) {
    (void)reason;
    struct topic *topic = gyre_conn_context(file);
    topic->state = TOPIC_CLOSED;
    if (error < 0) {
        topic->known.has_failed = true;
        tell_members(topic, error);
    }
    if (error < 0 || has_members(topic)) {
        open_file(topic);
    }
}

static void open_in_job(void *data) {
    struct topic *topic = data;
    topic->opened = disk_open_topic(topic->folder, topic->name, &topic->known);
}

static void on_opened(gyre_loop *loop, void *data, int error) {
    struct topic *topic = data;
    const gyre_conn_options options = {
        .on_drain = on_drain,
        .on_close = on_close,
        .context = topic,
        .max_output = MAX_UNWRITTEN,
    };
    if (error == 0 && topic->opened < 0) {
        error = topic->opened;
    } else if (error == 0) {
        error = gyre_conn_adopt_file(&topic->file, loop, topic->opened, &options);
        if (error < 0) {
            close(topic->opened);
        }
    }
    topic->state = error < 0 ? TOPIC_CLOSED : TOPIC_OPEN;
    topic->written = topic->known.durable;
    tell_members(topic, error);
    close_if_unused(topic);
}

static void open_file(struct topic *topic) {
    int error = gyre_job_start(NULL, topic->loop, open_in_job, on_opened, topic);
    if (error < 0) {
        tell_members(topic, error);
    } else {
        topic->state = TOPIC_OPENING;
    }
}

/* ---- What members do ---- */

/* A new name takes the place of the closed topic that was joined longest ago. */
static struct topic *find_topic(gyre_loop *loop, const char *name) {
    struct topics *topics = gyre_loop_data(loop);
    struct topic *spare = NULL;
    for (struct topic *each = topics->all; each < topics->all + topics->count; each++) {
        if (strcmp(each->name, name) == 0) {
            return each;
        }
        if (each->state == TOPIC_CLOSED && (!spare || each->joined_at < spare->joined_at)) {
            spare = each;
        }
    }
    if (spare) {
        *spare = (struct topic){.loop = loop, .folder = topics->folder};
        spare->members.previous = spare->members.next = &spare->members;
        snprintf(spare->name, sizeof spare->name, "%s", name);
    }
    return spare;
}

bool topic_join(struct member *member, gyre_loop *loop, const char *name) {
    struct topic *topic = find_topic(loop, name);
    if (!topic) {
        return false;
    }
    topic->joined_at = gyre_loop_now(loop);
    add_member(topic, member);
    if (topic->state == TOPIC_CLOSED) {
        open_file(topic);
    }
    return true;
}

void topic_leave(struct member *member) {
    struct topic *topic = member->topic;
    if (topic) {
        remove_member(member);
        close_if_unused(topic);
    }
}

int topic_append(struct member *member, const char *text, size_t len) {
    struct topic *topic = member->topic;
    const gyre_piece line[] = {{.bytes = text, .len = len}, {.bytes = "\n", .len = 1}};
    int error = topic->state == TOPIC_OPEN ? gyre_conn_write_pieces(topic->file, line, 2) : -EPIPE;
    if (error < 0) {
        return error == -ENOBUFS || error == -EPIPE ? -EAGAIN : error;
    }
    topic->written.size += len + 1;
    topic->written.lines++;
    remove_member(member); /* so that those who have had to wait are told first */
    add_member(topic, member);
    return 0;
}

void topic_synced(struct topic *topic, struct extent durable) {
    topic->known.durable = durable;
    topic->logged_error = 0;
}
