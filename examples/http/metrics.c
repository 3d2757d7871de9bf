/* A loop's statistics can be read only on its own thread. So a scrape posts to every loop, each
 * pins its figures to a shared board, and the last one posts back to the loop that asked. */
#include "metrics.h"
#include "prometheus.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

/* During a drain, a loop that has finished before the others never answers. */
#define PATIENCE GYRE_SEC(1)

static struct {
    gyre_group *group;
    pthread_mutex_t lock;
    gyre_stats *stats; /* one for each loop */
} board = {.lock = PTHREAD_MUTEX_INITIALIZER};

struct scrape {
    atomic_size_t unanswered;
    atomic_int owners; /* the round of posts, and the delayed call */
    gyre_loop *home;
    uint64_t conn_id;
    uint64_t call_id;
    metrics_fn *done;
};

int metrics_init(gyre_group *group) {
    board.group = group;
    board.stats = calloc(gyre_group_size(group), sizeof *board.stats);
    return board.stats ? 0 : -ENOMEM;
}

void metrics_free(void) {
    free(board.stats);
}

static void release(void *data) {
    struct scrape *scrape = data;
    if (atomic_fetch_sub(&scrape->owners, 1) == 1) {
        free(scrape);
    }
}

static void deliver(gyre_loop *loop, void *data) {
    const struct scrape *scrape = data;
    gyre_conn *conn = gyre_conn_find(loop, scrape->conn_id);
    if (conn) {
        pthread_mutex_lock(&board.lock);
        char *text = prometheus_format(board.stats, gyre_group_size(board.group));
        pthread_mutex_unlock(&board.lock);
        scrape->done(conn, text);
        free(text);
    }
}

static void all_answered(gyre_loop *loop, void *data) {
    struct scrape *scrape = data;
    if (gyre_call_cancel(loop, scrape->call_id) == 0) {
        deliver(loop, scrape);
    }
    release(scrape);
}

static void count_answer(struct scrape *scrape) {
    if (atomic_fetch_sub(&scrape->unanswered, 1) == 1 &&
        gyre_loop_post(scrape->home, all_answered, scrape) < 0) {
        release(scrape);
    }
}

static void pin_stats(gyre_loop *loop, void *data) {
    size_t index = 0;
    while (gyre_group_loop(board.group, index) != loop) {
        index++;
    }
    pthread_mutex_lock(&board.lock);
    gyre_loop_stats(&board.stats[index], loop);
    pthread_mutex_unlock(&board.lock);
    count_answer(data);
}

int metrics_collect(gyre_conn *conn, metrics_fn *done) {
    struct scrape *scrape = malloc(sizeof *scrape);
    if (!scrape) {
        return -ENOMEM;
    }
    size_t loops = gyre_group_size(board.group);
    *scrape = (struct scrape){
        .unanswered = loops + 1, /* this call counts, so that the round cannot end under it */
        .owners = 2,
        .home = gyre_conn_loop(conn),
        .conn_id = gyre_conn_id(conn),
        .done = done,
    };
    int error = gyre_call_after(&scrape->call_id, scrape->home, PATIENCE, deliver, scrape, release);
    if (error < 0) {
        free(scrape);
        return error;
    }
    for (size_t i = 0; i < loops; i++) {
        if (gyre_loop_post(gyre_group_loop(board.group, i), pin_stats, scrape) < 0) {
            atomic_fetch_sub(&scrape->unanswered, 1);
        }
    }
    count_answer(scrape);
    return 0;
}
