"""gyre-jobs while instances and the database die, freeze and stop."""

import os
import signal
import socket
import threading

from harness import PATIENCE, wait_until
from jobs_harness import JobsTest
from postgres_server import SERVER, main


def peer_hangs_up(handler):
    handler.connection.settimeout(PATIENCE)
    try:
        return handler.connection.recv(1) == b""
    except ConnectionResetError:
        return True


class Crashes(JobsTest):
    def test_2000_jobs_outlive_a_killed_instance_and_a_crashed_database(self):
        seen, accepted, held = set(), set(), []
        killed, crashed = threading.Event(), threading.Event()
        self.addCleanup(killed.set)
        self.addCleanup(crashed.set)

        def answer(handler):
            key = handler.posted.key
            # Requests pile up before each blow, so that it comes in the middle of the work.
            for count, blow in (400, killed), (1000, crashed):
                if len(accepted) >= count and not blow.is_set():
                    held.append(key)
                    blow.wait(PATIENCE)
                    return None
            is_first = key not in seen
            seen.add(key)
            if is_first and int(key) % 10 == 3:
                return 503 if int(key) % 20 == 3 else None
            accepted.add(key)
            return 200

        self.receiver.answer = answer
        first = self.instance("--lease", "1s", "--concurrency", "16")
        self.instance("--lease", "1s", "--concurrency", "16")

        # Of 2,200, every eleventh is cancelled and every seventh is moved, before any is due.
        self.add_many(2200, due="now() + interval '5 minutes'", body="'body of ' || n")
        self.sql("DELETE FROM gyre_jobs WHERE id::int % 11 = 0")
        rows = self.sql(
            "UPDATE gyre_jobs SET due = now() + (id::int + (id::int % 7 = 0)::int * 500)"
            " * interval '1 ms' RETURNING id, extract(epoch FROM due)"
        )
        due = {key: float(time) for key, time in (row.split("|") for row in rows.split())}
        self.assertEqual(len(due), 2000)

        wait_until(lambda: len(held) >= 32)
        self.assertEqual(first.stop(signal.SIGKILL), -signal.SIGKILL)
        killed.set()
        self.instance("--lease", "1s", "--concurrency", "16")

        wait_until(lambda: len(accepted) >= 1000 and len(held) >= 48)
        SERVER.stop(signal.SIGQUIT)
        crashed.set()
        SERVER.start()
        self.sql = self.session()
        self.wait_until_empty()

        self.assertEqual(accepted, set(due))
        self.assertEqual(set(self.receiver.keys()), set(due))
        for request in self.receiver.requests:
            self.assertGreaterEqual(request.time, due[request.key], request.key)
            self.assertEqual(request.body.decode(), f"body of {request.key}")

    def test_instances_that_stay_well_deliver_each_job_once(self):
        for _ in range(3):
            self.instance("--concurrency", "8")
        self.add_many(500)
        self.wait_until_empty()
        self.assertEqual(sorted(map(int, self.receiver.keys())), list(range(1, 501)))

    def test_a_slow_receiver_keeps_the_lease_going(self):
        release = self.receiver.hold()
        self.instance("--lease", "2s")
        self.instance("--lease", "2s")
        self.add("slow")
        self.receiver.wait_for(1)
        lease, end = self.sql("SELECT lease, not_before FROM gyre_jobs").split("|")
        self.wait_for_rows(f"SELECT now() > '{end}'::timestamptz + '0.1 s'", "t")
        self.assertEqual(self.sql("SELECT lease, attempts FROM gyre_jobs"), f"{lease}|1")
        release.set()
        self.wait_until_empty()
        self.assertEqual(self.receiver.keys(), ["slow"])

    def test_a_frozen_instance_is_replaced_after_the_lease_and_then_changes_nothing(self):
        release_first = self.receiver.hold(500)
        frozen = self.instance("--lease", "1500ms", "--attempts", "1")
        self.add("job")
        self.receiver.wait_for(1)
        frozen.process.send_signal(signal.SIGSTOP)
        self.addCleanup(frozen.process.send_signal, signal.SIGCONT)
        lease_end = float(self.sql("SELECT extract(epoch FROM not_before) FROM gyre_jobs"))
        release_first.set()

        release_second = self.receiver.hold()
        self.instance("--attempts", "1")
        self.receiver.wait_for(2)
        self.assertGreaterEqual(self.receiver.requests[1].time, lease_end)
        row = self.sql("SELECT * FROM gyre_jobs")
        frozen.process.send_signal(signal.SIGCONT)
        self.assertEqual(frozen.stop(), 0)
        self.assertIn("job 'job', attempt 1", frozen.stderr())
        self.assertEqual(self.sql("SELECT * FROM gyre_jobs"), row)
        release_second.set()
        self.wait_until_empty()

    def test_a_request_is_broken_off_when_a_frozen_database_cannot_renew_its_lease(self):
        hung_up = []
        self.receiver.answer = lambda handler: hung_up.append(peer_hangs_up(handler))
        instance = self.instance("--lease", "500ms", "--attempts", "1")
        newest = "SELECT pid FROM pg_stat_activity WHERE application_name = 'gyre-jobs'"
        backend = int(self.sql(newest + " ORDER BY backend_start DESC LIMIT 1"))
        self.add("job")
        self.receiver.wait_for(1)
        os.kill(backend, signal.SIGSTOP)
        try:
            wait_until(lambda: hung_up)
            self.receiver.answer = lambda _: 200
        finally:
            os.kill(backend, signal.SIGCONT)
        self.assertTrue(hung_up[0])
        self.wait_until_empty()
        self.assertIn("the lease could not be renewed", instance.stderr())

    def test_an_outcome_waits_for_the_database_and_notifications_resume(self):
        release = self.receiver.hold()
        instance = self.instance("--lease", "1h")
        self.add("before")
        self.receiver.wait_for(1)
        SERVER.stop()
        release.set()
        wait_until(lambda: "trying again" in instance.stderr())
        SERVER.start()
        self.sql = self.session()
        self.wait_until_empty()
        self.add("after")
        self.wait_until_empty()
        self.assertEqual(self.receiver.keys(), ["before", "after"])
        self.assertIn("working again", instance.stderr())

    def test_sigterm_finishes_requests_and_claims_no_more(self):
        release = self.receiver.hold()
        instance = self.instance("--concurrency", "2", "--drain", "1h")
        self.add_many(5)
        self.receiver.wait_for(2)
        instance.process.terminate()
        wait_until(lambda: "stopping" in instance.stderr())
        release.set()
        self.assertEqual(instance.process.wait(PATIENCE), 0)
        self.assertEqual(self.sql("SELECT count(*), sum(attempts) FROM gyre_jobs"), "3|0")

    def test_requests_that_outlast_the_drain_are_handed_back_at_once(self):
        for drain, signals in ("50ms", 1), ("1h", 2):
            self.receiver.requests.clear()
            release = self.receiver.hold()
            self.addCleanup(release.set)
            instance = self.instance("--lease", "1h", "--attempts", "1", "--drain", drain)
            self.add("job")
            self.receiver.wait_for(1)
            self.receiver.answer = lambda _: 200
            successor = self.instance()
            for number in [signal.SIGTERM, signal.SIGINT][:signals]:
                instance.process.send_signal(number)
            self.assertEqual(instance.process.wait(PATIENCE), 0)
            self.wait_until_empty()
            self.assertEqual(self.receiver.keys(), ["job", "job"])
            self.assertEqual(successor.stop(), 0)

    def test_sigterm_does_not_wait_for_a_server_that_does_not_greet(self):
        folder = self.folder()
        with socket.socket(socket.AF_UNIX) as silent:
            silent.bind(folder + "/.s.PGSQL.5432")
            silent.listen()
            silent.settimeout(PATIENCE)
            instance = self.launch(conninfo=f"host={folder} connect_timeout=0")
            with silent.accept()[0]:
                self.assertEqual(instance.stop(), 0)


main("jobs")
