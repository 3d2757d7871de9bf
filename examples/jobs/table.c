#include "table.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* When a job can next be claimed. The index is on this expression. */
#define READY_AT "greatest(due, not_before)"

/* Format 1. Users have it stored, so any change here needs a new number and a migration. */
#define CREATE_FORMAT_1                                                                            \
    "CREATE TABLE gyre_jobs ("                                                                     \
    "  id text PRIMARY KEY,"                                                                       \
    "  due timestamptz NOT NULL DEFAULT now(),"                                                    \
    "  url text NOT NULL,"                                                                         \
    "  body text NOT NULL DEFAULT '',"                                                             \
    "  content_type text NOT NULL DEFAULT 'application/json',"                                     \
    "  attempts integer NOT NULL DEFAULT 0,"                                                       \
    "  last_error text,"                                                                           \
    "  failed boolean NOT NULL DEFAULT false,"                                                     \
    "  not_before timestamptz,"                                                                    \
    "  lease uuid,"                                                                                \
    "  CONSTRAINT gyre_jobs_format_1 CHECK (true)"                                                 \
    ") WITH (autovacuum_vacuum_scale_factor = 0.02);"                                              \
    "CREATE INDEX gyre_jobs_ready ON gyre_jobs (" READY_AT ") WHERE NOT failed;"                   \
                                                                                                   \
    "CREATE OR REPLACE FUNCTION gyre_jobs_reset() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"    \
    "  NEW.attempts := 0; NEW.last_error := NULL; NEW.failed := false;"                            \
    "  IF NEW.lease IS NULL THEN NEW.not_before := NULL; END IF;"                                  \
    "  RETURN NEW;"                                                                                \
    "END $$;"                                                                                      \
    "CREATE TRIGGER gyre_jobs_moved BEFORE UPDATE OF due, url, body, content_type ON gyre_jobs"    \
    "  FOR EACH ROW WHEN (OLD.failed OR OLD.due <> NEW.due OR OLD.url <> NEW.url"                  \
    "    OR OLD.body <> NEW.body OR OLD.content_type <> NEW.content_type)"                         \
    "  EXECUTE FUNCTION gyre_jobs_reset();"                                                        \
                                                                                                   \
    "CREATE OR REPLACE FUNCTION gyre_jobs_notify() RETURNS trigger LANGUAGE plpgsql AS $$"         \
    "DECLARE ready timestamptz := greatest(NEW.due, NEW.not_before); BEGIN"                        \
    "  PERFORM pg_notify('gyre_jobs', CASE WHEN ready <= clock_timestamp() THEN '0'"               \
    "    ELSE floor(extract(epoch FROM ready))::bigint::text END);"                                \
    "  RETURN NULL;"                                                                               \
    "END $$;"                                                                                      \
    "CREATE TRIGGER gyre_jobs_added AFTER INSERT ON gyre_jobs"                                     \
    "  FOR EACH ROW WHEN (NEW.due < clock_timestamp() + interval '10 minutes')"                    \
    "  EXECUTE FUNCTION gyre_jobs_notify();"                                                       \
    "CREATE TRIGGER gyre_jobs_sooner AFTER UPDATE ON gyre_jobs"                                    \
    "  FOR EACH ROW WHEN (NOT NEW.failed AND greatest(NEW.due, NEW.not_before) <"                  \
    "    least(clock_timestamp() + interval '10 minutes',"                                         \
    "          CASE WHEN NOT OLD.failed THEN greatest(OLD.due, OLD.not_before) END))"              \
    "  EXECUTE FUNCTION gyre_jobs_notify();"

/* Instances that start together take turns; the lock's number is "gyrejobs" in ASCII. Where the
 * table exists, this needs no right to create anything and locks no table. */
static const char create_or_check[] =
    "DO $do$ DECLARE format text; BEGIN"
    "  PERFORM pg_advisory_xact_lock(x'677972656a6f6273'::bigint);"
    "  IF to_regclass('gyre_jobs') IS NULL THEN " CREATE_FORMAT_1 " END IF;"
    "  SELECT max(substring(conname FROM '^gyre_jobs_format_([0-9]+)$')) INTO format"
    "    FROM pg_constraint WHERE conrelid = to_regclass('gyre_jobs');"
    "  IF format IS NULL THEN"
    "    RAISE 'there is a table gyre_jobs that gyre-jobs did not make; rename or drop it';"
    "  ELSIF format <> '1' THEN"
    "    RAISE 'the table gyre_jobs has format %, which needs a newer gyre-jobs', format;"
    "  END IF;"
    "END $do$";

static const char *const set_up[] = {
    /* Whatever the server's default: the statements below count on seeing the latest rows. */
    "SET transaction_isolation = 'read committed'",
    "SET default_transaction_isolation = 'read committed'",
    /* A database in SQL_ASCII holds any bytes, and would refuse to send some of them as UTF-8. */
    ("SELECT set_config('client_encoding', CASE current_setting('server_encoding')"
     "  WHEN 'SQL_ASCII' THEN 'SQL_ASCII' ELSE 'UTF8' END, false)"),
    /* The server gives up before the instance does, so abandoned sessions do not pile up. */
    "SET lock_timeout = '15s'",
    /* An instance that vanishes in the middle of a batch does not keep its rows locked. */
    "SET tcp_user_timeout = '20s'",
    /* Plan once, and for the indexes: a table that is empty now may soon have a million rows. */
    "SET plan_cache_mode = force_generic_plan",
    "SET enable_seqscan = off",
    "SET enable_bitmapscan = off",
    "SET enable_sort = off",
    "SET jit = off",
    create_or_check,
    "LISTEN gyre_jobs",
};

#define MICROSECONDS(parameter) parameter "::bigint * interval '1 microsecond'"

/* octet_length does not fetch a large value, so a job that is too large is never read. */
#define JOB_SIZE                                                                                   \
    "(octet_length(id)::bigint + octet_length(url) + octet_length(content_type) +"                 \
    " octet_length(body))"
#define FITS JOB_SIZE " <= " TABLE_MAX_JOB_MIB " << 20"
#define IF_IT_FITS(value) "CASE WHEN " FITS " THEN " value " END"

#define WITH_HELD_ROW                                                                              \
    "WITH held AS ("                                                                               \
    "  SELECT id, attempts = 0 AS moved FROM gyre_jobs"                                            \
    "  WHERE id = $1 AND lease = $2 FOR UPDATE SKIP LOCKED),"
#define RELEASE_IF_MOVED                                                                           \
    "released AS (UPDATE gyre_jobs SET lease = NULL, not_before = NULL"                            \
    "  WHERE id = (SELECT id FROM held WHERE moved)),"
#define SELECT_CHANGE                                                                              \
    "SELECT CASE WHEN EXISTS (SELECT FROM held) THEN 'changed'"                                    \
    "  WHEN EXISTS (SELECT FROM gyre_jobs WHERE id = $1 AND lease = $2) THEN 'locked'"             \
    "  ELSE 'gone' END"

/* The claim and the outlook both compare with now(), the start of their transaction, so no job
 * falls between them. */
/* clang-format off */
static const struct {
    const char *name, *sql;
} statements[] = {
    {"claim",
     "WITH candidates AS ("
     "  SELECT id, coalesce(" IF_IT_FITS(JOB_SIZE) ", 0) AS size FROM gyre_jobs"
     "  WHERE NOT failed AND " READY_AT " <= now()"
     "  ORDER BY " READY_AT " LIMIT $1 FOR UPDATE SKIP LOCKED),"
     "totals AS ("
     "  SELECT id, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS before FROM candidates),"
     "claimed AS ("
     "  UPDATE gyre_jobs SET lease = gen_random_uuid(), attempts = greatest(attempts, 0) + 1,"
     "    not_before = clock_timestamp() + " MICROSECONDS("$3")
     "  WHERE id = ANY (ARRAY(SELECT id FROM totals WHERE before < $2)) RETURNING *)"
     "SELECT id, lease, attempts, " IF_IT_FITS(JOB_SIZE) ", " IF_IT_FITS("url") ","
     "  " IF_IT_FITS("content_type") ", " IF_IT_FITS("body") " FROM claimed ORDER BY due"},

    {"outlook",
     "SELECT (extract(epoch FROM clock_timestamp()) * 1e6)::bigint,"
     "  (extract(epoch FROM least(now() + " MICROSECONDS("$1") ","
     "    (SELECT " READY_AT " FROM gyre_jobs WHERE NOT failed AND " READY_AT " > now()"
     "     ORDER BY 1 LIMIT 1))) * 1e6)::bigint,"
     "  (SELECT " READY_AT " FROM gyre_jobs WHERE NOT failed ORDER BY 1 LIMIT 1) <= now()"},

    {"renewal",
     WITH_HELD_ROW
     "renewed AS (UPDATE gyre_jobs SET not_before = clock_timestamp() + " MICROSECONDS("$3")
     "  WHERE id = (SELECT id FROM held))"
     SELECT_CHANGE},

    {"success",
     WITH_HELD_ROW
     RELEASE_IF_MOVED
     "deleted AS (DELETE FROM gyre_jobs WHERE id = (SELECT id FROM held WHERE NOT moved))"
     SELECT_CHANGE},

    {"failure",
     WITH_HELD_ROW
     RELEASE_IF_MOVED
     "noted AS (UPDATE gyre_jobs SET lease = NULL, last_error = $3, failed = $4,"
     "    not_before = CASE WHEN NOT $4 THEN clock_timestamp() + " MICROSECONDS("$5") " END"
     "  WHERE id = (SELECT id FROM held WHERE NOT moved))"
     SELECT_CHANGE},
};
/* clang-format on */

struct number {
    char text[24];
};

static struct number number(int64_t value) {
    struct number out;
    (void)snprintf(out.text, sizeof out.text, "%" PRId64, value);
    return out;
}

static struct number microseconds(gyre_ns duration) {
    return number((duration + GYRE_US(1) - 1) / GYRE_US(1));
}

static int64_t number_at(const PGresult *result, int row, int column) {
    return strtoll(PQgetvalue(result, row, column), NULL, 10);
}

void table_queue_set_up(struct database *db) {
    for (size_t i = 0; i < sizeof set_up / sizeof *set_up; i++) {
        database_queue_sql(db, set_up[i]);
    }
    for (size_t i = 0; i < sizeof statements / sizeof *statements; i++) {
        database_queue_prepare(db, statements[i].name, statements[i].sql);
    }
}

/* Any session may notify, so a payload that is no time means only "look now". */
gyre_ns table_read_notification(const char *payload) {
    long long seconds = strtoll(payload, NULL, 10);
    return seconds > 0 && seconds <= UINT32_MAX ? GYRE_SEC(seconds) : 0;
}

void table_queue_claim(struct database *db, size_t count, size_t bytes, gyre_ns lease_time) {
    struct number most = number((int64_t)count), budget = number((int64_t)bytes);
    struct number time = microseconds(lease_time);
    database_queue_prepared(db, "claim", (const char *[]){most.text, budget.text, time.text, NULL});
}

struct claimed_job table_read_claimed(const PGresult *result, int row) {
    return (struct claimed_job){
        .id = PQgetvalue(result, row, 0),
        .lease = PQgetvalue(result, row, 1),
        .attempt = (size_t)number_at(result, row, 2),
        .size = (size_t)number_at(result, row, 3),
        .too_large = PQgetisnull(result, row, 3),
        .url = PQgetvalue(result, row, 4),
        .content_type = PQgetvalue(result, row, 5),
        .body = PQgetvalue(result, row, 6),
    };
}

void table_queue_outlook(struct database *db, gyre_ns horizon) {
    struct number time = microseconds(horizon);
    database_queue_prepared(db, "outlook", (const char *[]){time.text, NULL});
}

struct outlook table_read_outlook(const PGresult *result) {
    return (struct outlook){
        .now = GYRE_US(number_at(result, 0, 0)),
        .next = GYRE_US(number_at(result, 0, 1)),
        .overdue = strcmp(PQgetvalue(result, 0, 2), "t") == 0,
    };
}

void table_queue_renewal(struct database *db, const char *id, const char *lease,
                         gyre_ns lease_time) {
    struct number time = microseconds(lease_time);
    database_queue_prepared(db, "renewal", (const char *[]){id, lease, time.text, NULL});
}

void table_queue_success(struct database *db, const char *id, const char *lease) {
    database_queue_prepared(db, "success", (const char *[]){id, lease, NULL});
}

void table_queue_failure(struct database *db, const char *id, const char *lease, const char *error,
                         gyre_ns retry_delay) {
    bool give_up = retry_delay == GYRE_NEVER;
    struct number delay = microseconds(give_up ? 0 : retry_delay);
    const char *const values[] = {id, lease, error, give_up ? "true" : "false", delay.text, NULL};
    database_queue_prepared(db, "failure", values);
}

enum row_change table_read_change(const PGresult *result) {
    const char *change = PQgetvalue(result, 0, 0);
    if (strcmp(change, "changed") == 0) {
        return ROW_CHANGED;
    }
    return strcmp(change, "locked") == 0 ? ROW_LOCKED : ROW_GONE;
}
