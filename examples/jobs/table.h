/* The table gyre_jobs: all the SQL, and how to read its results. docs/jobs.md describes the format.
 *
 * Each table_queue_ call but the first adds one statement to the database's batch. Times are by the
 * database's clock, in nanoseconds since 1970. No statement waits for a row that is locked, so a
 * program's open transaction can neither stall an instance nor deadlock with it. */
#ifndef JOBS_TABLE_H
#define JOBS_TABLE_H

#include "database.h"

/* Makes the table or checks its format, listens for new jobs, and prepares the statements below. */
void table_queue_set_up(struct database *db);

/* A time by which to look at the table, given a notification's payload. */
gyre_ns table_read_notification(const char *payload);

/* ---- Finding jobs ---- */

/* A job's id, URL, content type and body together. */
#define TABLE_MAX_JOB_MIB "16"

/* The strings last as long as the result. */
struct claimed_job {
    const char *id;
    const char *lease;
    size_t attempt; /* from 1 */
    size_t size;
    bool too_large; /* then the size is 0, and the rest are empty */
    const char *url, *content_type, *body;
};

/* Leases up to `count` due jobs, the oldest first, and stops once their sizes reach `bytes`. The
 * result has a row for each. */
void table_queue_claim(struct database *db, size_t count, size_t bytes, gyre_ns lease_time);
struct claimed_job table_read_claimed(const PGresult *result, int row);

struct outlook {
    gyre_ns now;
    gyre_ns next; /* when the next job can be claimed, or `horizon` from now if that is sooner */
    bool overdue; /* some could have been claimed already: they were locked, or did not fit */
};

void table_queue_outlook(struct database *db, gyre_ns horizon);
struct outlook table_read_outlook(const PGresult *result);

/* ---- Changing a job that was claimed ---- */

/* These change a row only while it has this lease. If the job was moved since it was claimed, the
 * last two only end the lease. A `retry_delay` of GYRE_NEVER gives the job up. */
void table_queue_renewal(struct database *db, const char *id, const char *lease,
                         gyre_ns lease_time);
void table_queue_success(struct database *db, const char *id, const char *lease);
void table_queue_failure(struct database *db, const char *id, const char *lease, const char *error,
                         gyre_ns retry_delay);

enum row_change {
    ROW_CHANGED,
    ROW_LOCKED, /* by another transaction, so try again */
    ROW_GONE,   /* deleted, or under another lease */
};

enum row_change table_read_change(const PGresult *result);

#endif
