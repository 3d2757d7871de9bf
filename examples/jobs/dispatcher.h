/* Claims jobs as they fall due, posts them, keeps their leases, and records how they ended. */
#ifndef JOBS_DISPATCHER_H
#define JOBS_DISPATCHER_H

#include "database.h"
#include "post.h"

#include <sys/queue.h>

struct attempt;

struct dispatcher {
    gyre_loop *loop;
    size_t concurrency;
    size_t max_attempts;
    gyre_ns lease_time;
    struct database db;   /* set its conninfo */
    struct poster poster; /* set its timeout, proxy and ca_file */

    /* The rest is private, and starts as zeroes. */
    TAILQ_HEAD(, attempt) attempts; /* from their claim until their outcome is recorded */
    size_t attempt_count, running_count, running_bytes;

    gyre_timer wake;    /* for the next batch */
    gyre_ns look_at;    /* when a job may next be there to claim */
    gyre_ns lock_delay; /* before the next try at rows that are locked */
    gyre_ns db_clock_lead;
    gyre_ns batch_sent_at;
    bool batch_claims;

    bool was_ready, draining, cut_short;
    gyre_timer drain_deadline;
    char db_failure[512]; /* the one logged last; empty while all is well */
};

/* Call it with the public fields set, before any thread is made. It prints "ready" once the table
 * is there, and ends the program if the database fails before that. */
void dispatcher_open(struct dispatcher *dispatcher);

/* Claims no more jobs, and stops the loop once every outcome is recorded. Requests that still run
 * after `timeout` are broken off, and their jobs handed back. A second call ends that wait. */
void dispatcher_drain(struct dispatcher *dispatcher, gyre_ns timeout);

/* Call it when the loop has stopped. Returns as database_close does. */
bool dispatcher_close(struct dispatcher *dispatcher);

#endif
