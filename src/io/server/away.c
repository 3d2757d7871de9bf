/* On each loop that has some of the connections, a branch stands in for the listener. Only messages
 * pass between them: a new stage goes out to the branches, and the count of endings comes home. */
#include "io/server/away.h"
#include "io/conn/state/conn.h"

#include <pthread.h>
#include <stdlib.h>

struct gyre__away {
    struct gyre__owner_ops branch_ops;
    void (*on_draining)(gyre_conn *conn);
    gyre_loop *home_loop; /* retained */

    pthread_mutex_t lock;     /* for all below, and for the branches' counts and links */
    struct gyre__owner *home; /* NULL once closed */
    uint8_t stage;
    size_t endings; /* that home has yet to hear of; unless 0, the report is on its way */
    struct gyre__message report;
    struct gyre__link branches;
};

struct branch {
    struct gyre__member_owner members; /* its stage belongs to the branch's loop */
    struct gyre__away *away;
    gyre_loop *loop; /* retained */
    struct gyre__link link;
    size_t count; /* of connections that are there or on their way */
    struct gyre__message news;
    bool expects_news;
};

static struct branch *branch_of(struct gyre__owner *owner) {
    return GYRE__OWNER(owner, struct branch, members.owner);
}

/* Frees whatever has gone out of use. `branch` may be NULL. */
static void unlock(struct gyre__away *away, struct branch *branch) {
    if (branch && branch->count == 0 && !branch->expects_news) {
        gyre__unlink(&branch->link);
        gyre__loop_release(branch->loop);
        free(branch);
    }
    bool is_unused = !away->home && gyre__list_empty(&away->branches);
    pthread_mutex_unlock(&away->lock);
    if (is_unused) {
        pthread_mutex_destroy(&away->lock);
        gyre__loop_release(away->home_loop);
        free(away);
    }
}

/* ---- On a branch's loop ---- */

static void take_news(gyre_loop *loop, struct gyre__message *message) {
    struct branch *branch = GYRE__OWNER(message, struct branch, news);
    struct gyre__handle *conns = gyre__loop_attached(loop, GYRE__ATTACHED_CONNS);
    pthread_mutex_lock(&branch->away->lock);
    branch->members.owner.stage = branch->away->stage;
    branch->expects_news = false;
    unlock(branch->away, branch);
    if (conns) {
        gyre__owner_has_news(GYRE__OWNER(conns, struct gyre__conns, handle));
    }
}

static void moved_on(struct gyre__owner *owner) {
    struct branch *branch = branch_of(owner);
    pthread_mutex_lock(&branch->away->lock);
    branch->count--;
    unlock(branch->away, branch);
}

static void left(struct gyre__owner *owner) {
    struct branch *branch = branch_of(owner);
    struct gyre__away *away = branch->away;
    pthread_mutex_lock(&away->lock);
    if (away->endings++ == 0) {
        (void)gyre__loop_hand_over(away->home_loop, &away->report, NULL);
    }
    branch->count--;
    unlock(away, branch);
}

static int follow(struct gyre__owner **out, struct gyre__owner *owner, gyre_loop *to) {
    return gyre__away_follow(out, branch_of(owner)->away, to);
}

/* With the lock held. NULL without memory. */
static struct branch *branch_on(struct gyre__away *away, gyre_loop *loop) {
    for (struct gyre__link *link = away->branches.next; link != &away->branches;
         link = link->next) {
        if (GYRE__OWNER(link, struct branch, link)->loop == loop) {
            return GYRE__OWNER(link, struct branch, link);
        }
    }
    struct branch *branch = malloc(sizeof *branch);
    if (branch) {
        *branch = (struct branch){
            .members = {{.ops = &away->branch_ops, .stage = away->stage, .awaits_departures = true},
                        away->on_draining},
            .away = away,
            .loop = loop,
            .news.deliver = take_news,
        };
        gyre__loop_retain(loop);
        gyre__list_append(&away->branches, &branch->link);
    }
    return branch;
}

int gyre__away_follow(struct gyre__owner **out, struct gyre__away *away, gyre_loop *to) {
    pthread_mutex_lock(&away->lock);
    struct branch *branch = branch_on(away, to);
    if (branch) {
        branch->count++;
        *out = &branch->members.owner;
    }
    pthread_mutex_unlock(&away->lock);
    return branch ? 0 : -ENOMEM;
}

/* ---- On the listener's loop ---- */

/* The listener outlives its connections unless its loop is freed, which delivers this first. */
static void take_report(gyre_loop *loop, struct gyre__message *message) {
    (void)loop;
    struct gyre__away *away = GYRE__OWNER(message, struct gyre__away, report);
    pthread_mutex_lock(&away->lock);
    struct gyre__owner *home = away->home;
    size_t endings = away->endings;
    away->endings = 0;
    pthread_mutex_unlock(&away->lock);
    for (; endings > 0; endings--) {
        home->ops->left(home);
    }
}

struct gyre__away *gyre__away_new(gyre_loop *loop, struct gyre__member_owner *home) {
    struct gyre__away *away = malloc(sizeof *away);
    if (!away) {
        return NULL;
    }
    *away = (struct gyre__away){
        .branch_ops = {home->owner.ops->settle, left, follow, moved_on},
        .on_draining = home->on_draining,
        .home_loop = loop,
        .home = &home->owner,
        .stage = home->owner.stage,
        .report.deliver = take_report,
    };
    gyre__loop_retain(loop);
    pthread_mutex_init(&away->lock, NULL);
    gyre__list_init(&away->branches);
    return away;
}

void gyre__away_raise_stage(struct gyre__away *away, uint8_t stage) {
    if (!away) {
        return;
    }
    pthread_mutex_lock(&away->lock);
    bool is_news = stage > away->stage;
    away->stage = is_news ? stage : away->stage;
    for (struct gyre__link *link = away->branches.next; is_news && link != &away->branches;
         link = link->next) {
        struct branch *branch = GYRE__OWNER(link, struct branch, link);
        branch->expects_news =
            branch->expects_news || gyre__loop_hand_over(branch->loop, &branch->news, NULL) == 0;
    }
    pthread_mutex_unlock(&away->lock);
}

void gyre__away_close(struct gyre__away *away) {
    if (away) {
        pthread_mutex_lock(&away->lock);
        away->home = NULL;
        unlock(away, NULL);
    }
}
