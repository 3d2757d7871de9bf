/* Every change to the table goes in the next batch: outcomes and renewals first, then a claim for
 * the places that are free, then the time of the next job. The table's index is the queue, so the
 * wheel holds only that one time, and the end of each lease. */
#include "dispatcher.h"
#include "flags.h"
#include "log.h"
#include "table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_RETRY_DELAY GYRE_SEC(1)
#define LONGEST_RETRY_DELAY GYRE_SEC(3600)
#define LONGEST_SLEEP GYRE_SEC(30) /* well within the ten minutes that the table notifies of */
#define FIRST_LOCK_DELAY GYRE_MS(20)
#define LONGEST_LOCK_DELAY GYRE_SEC(1)
#define LAST_BATCH_TIME GYRE_SEC(2) /* to record outcomes once a drain is cut short */

enum {
    MAX_RUNNING_BYTES = 32 << 20, /* no further job is claimed beyond this */
};

enum outcome {
    RUNNING,
    DELIVERED,
    FAILED,      /* counts towards giving up */
    UNSENDABLE,  /* given up at once */
    INTERRUPTED, /* by this instance, so another may try at once */
};

enum queued {
    QUEUED_NOTHING,
    QUEUED_RENEWAL,
    QUEUED_OUTCOME,
};

struct attempt {
    TAILQ_ENTRY(attempt) link;
    struct dispatcher *dispatcher;
    char *id, *lease;
    size_t number, size;
    struct post post;
    enum outcome outcome;
    enum queued queued; /* in the batch that is under way */

    /* When the batch that took or renewed the lease was sent. The database counts from a later
     * moment, so the lease ends here before it does there, whatever the two clocks show. */
    gyre_ns leased_at;
    gyre_timer lease_end;
    gyre_ns write_at; /* when its row next needs a batch */
};

static gyre_ns earlier(gyre_ns a, gyre_ns b) {
    return a < b ? a : b;
}

/* ---- When to send the next batch ---- */

/* Outcomes that wait for a locked row take no place, up to as many again. */
static size_t free_places(const struct dispatcher *dispatcher) {
    if (dispatcher->draining || dispatcher->running_bytes >= MAX_RUNNING_BYTES) {
        return 0;
    }
    size_t places = dispatcher->concurrency - dispatcher->running_count;
    size_t records = 2 * dispatcher->concurrency - dispatcher->attempt_count;
    return places < records ? places : records;
}

static void plan_next_batch(struct dispatcher *dispatcher) {
    if (!database_is_idle(&dispatcher->db)) {
        return;
    }
    gyre_ns time = free_places(dispatcher) > 0 ? dispatcher->look_at : GYRE_NEVER;
    const struct attempt *attempt;
    TAILQ_FOREACH (attempt, &dispatcher->attempts, link) {
        time = earlier(time, attempt->write_at);
    }
    gyre_timer_start_at(dispatcher->loop, &dispatcher->wake, time);
}

static void look_by(struct dispatcher *dispatcher, gyre_ns database_time) {
    dispatcher->look_at = earlier(dispatcher->look_at, database_time - dispatcher->db_clock_lead);
}

static void on_notification(void *data, const char *payload) {
    look_by(data, table_read_notification(payload));
    plan_next_batch(data);
}

/* ---- One attempt ---- */

/* Up to a tenth more at random, so that jobs which failed together spread out. */
static gyre_ns retry_delay(const struct attempt *attempt) {
    if (attempt->outcome == INTERRUPTED) {
        return 0;
    }
    if (attempt->outcome == UNSENDABLE || attempt->number >= attempt->dispatcher->max_attempts) {
        return GYRE_NEVER;
    }
    gyre_ns delay = FIRST_RETRY_DELAY;
    for (size_t i = 1; i < attempt->number && delay < LONGEST_RETRY_DELAY; i++) {
        delay = earlier(2 * delay, LONGEST_RETRY_DELAY);
    }
    /* The lease is a random UUID. */
    long random_byte = strtol((char[]){attempt->lease[0], attempt->lease[1], '\0'}, NULL, 16);
    return delay + delay / 10 * random_byte / 256;
}

/* `error` is NULL if the request has set its own. */
static void end_attempt(struct attempt *attempt, enum outcome outcome, const char *error) {
    struct dispatcher *dispatcher = attempt->dispatcher;
    if (error) {
        (void)snprintf(attempt->post.error, sizeof attempt->post.error, "%s", error);
    }
    attempt->outcome = outcome;
    attempt->write_at = 0;
    dispatcher->running_count--;
    dispatcher->running_bytes -= attempt->size;
    gyre_timer_stop(dispatcher->loop, &attempt->lease_end);
    gyre_timer_start(dispatcher->loop, &dispatcher->wake, 0);
    if (outcome != DELIVERED) {
        log_line("job '%.200s', attempt %zu%s: %s", attempt->id, attempt->number,
                 retry_delay(attempt) == GYRE_NEVER ? " (the last)" : "", attempt->post.error);
    }
}

static void on_post_done(struct post *post, bool accepted) {
    end_attempt(post->data, accepted ? DELIVERED : FAILED, NULL);
}

static void interrupt(struct attempt *attempt, const char *why) {
    post_cancel(&attempt->dispatcher->poster, &attempt->post);
    end_attempt(attempt, INTERRUPTED, why);
}

/* Another instance may now claim the job, and the receiver must not have it from both at once. */
static void on_lease_end(gyre_loop *loop, gyre_timer *timer) {
    (void)loop;
    interrupt(timer->data, "the lease could not be renewed in time");
}

static void note_lease(struct attempt *attempt) {
    struct dispatcher *dispatcher = attempt->dispatcher;
    attempt->leased_at = dispatcher->batch_sent_at;
    attempt->write_at = attempt->leased_at + dispatcher->lease_time / 3;
    gyre_timer_start_at(dispatcher->loop, &attempt->lease_end,
                        attempt->leased_at + dispatcher->lease_time);
}

static bool lease_is_over(const struct attempt *attempt, gyre_ns now) {
    return now >= attempt->leased_at + attempt->dispatcher->lease_time;
}

static void start_attempt(struct dispatcher *dispatcher, const struct claimed_job *job) {
    struct attempt *attempt = malloc(sizeof *attempt);
    char *id = strdup(job->id), *lease = strdup(job->lease);
    if (!attempt || !id || !lease) {
        die("out of memory");
    }
    *attempt = (struct attempt){
        .dispatcher = dispatcher,
        .id = id,
        .lease = lease,
        .number = job->attempt,
        .size = job->size,
        .post.data = attempt,
    };
    TAILQ_INSERT_TAIL(&dispatcher->attempts, attempt, link);
    dispatcher->attempt_count++;
    dispatcher->running_count++;
    dispatcher->running_bytes += job->size;
    gyre_timer_init(&attempt->lease_end, on_lease_end, attempt);
    note_lease(attempt);

    struct post_request request = {job->url, job->id, job->content_type, job->body};
    if (job->too_large) {
        end_attempt(attempt, UNSENDABLE, "the job is larger than " TABLE_MAX_JOB_MIB " MiB");
    } else if (dispatcher->cut_short) {
        end_attempt(attempt, INTERRUPTED, "the instance was stopped");
    } else if (lease_is_over(attempt, gyre_loop_now(dispatcher->loop))) {
        end_attempt(attempt, INTERRUPTED, "claiming the job took longer than the lease");
    } else if (!post_start(&dispatcher->poster, &attempt->post, &request)) {
        end_attempt(attempt, UNSENDABLE, NULL);
    }
}

static void forget(struct dispatcher *dispatcher, struct attempt *attempt) {
    TAILQ_REMOVE(&dispatcher->attempts, attempt, link);
    dispatcher->attempt_count--;
    free(attempt->id);
    free(attempt->lease);
    free(attempt);
}

/* ---- One batch ---- */

static void stop_if_drained(struct dispatcher *dispatcher) {
    if (dispatcher->draining && dispatcher->attempt_count == 0 && !dispatcher->batch_claims) {
        gyre_loop_stop(dispatcher->loop);
    }
}

/* Returns whether the row was locked. */
static bool take_change(struct attempt *attempt, enum row_change change, gyre_ns now) {
    struct dispatcher *dispatcher = attempt->dispatcher;
    if (change == ROW_LOCKED) {
        attempt->write_at = now + earlier(dispatcher->lock_delay, dispatcher->lease_time / 6);
        /* A long transaction may cost a second delivery, but never all of the places. */
        if (attempt->outcome != RUNNING && lease_is_over(attempt, now) &&
            dispatcher->attempt_count > dispatcher->concurrency) {
            forget(dispatcher, attempt);
        }
        return true;
    }
    if (attempt->queued == QUEUED_OUTCOME) {
        forget(dispatcher, attempt);
    } else if (attempt->outcome == RUNNING && change == ROW_CHANGED) {
        note_lease(attempt);
    } else if (attempt->outcome == RUNNING) {
        /* The job was cancelled, perhaps by its own receiver, which is left to finish. */
        attempt->write_at = GYRE_NEVER;
        gyre_timer_stop(dispatcher->loop, &attempt->lease_end);
    }
    return false;
}

/* Returns whether due jobs were left although there was a place for them. */
static bool take_claim(struct dispatcher *dispatcher, const PGresult *claimed,
                       const PGresult *outlook_result, gyre_ns now) {
    struct outlook outlook = table_read_outlook(outlook_result);
    /* An answer that took long may have waited to be read. Looking too soon does no harm. */
    dispatcher->db_clock_lead = outlook.now - earlier(now, dispatcher->batch_sent_at + GYRE_MS(50));
    look_by(dispatcher, outlook.next);
    if (outlook.overdue) {
        dispatcher->look_at = earlier(dispatcher->look_at, now + dispatcher->lock_delay);
    }
    for (int row = 0; row < PQntuples(claimed); row++) {
        struct claimed_job job = table_read_claimed(claimed, row);
        start_attempt(dispatcher, &job);
    }
    return outlook.overdue && PQntuples(claimed) == 0;
}

static void on_batch_done(void *data, PGresult *const *results) {
    struct dispatcher *dispatcher = data;
    gyre_ns now = gyre_loop_now(dispatcher->loop);
    bool met_lock = false;
    for (struct attempt *attempt = TAILQ_FIRST(&dispatcher->attempts), *next; attempt;
         attempt = next) {
        next = TAILQ_NEXT(attempt, link);
        if (attempt->queued != QUEUED_NOTHING) {
            met_lock |= take_change(attempt, table_read_change(*results++), now);
        }
    }
    if (dispatcher->batch_claims) {
        dispatcher->batch_claims = false;
        met_lock |= take_claim(dispatcher, results[0], results[1], now);
    }
    dispatcher->lock_delay =
        met_lock ? earlier(2 * dispatcher->lock_delay, LONGEST_LOCK_DELAY) : FIRST_LOCK_DELAY;

    if (dispatcher->db_failure[0]) {
        dispatcher->db_failure[0] = '\0';
        database_reset_backoff(&dispatcher->db);
        log_line("database: working again");
    }
    plan_next_batch(dispatcher);
    stop_if_drained(dispatcher);
}

/* A renewal goes a little early if there is a batch anyway, so that renewals come to share one. */
static enum queued queue_change(const struct attempt *attempt, gyre_ns now) {
    struct database *db = &attempt->dispatcher->db;
    gyre_ns lease_time = attempt->dispatcher->lease_time;
    if (attempt->write_at > now + (attempt->outcome == RUNNING ? lease_time / 12 : 0)) {
        return QUEUED_NOTHING;
    }
    if (attempt->outcome == RUNNING) {
        table_queue_renewal(db, attempt->id, attempt->lease, lease_time);
        return QUEUED_RENEWAL;
    }
    if (attempt->outcome == DELIVERED) {
        table_queue_success(db, attempt->id, attempt->lease);
    } else {
        table_queue_failure(db, attempt->id, attempt->lease, attempt->post.error,
                            retry_delay(attempt));
    }
    return QUEUED_OUTCOME;
}

static void send_batch(gyre_loop *loop, gyre_timer *timer) {
    struct dispatcher *dispatcher = timer->data;
    if (!database_is_idle(&dispatcher->db)) {
        return;
    }
    dispatcher->batch_sent_at = gyre_loop_now(loop);
    struct attempt *attempt;
    TAILQ_FOREACH (attempt, &dispatcher->attempts, link) {
        attempt->queued = queue_change(attempt, dispatcher->batch_sent_at);
    }
    size_t places = free_places(dispatcher);
    dispatcher->batch_claims = places > 0;
    if (dispatcher->batch_claims) {
        dispatcher->look_at = GYRE_NEVER;
        table_queue_claim(&dispatcher->db, places, MAX_RUNNING_BYTES - dispatcher->running_bytes,
                          dispatcher->lease_time);
        table_queue_outlook(&dispatcher->db, LONGEST_SLEEP);
    }
    database_commit(&dispatcher->db, on_batch_done);
}

/* ---- The connection comes and goes ---- */

static void on_set_up(void *data, PGresult *const *results) {
    (void)results;
    struct dispatcher *dispatcher = data;
    if (!dispatcher->was_ready) {
        dispatcher->was_ready = true;
        printf("ready\n");
        (void)fflush(stdout);
    }
    dispatcher->look_at = 0; /* whatever was notified meanwhile is lost */
    plan_next_batch(dispatcher);
}

static void on_connected(void *data) {
    struct dispatcher *dispatcher = data;
    table_queue_set_up(&dispatcher->db);
    database_commit(&dispatcher->db, on_set_up);
}

/* Outcomes are kept and sent again, which is harmless. A claim that did commit just runs out. */
static void on_database_failure(void *data, const char *why) {
    struct dispatcher *dispatcher = data;
    if (!dispatcher->was_ready) {
        die("cannot use the database: %s", why);
    }
    if (strcmp(why, dispatcher->db_failure) != 0) {
        (void)snprintf(dispatcher->db_failure, sizeof dispatcher->db_failure, "%s", why);
        log_line("database: %s (trying again)", why);
    }
    dispatcher->batch_claims = false;
    stop_if_drained(dispatcher);
}

/* ---- Starting and stopping ---- */

static void on_drain_deadline(gyre_loop *loop, gyre_timer *timer) {
    struct dispatcher *dispatcher = timer->data;
    if (dispatcher->cut_short) {
        gyre_loop_stop(loop);
        return;
    }
    dispatcher->cut_short = true;
    struct attempt *attempt;
    TAILQ_FOREACH (attempt, &dispatcher->attempts, link) {
        if (attempt->outcome == RUNNING) {
            interrupt(attempt, "the instance was stopped");
        }
    }
    gyre_timer_start(loop, timer, LAST_BATCH_TIME);
}

void dispatcher_open(struct dispatcher *dispatcher) {
    TAILQ_INIT(&dispatcher->attempts);
    gyre_timer_init(&dispatcher->wake, send_batch, dispatcher);
    gyre_timer_init(&dispatcher->drain_deadline, on_drain_deadline, dispatcher);
    dispatcher->lock_delay = FIRST_LOCK_DELAY;

    dispatcher->poster.on_done = on_post_done;
    size_t fitting = poster_open(&dispatcher->poster, dispatcher->loop, dispatcher->concurrency);
    if (fitting < dispatcher->concurrency) {
        log_line("the limit on open files allows a concurrency of only %zu", fitting);
        dispatcher->concurrency = fitting;
    }

    dispatcher->db.loop = dispatcher->loop;
    dispatcher->db.on_connected = on_connected;
    dispatcher->db.on_notification = on_notification;
    dispatcher->db.on_failure = on_database_failure;
    dispatcher->db.data = dispatcher;
    database_open(&dispatcher->db);
}

void dispatcher_drain(struct dispatcher *dispatcher, gyre_ns timeout) {
    if (!dispatcher->draining && dispatcher->running_count > 0) {
        log_line("stopping once the requests that are under way have ended");
    }
    gyre_timer_start(dispatcher->loop, &dispatcher->drain_deadline,
                     dispatcher->draining ? 0 : timeout);
    dispatcher->draining = true;
    stop_if_drained(dispatcher);
}

bool dispatcher_close(struct dispatcher *dispatcher) {
    if (dispatcher->attempt_count > 0) {
        log_line("the outcome of %zu jobs is not recorded, so they are sent again after the lease",
                 dispatcher->attempt_count);
    }
    for (struct attempt *attempt = TAILQ_FIRST(&dispatcher->attempts), *next; attempt;
         attempt = next) {
        next = TAILQ_NEXT(attempt, link);
        forget(dispatcher, attempt);
    }
    poster_close(&dispatcher->poster);
    return database_close(&dispatcher->db);
}
