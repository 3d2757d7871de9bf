#include "io/conn/stream/disk.h"
#include "base/invalid.h"
#include "base/lesser.h"
#include "io/conn/policy/progress.h"
#include "io/conn/state/ending.h"

#include <gyre/file.h>

#include <stdlib.h>
#include <string.h>

#define GATHER_TIME GYRE_MS(1)

enum {
    /* A trip to a worker costs as much as copying a few hundred KiB, so each one moves plenty. */
    WORTH_A_TRIP = 128 * 1024,
    LARGE_READ = 256 * 1024,
    SMALL_READ = 16 * 1024,
    READ_AHEAD_SHARE = 8, /* large reads take one in so many parts of max_buffered */
};

struct sync {
    struct gyre__link link;
    uint64_t position; /* in the output; it covers what comes before */
    struct gyre__receipt receipt;
};

struct gyre__disk {
    gyre_conn *conn;
    bool is_busy;
    bool is_resting;

    /* These four are the worker's while it is busy. */
    struct gyre__work work;
    struct gyre__disk_request request;
    const struct gyre__transport *transport;
    int fd;

    /* What a worker has read and the connection has not; after that, an EOF or an error. */
    unsigned char *ahead;
    size_t ahead_size, ahead_start, ahead_end;
    bool input_has_ended;

    struct gyre__link waiting, succeeded; /* syncs */
    uint64_t goal;                        /* the next fdatasync comes when this much is written */
    bool has_goal;
    bool is_synced; /* ever, by the program */
    bool is_dirty;  /* it was written to, or a sync was asked for, since the last fdatasync */

    gyre_ns gathers_until; /* counted from the start of the last write */
    gyre_timer gather_timer;
    gyre__disk_written_fn *written;
    struct gyre__extent extents[]; /* only if it is written */
};

static struct sync *sync_of(struct gyre__link *link) {
    return GYRE__OWNER(link, struct sync, link);
}

static bool writes(const gyre_conn *conn) {
    return conn->output != GYRE__OUTPUT_ABSENT;
}

static void set_resting(struct gyre__disk *disk, bool is_resting) {
    struct gyre__conns *conns = gyre__conns_of(disk->conn);
    conns->resting_files = conns->resting_files - disk->is_resting + is_resting;
    disk->is_resting = is_resting;
    gyre__handle_set_active(conns->loop, &disk->conn->handle, !is_resting);
}

/* ---- Results ---- */

static void drop_read_ahead(struct gyre__disk *disk) {
    gyre__count_down(&gyre__conn_pool(disk->conn)->waiting.memory, disk->ahead_size);
    free(disk->ahead);
    disk->ahead = NULL;
    disk->ahead_size = disk->ahead_start = disk->ahead_end = 0;
}

static void note_synced(struct gyre__disk *disk) {
    disk->is_dirty = disk->has_goal = false;
    while (!gyre__list_empty(&disk->waiting) &&
           sync_of(disk->waiting.next)->position <= disk->conn->bytes_sent) {
        gyre__list_append(&disk->succeeded, gyre__list_pop(&disk->waiting));
    }
}

static void take_results(struct gyre__disk *disk) {
    gyre_conn *conn = disk->conn;
    const struct gyre__disk_request *request = &disk->request;
    GYRE__MOVE(conn, sender, GYRE__SENDER_FREE);
    gyre__progress_fetched(conn);
    if (request->buffer) {
        disk->ahead_end = request->moved;
        disk->input_has_ended = request->moved == 0;
        return;
    }
    if (request->moved > 0) {
        disk->is_dirty = true;
        disk->written(conn, request->moved);
    }
    if (request->has_synced) {
        note_synced(disk);
    }
    if (request->error < 0) {
        gyre__conn_end_by_disk(conn, request->error);
    }
}

static void complete(gyre_loop *loop, struct gyre__message *message) {
    struct gyre__disk *disk = GYRE__OWNER(message, struct gyre__disk, work.completion);
    disk->is_busy = false;
    take_results(disk);
    gyre__handle_unsettle(loop, &disk->conn->handle);
}

/* ---- Requests ---- */

static void perform(struct gyre__work *work) {
    struct gyre__disk *disk = GYRE__OWNER(work, struct gyre__disk, work);
    disk->transport->perform(disk->fd, &disk->request);
}

static void start(struct gyre__disk *disk, struct gyre__disk_request request) {
    gyre_conn *conn = disk->conn;
    gyre_loop *loop = gyre__conn_loop(conn);
    disk->request = request;
    disk->transport = gyre__conn_transport(conn);
    disk->fd = conn->handle.fd;
    set_resting(disk, false);
    GYRE__MOVE(conn, sender, GYRE__SENDER_FETCHING);
    if (gyre__loop_is_freeing(loop)) {
        perform(&disk->work);
        take_results(disk);
        return;
    }
    disk->is_busy = true;
    gyre__loop_expect_message(loop);
    /* If no thread can be started, a stall is better than a loss. */
    if (gyre__loop_is_virtual(loop) ||
        gyre__loop_submit(loop, disk->is_synced ? GYRE__POOL_SYNCED_FILES : GYRE__POOL_FILES,
                          &disk->work) < 0) {
        perform(&disk->work);
        gyre__loop_send(loop, &disk->work.completion);
    }
}

static void stop_gathering(gyre_loop *loop, gyre_timer *timer) {
    (void)loop;
    gyre__conn_unsettle(timer->data);
}

int gyre__disk_provide(gyre_conn *conn) {
    size_t extents = writes(conn) ? GYRE__MOST_EXTENTS : 0;
    struct gyre__parts *parts = gyre__conn_parts(conn);
    struct gyre__disk *disk = parts ? malloc(sizeof *disk + extents * sizeof *disk->extents) : NULL;
    if (!disk) {
        return -ENOMEM;
    }
    *disk =
        (struct gyre__disk){.conn = conn, .work = {.completion.deliver = complete, .run = perform}};
    gyre__timer_init_internal(&disk->gather_timer, stop_gathering, conn);
    gyre_timer_set_background(gyre__conn_loop(conn), &disk->gather_timer, true);
    gyre__list_init(&disk->waiting);
    gyre__list_init(&disk->succeeded);
    parts->disk = disk;
    return 0;
}

bool gyre__disk_is_busy(const gyre_conn *conn) {
    return conn->parts->disk->is_busy;
}

/* ---- Reading ---- */

static int start_reading(struct gyre__disk *disk) {
    gyre__counter *waiting = &gyre__conn_pool(disk->conn)->waiting.memory;
    size_t share = gyre__loop_options(gyre__conn_loop(disk->conn))->max_buffered / READ_AHEAD_SHARE;
    size_t size = gyre__count(waiting) + LARGE_READ <= share ? LARGE_READ : SMALL_READ;
    disk->ahead = malloc(size);
    if (!disk->ahead) {
        return -ENOMEM;
    }
    disk->ahead_size = size;
    gyre__count_up(waiting, size);
    start(disk, (struct gyre__disk_request){.buffer = disk->ahead, .buffer_size = size});
    return -EAGAIN;
}

ssize_t gyre__disk_read(gyre_conn *conn, void *to, size_t len) {
    struct gyre__disk *disk = conn->parts->disk;
    if (disk->is_busy) {
        return -EAGAIN;
    }
    if (disk->input_has_ended) {
        return disk->request.error;
    }
    if (!disk->ahead) {
        ssize_t result = gyre__conn_transport(conn)->read(conn->handle.fd, to, len);
        return result == -EAGAIN ? start_reading(disk) : result;
    }
    len = (size_t)gyre__lesser(len, disk->ahead_end - disk->ahead_start);
    memcpy(to, disk->ahead + disk->ahead_start, len);
    disk->ahead_start += len;
    if (disk->ahead_start == disk->ahead_end) {
        drop_read_ahead(disk);
    }
    return (ssize_t)len;
}

/* ---- Writing and syncing ---- */

/* One fdatasync serves all who wait now. Those who come later do not put it off. */
static bool sync_is_due_after(struct gyre__disk *disk, uint64_t len) {
    if (!disk->has_goal && !gyre__list_empty(&disk->waiting)) {
        disk->has_goal = true;
        disk->goal = sync_of(disk->waiting.prev)->position;
    }
    return disk->has_goal && disk->goal <= disk->conn->bytes_sent + len;
}

static bool somebody_waits(const struct gyre__disk *disk) {
    const gyre_conn *conn = disk->conn;
    return !gyre__conn_is_not_shut(conn) || conn->congested || conn->closes_when_idle ||
           !gyre__list_empty(&disk->waiting) || !conn->queue || conn->queue->first->receipt.done ||
           conn->queue->last->receipt.done;
}

bool gyre__disk_gathers(gyre_conn *conn) {
    struct gyre__disk *disk = conn->parts->disk;
    gyre_loop *loop = gyre__conn_loop(conn);
    if (gyre_loop_now(loop) >= disk->gathers_until || gyre__loop_is_virtual(loop) ||
        gyre__queue_size(conn->queue) >= WORTH_A_TRIP || somebody_waits(disk)) {
        return false;
    }
    if (!gyre_timer_pending(&disk->gather_timer)) {
        gyre_timer_start_at(loop, &disk->gather_timer, disk->gathers_until);
    }
    return true;
}

static struct gyre__extent extent_of(const struct gyre__piece *piece, uint64_t most) {
    struct gyre__extent extent = {.bytes = gyre__piece_bytes(piece),
                                  .len = (size_t)gyre__lesser(piece->end - piece->start, most)};
    if (!extent.bytes) {
        extent.is_pipe = piece->kind == GYRE__PIECE_PIPE;
        extent.fd = extent.is_pipe ? piece->pipe.out : piece->fd;
        extent.offset = piece->start;
    }
    return extent;
}

void gyre__disk_write(gyre_conn *conn, const struct gyre__queue *queue, uint64_t most,
                      gyre__disk_written_fn *written) {
    struct gyre__disk *disk = conn->parts->disk;
    size_t count = 0;
    uint64_t len = 0;
    for (const struct gyre__piece *piece = gyre__piece_unspent(queue->first);
         piece && count < GYRE__MOST_EXTENTS && len < most;
         piece = gyre__piece_unspent(piece->next)) {
        disk->extents[count] = extent_of(piece, most - len);
        len += disk->extents[count++].len;
    }
    disk->written = written;
    disk->gathers_until = gyre_loop_now(gyre__conn_loop(conn)) + GATHER_TIME;
    start(disk, (struct gyre__disk_request){.extents = disk->extents,
                                            .extent_count = count,
                                            .syncs = sync_is_due_after(disk, len)});
}

void gyre__disk_follow_up(gyre_conn *conn) {
    struct gyre__disk *disk = conn->parts->disk;
    if (!gyre__conn_has_ended(conn) && conn->sender == GYRE__SENDER_FREE &&
        sync_is_due_after(disk, 0)) {
        start(disk, (struct gyre__disk_request){.syncs = true});
    }
    set_resting(disk, writes(conn) && gyre__conn_is_not_shut(conn) && !disk->is_busy &&
                          !gyre__conn_has_unsent(conn));
}

void gyre__disk_close(gyre_conn *conn) {
    struct gyre__disk *disk = conn->parts->disk;
    bool keeps_its_word = !conn->resets || conn->cause == GYRE__END_CUT;
    gyre_timer_stop(gyre__conn_loop(conn), &disk->gather_timer);
    drop_read_ahead(disk);
    conn->rescues = false;
    start(disk, (struct gyre__disk_request){
                    .syncs = disk->is_synced && disk->is_dirty && keeps_its_word, .closes = true});
    conn->handle.fd = -1;
}

int gyre_conn_sync(gyre_conn *conn, gyre_written_fn *done, void *data) {
    struct gyre__disk *disk = GYRE__PART(conn, disk);
    if (!disk || !writes(conn)) {
        return gyre__invalid("only a file that is being written can be synced");
    }
    if (gyre__conn_stack(conn) && done) {
        return gyre__invalid("a file with filters is synced when it closes, so done must be NULL");
    }
    if (!gyre__conn_is_not_shut(conn)) {
        return -EPIPE;
    }
    if (!gyre__conn_stack(conn)) {
        struct sync *sync = malloc(sizeof *sync);
        if (!sync) {
            return -ENOMEM;
        }
        *sync = (struct sync){.position = conn->bytes_sent + gyre__queue_size(conn->queue),
                              .receipt = {done, data}};
        gyre__list_append(&disk->waiting, &sync->link);
    }
    disk->is_synced = disk->is_dirty = true;
    gyre__conn_unsettle(conn);
    return 0;
}

static void report(gyre_conn *conn, struct gyre__link *syncs, int error) {
    for (struct gyre__link *link; (link = gyre__list_pop(syncs));) {
        struct gyre__receipt receipt = sync_of(link)->receipt;
        free(sync_of(link));
        if (receipt.done) {
            GYRE__TIMED(gyre__conn_loop(conn), "written", receipt.done,
                        receipt.done(conn, receipt.data, error));
        }
    }
}

void gyre__disk_report_syncs(gyre_conn *conn) {
    struct gyre__disk *disk = conn->parts->disk;
    report(conn, &disk->succeeded, 0);
    if (conn->handle.fd < 0) {
        report(conn, &disk->waiting,
               conn->cause == GYRE__END_ERROR ? -(int)conn->error_number : -ECANCELED);
    }
}
