"""gyre-jobs and its table: making it, and what programs do to its rows meanwhile."""

import time

from harness import run, wait_until
from jobs_harness import JobsTest
from postgres_server import DATABASE, SERVER, main

# An instance that missed a notification would look only after 30 seconds.
PROMPTLY = 20

FORMAT_1 = """\
id|text|t|
due|timestamp with time zone|t|now()
url|text|t|
body|text|t|''::text
content_type|text|t|'application/json'::text
attempts|integer|t|0
last_error|text|f|
failed|boolean|t|false
not_before|timestamp with time zone|f|
lease|uuid|f|"""


class Table(JobsTest):
    def last_query_time(self):
        return self.sql(
            "SELECT query_start FROM pg_stat_activity WHERE application_name = 'gyre-jobs'"
            " AND state = 'idle' AND query LIKE '%epoch%'"
        )

    def test_instances_that_start_together_make_one_table_in_format_1(self):
        self.sql("ALTER ROLE gyre SET default_transaction_isolation = serializable")
        self.addCleanup(self.sql, "ALTER ROLE gyre RESET ALL")
        # They all wait at the door, and are let in at once.
        self.sql("BEGIN; SELECT pg_advisory_xact_lock(x'677972656a6f6273'::bigint)")
        instances = [self.launch() for _ in range(4)]
        self.wait_for_rows("SELECT count(*) FROM pg_locks WHERE NOT granted", "4")
        self.sql("COMMIT")
        for instance in instances:
            self.assertEqual(instance.wait_ready().stderr(), "")
        columns = self.sql(
            "SELECT attname, atttypid::regtype, attnotnull, pg_get_expr(adbin, adrelid)"
            " FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)"
            " WHERE attrelid = 'gyre_jobs'::regclass AND attnum > 0 ORDER BY attnum"
        )
        self.assertEqual(columns, FORMAT_1)

    def test_a_dump_is_restored_and_served_by_a_role_that_may_only_change_rows(self):
        self.assertEqual(self.instance().stop(), 0)
        self.add("job")
        dump = [SERVER.tools / "pg_dump", "--no-comments", "-n", self.schema, DATABASE]
        dump = run(*dump, check=True).stdout
        self.sql(f"SET client_min_messages = error; DROP SCHEMA {self.schema} CASCADE")
        self.session()(dump)
        self.sql(
            f"CREATE ROLE worker LOGIN; GRANT USAGE ON SCHEMA {self.schema} TO worker;"
            "GRANT SELECT, UPDATE, DELETE ON gyre_jobs TO worker;"
            "ALTER TABLE gyre_jobs ADD COLUMN customer int"
        )
        self.instance(conninfo=self.conninfo + " user=worker")
        self.wait_until_empty()
        self.assertEqual(self.receiver.keys(), ["job"])

    def test_a_table_of_another_format_is_refused_and_left_alone(self):
        flags = ["--database", self.conninfo]
        self.sql("CREATE TABLE gyre_jobs (id text); INSERT INTO gyre_jobs VALUES ('mine')")
        self.assert_refused("jobs", flags, "did not make")
        self.sql("ALTER TABLE gyre_jobs ADD CONSTRAINT gyre_jobs_format_2 CHECK (true)")
        self.assert_refused("jobs", flags, "format 2, which needs a newer gyre-jobs")
        self.assertEqual(self.sql("SELECT * FROM gyre_jobs"), "mine")

    def test_bad_flags_and_databases_are_refused_in_one_line(self):
        self.assert_help("jobs", "--database", "--concurrency", "--lease", "INSERT INTO")
        self.assert_refused("jobs", [], "--database")
        for flag, value, cause in [
            ("--concurrency", "0", "from 1 to"),
            ("--lease", "never", "from 100ms to 24h"),
            ("--attempts", "0", "at least 1"),
            ("--ca", self.folder() + "/none", "No such file"),
            ("--proxy", "not a proxy", "not a URL"),
            ("--database", DATABASE + " dbname=none", "does not exist"),
            ("--database", f"host={self.folder()}", "No such file"),
            ("--database", "colour=red", "invalid connection option"),
        ]:
            self.assert_refused("jobs", ["--database", self.conninfo, flag, value], cause)

    def test_a_job_counts_from_its_commit_and_comes_on_time(self):
        self.instance()
        self.sql("BEGIN")
        self.add("rolled back")
        self.sql("ROLLBACK")
        self.add("never", due="'infinity'")
        self.add("moved", due="'3000-01-01'")
        self.add("old", due="'-infinity'")
        self.receiver.wait_for(1)
        self.wait_for_rows("SELECT count(*) FROM gyre_jobs", "2")
        due = self.sql(
            "UPDATE gyre_jobs SET due = now() + '0.2 s' WHERE id = 'moved'"
            " RETURNING extract(epoch FROM due)"
        )
        self.wait_for_rows("SELECT id FROM gyre_jobs", "never")
        self.assertEqual(self.receiver.keys(), ["old", "moved"])
        self.assertTrue(0 <= self.receiver.requests[1].time - float(due) < PROMPTLY)

    def test_a_job_that_is_moved_in_flight_stays_whatever_the_answer(self):
        self.instance("--attempts", "1")
        for count, status in enumerate([200, 500], 1):
            release = self.receiver.hold(status)
            self.add("job")
            self.receiver.wait_for(count)
            self.sql("UPDATE gyre_jobs SET due = '3000-01-01'")
            release.set()
            self.wait_for_rows(
                "SELECT lease, not_before, attempts, failed, last_error FROM gyre_jobs", "||0|f|"
            )
            self.sql("DELETE FROM gyre_jobs")

    def test_a_job_that_is_changed_in_flight_goes_again_once_that_request_is_over(self):
        release = self.receiver.hold()
        self.instance("--lease", "1h")
        self.add("changed", body="old")
        self.add("rewritten", body="old")
        self.receiver.wait_for(2)
        self.sql("UPDATE gyre_jobs SET due = due, body = replace(id, 'rewritten', 'old')")
        self.add("marker")
        self.receiver.wait_for(3)
        release.set()
        self.wait_until_empty()
        later = [(each.key, each.body) for each in self.receiver.requests[2:]]
        self.assertEqual(later, [("marker", b""), ("changed", b"changed")])

    def test_a_job_that_is_cancelled_in_flight_is_not_confused_with_its_successor(self):
        release = self.receiver.hold()
        instance = self.instance()
        self.add("job")
        self.receiver.wait_for(1)
        self.sql("DELETE FROM gyre_jobs")
        self.add("job", due="'3000-01-01'")
        release.set()
        self.assertEqual(instance.stop(), 0)
        self.assertEqual(self.sql("SELECT id, attempts FROM gyre_jobs"), "job|0")

    def test_rows_that_a_transaction_has_locked_hold_up_no_others(self):
        release = self.receiver.hold()
        self.instance("--concurrency", "1", "--lease", "1h")
        self.add("in flight")
        self.receiver.wait_for(1)
        self.add("waiting")
        locker = self.session()
        locker("BEGIN; DELETE FROM gyre_jobs")
        release.set()
        self.add("free")
        self.wait_for_rows("SELECT id FROM gyre_jobs ORDER BY 1", "in flight\nwaiting")
        locker("ROLLBACK")  # which notifies nobody
        rolled_back = time.time()
        self.wait_until_empty()
        self.assertEqual(self.receiver.keys(), ["in flight", "free", "waiting"])
        self.assertLess(self.receiver.requests[2].time - rolled_back, PROMPTLY)

    def test_a_table_that_is_dropped_is_made_again(self):
        self.instance()
        self.sql("DROP TABLE gyre_jobs; NOTIFY gyre_jobs, 'not a time'")
        self.wait_for_rows("SELECT to_regclass('gyre_jobs')", "gyre_jobs")
        self.add("job")
        self.wait_until_empty()

    def test_pending_rows_cost_no_queries_no_scans_and_no_memory(self):
        instance = self.instance()
        self.add("first")
        self.wait_until_empty()
        wait_until(self.last_query_time)
        before, began = self.last_query_time(), time.monotonic()
        self.add_many(30_000, due="now() + n * interval '1 ms' + '5 minutes'", prefix="later")
        self.sql("UPDATE gyre_jobs SET due = due - interval '1 minute' WHERE id = 'later1'")
        time.sleep(0.2)
        self.assertTrue(self.last_query_time() == before or time.monotonic() - began > PROMPTLY)

        self.add_many(20)
        self.receiver.wait_for(21)
        self.assert_memory_below(instance, 24)
        self.assertEqual(instance.stop(), 0)
        table = "FROM pg_stat_user_tables WHERE relid = 'gyre_jobs'::regclass"
        self.wait_for_rows(f"SELECT n_tup_del {table}", "21")
        self.assertLess(int(self.sql(f"SELECT seq_tup_read + idx_tup_fetch {table}")), 2000)


main("jobs")
