/* The lines that arrive together are appended as a batch, with one sync. A client that has too many
 * batches unanswered is paused, and that bounds its memory whether the disk is slow or the client
 * reads no answers. */
#include "client.h"
#include "failures.h"
#include "topic.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_BATCHES = 16,
    MAX_BATCH_LINES = 1024,
    MAX_ANSWER_SIZE = 21, /* twenty digits and a newline */
};

struct batch {
    struct extent end; /* of the file, after its last line */
    size_t lines;
};

/* Outlives its connection until its syncs are done. */
struct client {
    struct member member; /* first, so that on_news can cast it */
    gyre_conn *conn;      /* NULL after on_close */
    char topic_name[MAX_NAME_LEN + 1];

    struct batch batches[MAX_BATCHES];    /* a ring, */
    uint64_t answered, durable, appended; /* and how many have come this far */

    bool is_draining;
    size_t unconsumed;    /* in a drain: the input that still counts */
    bool is_finished;     /* it takes no more lines, and closes once all are answered, */
    char last_words[100]; /* after this error line, if any */
};

/* ---- Answering ---- */

/* If there is no room, on_drain follows. After any other error, on_close does. */
static bool say(gyre_conn *conn, const char *text, size_t len) {
    int error = gyre_conn_write(conn, text, len);
    if (error < 0 && error != -ENOBUFS && error != -EPIPE) {
        gyre_conn_abort(conn);
    }
    return error == 0;
}

static bool answer(gyre_conn *conn, const struct batch *batch) {
    char text[MAX_BATCH_LINES * MAX_ANSWER_SIZE + 1];
    size_t len = 0;
    for (size_t left = batch->lines; left > 0; left--) {
        uint64_t number = batch->end.lines - left + 1;
        len += (size_t)snprintf(text + len, sizeof text - len, "%" PRIu64 "\n", number);
    }
    return say(conn, text, len);
}

/* Does whatever has become possible. Without a connection, that may be to free the client. */
static void proceed(struct client *client) {
    gyre_conn *conn = client->conn;
    if (!conn) {
        if (client->durable == client->appended) {
            topic_leave(&client->member);
            free(client);
        }
        return;
    }
    while (client->answered < client->durable && !gyre_conn_congested(conn) &&
           answer(conn, &client->batches[client->answered % MAX_BATCHES])) {
        client->answered++;
        gyre_conn_release(conn);
    }
    if (!client->is_finished) {
        gyre_conn_resume(conn); /* on_data pauses again if it has to */
    } else if (client->answered == client->appended &&
               say(conn, client->last_words, strlen(client->last_words))) {
        topic_leave(&client->member);
        gyre_conn_close(conn);
    }
}

/* The first `problem` that is not NULL is the one that the client is told. */
static void finish(struct client *client, const char *problem) {
    if (problem && !client->last_words[0]) {
        snprintf(client->last_words, sizeof client->last_words, "error: %s\n", problem);
    }
    client->is_finished = true;
    if (client->conn) {
        gyre_conn_pause(client->conn);
    }
    proceed(client);
}

static void on_synced(gyre_conn *file, void *data, int error) {
    (void)file;
    struct client *client = data;
    if (error == 0) { /* or else on_news follows */
        topic_synced(client->member.topic, client->batches[client->durable++ % MAX_BATCHES].end);
        proceed(client);
    }
}

static void on_news(struct member *member, int error) {
    struct client *client = (struct client *)member;
    if (error == 0) {
        proceed(client);
        return;
    }
    if (client->appended > client->durable) {
        client->appended = client->durable;
        client->last_words[0] = '\0'; /* it was about a later line */
    }
    finish(client, strerror(-error));
}

/* ---- The first line ---- */

static void on_moved(gyre_conn *conn) {
    struct client *client = gyre_conn_data(conn);
    if (client->is_finished ||
        topic_join(&client->member, gyre_conn_loop(conn), client->topic_name)) {
        proceed(client);
    } else {
        finish(client, "too many topics are in use");
    }
}

static gyre_loop *owner_of(const char *name, const gyre_group *group) {
    uint32_t hash = 2166136261U; /* FNV-1a */
    for (; *name; name++) {
        hash = (hash ^ (unsigned char)*name) * 16777619U;
    }
    return gyre_group_loop(group, (hash ^ hash >> 16) % gyre_group_size(group));
}

static size_t take_topic(struct client *client, const char *bytes, size_t len) {
    gyre_conn *conn = client->conn;
    struct line line = first_line(bytes, len, MAX_NAME_LEN);
    if (line.status == LINE_UNFINISHED) {
        return 0;
    }
    if (line.status == LINE_TOO_LONG || !is_topic_name(bytes, line.len)) {
        finish(client, "a topic is 1 to 64 letters, digits, - or _");
        return 0;
    }
    memcpy(client->topic_name, bytes, line.len);
    gyre_conn_set_timeout(conn, GYRE_TIMEOUT_DEADLINE, GYRE_NEVER);
    gyre_loop *owner = owner_of(client->topic_name, gyre_conn_context(conn));
    int error = gyre_conn_move(conn, owner, on_moved);
    if (error < 0) {
        finish(client, strerror(-error));
    }
    return line.size;
}

/* ---- The other lines ---- */

static int sync_batch(struct client *client, size_t lines) {
    const struct topic *topic = client->member.topic;
    int error = gyre_conn_sync(topic->file, on_synced, client);
    if (error == 0) {
        client->batches[client->appended++ % MAX_BATCHES] = (struct batch){topic->written, lines};
        gyre_conn_hold(client->conn);
    }
    return error;
}

static size_t take_lines(struct client *client, const char *bytes, size_t len) {
    int error = client->appended - client->answered < MAX_BATCHES ? 0 : -EAGAIN;
    size_t used = 0, lines = 0;
    struct line line = first_line(bytes, len, MAX_LINE_LEN);
    while (line.status == LINE_WHOLE && error == 0 && lines < MAX_BATCH_LINES) {
        error = topic_append(&client->member, bytes + used, line.len);
        if (error == 0) {
            used += line.size;
            lines++;
            line = first_line(bytes + used, len - used, MAX_LINE_LEN);
        }
    }
    int sync_error = lines > 0 ? sync_batch(client, lines) : 0;
    error = sync_error < 0 ? sync_error : error;
    if (error < 0 && error != -EAGAIN) {
        finish(client, strerror(-error));
    } else if (line.status == LINE_TOO_LONG) {
        finish(client, "a line is longer than 65536 bytes");
    } else if (line.status == LINE_UNFINISHED && client->is_draining) {
        finish(client, NULL);
    } else if (error == -EAGAIN) {
        gyre_conn_pause(client->conn);
    }
    return used;
}

static size_t on_data(gyre_conn *conn, const void *bytes, size_t len) {
    struct client *client = gyre_conn_data(conn);
    if (client->is_draining && len > client->unconsumed) {
        len = client->unconsumed;
    }
    size_t used =
        client->topic_name[0] ? take_lines(client, bytes, len) : take_topic(client, bytes, len);
    client->unconsumed -= client->is_draining ? used : 0;
    return used;
}

/* ---- The connection's life ---- */

static void on_open(gyre_conn *conn) {
    struct client *client = malloc(sizeof *client);
    if (!client) {
        gyre_conn_abort(conn);
        return;
    }
    *client = (struct client){.member.on_news = on_news, .conn = conn};
    gyre_conn_set_data(conn, client);
}

static void on_eof(gyre_conn *conn) {
    const void *rest;
    bool is_torn = gyre_conn_peek(&rest, conn) > 0;
    finish(gyre_conn_data(conn), is_torn ? "the last line has no newline" : NULL);
}

static void on_drain(gyre_conn *conn) {
    proceed(gyre_conn_data(conn));
}

static void on_close(gyre_conn *conn, gyre_close_reason reason, int error) {
    log_failure(conn, NULL, reason, error);
    struct client *client = gyre_conn_data(conn);
    if (client) {
        client->conn = NULL;
        proceed(client);
    }
}

void client_drain(gyre_conn *conn) {
    struct client *client = gyre_conn_data(conn);
    const void *rest;
    client->is_draining = true;
    client->unconsumed = gyre_conn_peek(&rest, conn);
    if (first_line(rest, client->unconsumed, MAX_LINE_LEN).status == LINE_UNFINISHED) {
        finish(client, NULL);
    }
}

gyre_conn_options client_options(gyre_group *group) {
    return (gyre_conn_options){
        .on_open = on_open,
        .on_data = on_data,
        .on_eof = on_eof,
        .on_drain = on_drain,
        .on_close = on_close,
        .context = group,
        .deadline = GYRE_SEC(60),      /* for naming a topic */
        .linger_timeout = GYRE_SEC(2), /* an idle client delays the exit this long */
    };
}
