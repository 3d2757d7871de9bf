/* A topic is a file that one loop owns. The file is open for as long as the topic has members. */
#ifndef JOURNAL_TOPIC_H
#define JOURNAL_TOPIC_H

#include "disk.h"
#include "line.h"

#include <gyre/gyre.h>

struct member {
    struct member *previous, *next;
    struct topic *topic; /* or NULL */

    /* With 0, it is worth trying to append again. With an error the member has been removed, and
     * none of its syncs is left. The callback may free the member. */
    void (*on_news)(struct member *member, int error);
};

struct topic {
    enum {
        TOPIC_CLOSED,
        TOPIC_OPENING, /* a job has `known` and `opened` */
        TOPIC_OPEN,
        TOPIC_CLOSING
    } state;
    char name[MAX_NAME_LEN + 1];
    gyre_loop *loop;
    int folder;
    int opened;            /* the job's result */
    gyre_conn *file;       /* while it is open or closing */
    struct extent written; /* durable or not */
    struct contents known; /* kept while it is closed, so that its lines are counted only once */
    struct member members; /* the head of a ring, with the one that appended last at the end */
    gyre_ns joined_at;
    int logged_error;
};

/* A loop's topics, which are its gyre_loop_data. Unused ones are zero. */
struct topics {
    int folder;
    size_t count;
    struct topic *all;
};

/* on_news follows once the file is open, if it is not yet. False if too many topics are in use. */
bool topic_join(struct member *member, gyre_loop *loop, const char *name);

/* Does nothing for one that is no member. */
void topic_leave(struct member *member);

/* Appends a line and its newline. -EAGAIN: wait for on_news. */
int topic_append(struct member *member, const char *text, size_t len);

/* Records that a sync has succeeded. */
void topic_synced(struct topic *topic, struct extent durable);

#endif
