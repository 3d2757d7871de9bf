/* An end that is a file. The node beside it owns the connection, which goes one way as a pipe's
 * does. A source is filled by the script's first write, and a sink is read once it is closed. */
#include "io/conn/stream/disk.h"
#include "pipeline/scene.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static struct side *owner_of(const struct node *node) {
    return node->index == 0 ? node->right.link->acceptor : node->left.link->dialler;
}

static void start(struct node *node) {
    char path[] = "/tmp/gyre-pipeline-XXXXXX";
    node->file = mkostemp(path, O_CLOEXEC);
    require(node->file >= 0 && unlink(path) == 0);
}

bool file_adopt(struct node *node) {
    struct side *side = owner_of(node);
    gyre_conn_options options = side_options(side);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", node->file);
    int flags = node->index == 0 ? O_RDONLY : O_WRONLY | (node->plan->appends ? O_APPEND : 0);
    require_ok(gyre_conn_adopt_file(&side->conn, loop_of(side->node), open(path, flags | O_CLOEXEC),
                                    &options));
    side->state = CONNECTING;
    return true;
}

static void fill(struct node *node) {
    const void *bytes;
    for (size_t len; (len = stream_next(&bytes, node->out)) > 0; stream_wrote(node->out, len)) {
        require(write(node->file, bytes, len) == (ssize_t)len);
    }
    node->out->wants_finish = true;
    stream_finished(node->out);
    if (loop_of(owner_of(node)->node)) {
        file_adopt(node);
    }
}

static void read_back(struct node *node) {
    static char bytes[MAX_PIECE];
    for (ssize_t len; (len = read(node->file, bytes, sizeof bytes)) > 0;) {
        stream_received(node->in, bytes, (size_t)len);
    }
    bool is_whole = !owner_of(node)->was_told;
    stream_ended(node->in, is_whole ? CLEAN_END : BAD_END, is_whole ? "done" : "a bad close");
}

static void act(struct node *node) {
    const struct stream *out = node->out;
    if (node->index == 0 && !out->is_finished && (out->wanted > 0 || out->wants_finish)) {
        fill(node);
    } else if (node->index > 0 && owner_of(node)->state == CLOSED && node->in->ending == NO_END) {
        read_back(node);
    }
}

/* No public call tells whether a thread is working for the connection. */
static bool is_busy(const struct node *node) {
    const gyre_conn *conn = owner_of(node)->conn;
    return conn && gyre__disk_is_busy(conn) && !node->chain->scene->loops_are_stalled;
}

static void do_nothing(struct node *node) {
    (void)node;
}

static void stop(struct node *node) {
    require_ok(close(node->file));
}

const struct role file_role = {
    .start = start,
    .act = act,
    .is_busy = is_busy,
    .stall = do_nothing,
    .cut = do_nothing,
    .stop = stop,
};
