"""What gyre-jobs sends, and what it makes of the answers."""

import os
import socket
import ssl
import subprocess
import urllib.parse

from harness import run, wait_until
from jobs_harness import JobsTest, literal
from postgres_server import DATABASE, Session, main

MIB = 1 << 20


class Requests(JobsTest):
    def test_ids_and_bodies_arrive_as_they_are(self):
        self.instance()
        texts = ["order-17", "'); DROP TABLE gyre_jobs; --", 'a "b" \\ {c,d} $1 %s 50%', "заказ 注文"]
        for text in texts:
            self.add(text, url=self.receiver.url.upper() + "/hook?a=1", body=text + "\r\n\r\n")
        self.wait_until_empty()
        self.assertCountEqual(self.receiver.keys(), texts)
        for request in self.receiver.requests:
            self.assertEqual(request.body.decode(), request.key + "\r\n\r\n")
            self.assertEqual(request.path, "/hook?a=1")
            self.assertEqual(request.headers["Content-Type"], "application/json")

    def test_an_id_that_cannot_be_a_header_is_encoded_and_stays_unique(self):
        self.instance()
        ids = ["a\r\nX-Injected: 1", "a\nb", '%"a%0Ab"', "", " a", "a ", "a\tb", "\x7f"]
        for job_id in ids:
            self.add(job_id, body=job_id)
        self.wait_until_empty()
        self.assertEqual(len(set(self.receiver.keys())), len(ids))
        for request in self.receiver.requests:
            self.assertEqual(request.key, f'%"{urllib.parse.quote(request.body, safe="")}"')
            self.assertNotIn("X-Injected", request.headers)

    def test_text_goes_as_utf8_unless_the_database_has_no_encoding(self):
        self.instance()  # the tests' database is in SQL_ASCII
        self.add("raw", body=b"caf\xe9")
        self.receiver.wait_for(1)
        self.sql("CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0")
        self.instance(conninfo=DATABASE + " dbname=latin")
        latin = Session(DATABASE + " dbname=latin")
        self.addCleanup(latin.close)
        self.add("latin", body=b"caf\xe9", sql=latin)
        self.receiver.wait_for(2)
        bodies = [each.body for each in self.receiver.requests]
        self.assertEqual(bodies, [b"caf\xe9", "café".encode()])

    def test_a_job_that_can_never_be_sent_is_given_up_at_once(self):
        self.instance()
        address = self.receiver.url.removeprefix("http://")
        causes = {
            f"file://{self.folder()}/file": "must begin with http",
            f"gopher://{address}/": "must begin with http",
            address: "must begin with http",
            f"http://{address}/\r\nX-Injected: 1": "line break",
            f"http://{address}/a b": "space",
            "http://127.0.0.1:99999/": "not valid: Port number",
        }
        for url, cause in causes.items():
            self.add(url, url=url)
            self.assertIn(cause, self.error_of(url))
        self.sql(
            "INSERT INTO gyre_jobs (id, url, content_type) VALUES"
            f" ('bad', '{self.receiver.url}', {literal('a/b' + chr(10) + 'X-Injected: 1')}),"
            f" ('good', '{self.receiver.url}', 'text/plain; charset=utf-8')"
        )
        self.assertIn("content_type", self.error_of("bad"))
        self.wait_for_rows("SELECT DISTINCT failed, attempts FROM gyre_jobs", "t|1")
        [request] = self.receiver.requests
        self.assertEqual(request.headers["Content-Type"], "text/plain; charset=utf-8")

    def test_retries_back_off_and_then_the_row_stays_until_it_is_revived(self):
        self.receiver.answer = lambda _: 500
        instance = self.instance("--attempts", "2")
        self.add("job")
        self.wait_for_rows(
            "SELECT failed, attempts, last_error, lease, not_before FROM gyre_jobs",
            "t|2|HTTP status 500||",
        )
        first, second = self.receiver.requests
        self.assertGreaterEqual(second.time - first.time, 1)
        self.assertIn("job 'job', attempt 2 (the last): HTTP status 500", instance.stderr())
        self.receiver.answer = lambda _: 204
        self.sql("UPDATE gyre_jobs SET due = due")
        self.wait_until_empty()

    def test_the_waits_double_up_to_an_hour(self):
        self.receiver.answer = lambda _: 500
        self.instance()
        waits = {7: 64, 8: 128, 12: 2048, 13: 3600, 35: 3600}
        self.sql(
            f"INSERT INTO gyre_jobs (id, url, attempts) SELECT n, '{self.receiver.url}', n - 1"
            f" FROM unnest(ARRAY{[*waits, 36]}) n"
        )
        self.wait_for_rows("SELECT count(last_error) FROM gyre_jobs", "6")
        self.assertEqual(self.sql("SELECT id FROM gyre_jobs WHERE failed"), "36")
        for attempt, wait in waits.items():
            row = self.sql(
                "SELECT extract(epoch FROM not_before - due),"
                f" extract(epoch FROM not_before - now()) FROM gyre_jobs WHERE id = '{attempt}'"
            )
            at_most, at_least = map(float, row.split("|"))
            self.assertTrue(wait <= at_most and at_least <= wait * 1.1, row)

    def test_each_failure_names_its_cause_and_no_redirect_is_followed(self):
        elsewhere = self.new_receiver()
        replies = {
            "redirect": f"HTTP/1.1 307 X\r\nLocation: {elsewhere.url}\r\n\r\n".encode(),
            "garbage": b"\xff\xfe\r\n\r\n",
            "mute": b"",
        }
        self.receiver.answer = lambda each: each.connection.sendall(replies[each.posted.key])
        self.instance("--attempts", "1")
        for key in replies:
            self.add(key)
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            self.add("refused", url=f"http://127.0.0.1:{closed.getsockname()[1]}")
            self.assertIn("connect", self.error_of("refused"))
        self.assertEqual(self.error_of("redirect"), "HTTP status 307; redirects are not followed")
        self.assertIn("HTTP/0.9", self.error_of("garbage"))
        self.assertIn("Empty reply", self.error_of("mute"))
        self.assertEqual(elsewhere.requests, [])

    def test_a_receiver_that_hangs_times_out(self):
        self.addCleanup(self.receiver.hold().set)
        self.instance("--timeout", "100ms", "--attempts", "1")
        self.add("job")
        self.assertIn("timed out", self.error_of("job"))

    def test_only_the_flag_picks_a_proxy(self):
        proxy = self.new_receiver()
        instance = self.instance(env={**os.environ, "http_proxy": proxy.url, "no_proxy": ""})
        self.add("direct")
        self.wait_until_empty()
        self.assertEqual(instance.stop(), 0)
        self.instance("--proxy", proxy.url, env={**os.environ, "no_proxy": "*"})
        self.add("proxied")
        self.wait_until_empty()
        self.assertEqual((self.receiver.keys(), proxy.keys()), (["direct"], ["proxied"]))

    def test_https_needs_a_trusted_certificate(self):
        cert = self.folder() + "/cert.pem"
        key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes".split()
        name = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
        files = ["-keyout", cert + ".key", "-out", cert]
        run("openssl", "req", "-x509", *key, *name, *files, check=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(cert, cert + ".key")
        self.receiver.tls = context
        instance = self.instance("--attempts", "1")
        self.add("job", url=self.receiver.url.replace("http", "https"))
        self.assertIn("certificate", self.error_of("job"))
        self.assertEqual(instance.stop(), 0)
        self.instance("--ca", cert)
        self.sql("UPDATE gyre_jobs SET due = now()")
        self.wait_until_empty()
        self.assertEqual(self.receiver.keys(), ["job"])

    def test_an_endless_reply_counts_by_its_status_and_takes_no_memory(self):
        def answer(handler):
            status, part = handler.posted.key.split()
            handler.wfile.write(f"HTTP/1.1 {status} X\r\n".encode() + b"\r\n" * (part == "body"))
            while True:
                handler.wfile.write(b"X-More: " + b"x" * 1000 + b"\r\n")

        self.receiver.answer = answer
        instance = self.instance("--timeout", "never", "--attempts", "1")
        for key in "200 body", "200 headers", "500 body":
            self.add(key)
        self.wait_for_rows("SELECT id, last_error FROM gyre_jobs", "500 body|HTTP status 500")
        self.assert_memory_below(instance, 32)

    def test_large_jobs_take_turns_and_one_over_the_limit_is_never_read(self):
        release = self.receiver.hold()
        instance = self.instance()
        self.add_many(1, body=f"repeat('x', {16 * MIB})", prefix="huge")
        self.assertEqual(self.error_of("huge1"), "the job is larger than 16 MiB")
        self.assert_memory_below(instance, 24)
        self.add_many(4, body=f"repeat('x', {12 * MIB})")
        self.receiver.wait_for(3)
        self.assertEqual(self.sql("SELECT count(lease) FROM gyre_jobs"), "3")
        release.set()
        self.wait_for_rows("SELECT id FROM gyre_jobs", "huge1")
        self.assertTrue([each.body for each in self.receiver.requests] == [b"x" * 12 * MIB] * 4)

    def test_no_more_run_at_once_than_allowed_and_the_oldest_go_first(self):
        release = self.receiver.hold()
        self.instance("--concurrency", "3")
        self.add_many(10, due="now() - n * interval '1 minute'")
        self.receiver.wait_for(3)
        self.assertCountEqual(self.receiver.keys(), ["8", "9", "10"])
        self.assertEqual(self.sql("SELECT count(lease) FROM gyre_jobs"), "3")
        release.set()
        self.wait_until_empty()

    def test_a_name_lookup_that_hangs_stops_nothing_else(self):
        preload = {"LD_PRELOAD": os.environ["GYRE_SLOW_LOOKUP"]}
        env = {**os.environ, **preload, "ASAN_OPTIONS": "verify_asan_link_order=0"}
        instance = self.instance("--timeout", "300ms", "--attempts", "1", env=env)
        with open(f"/proc/{instance.process.pid}/maps") as maps:
            self.assertIn("slow_lookup", maps.read())  # so no real lookup follows
        self.add("job", url="http://receiver.invalid/")
        self.assertIn("Resolving timed out", self.error_of("job"))
        self.assertEqual(instance.stop(), 0)

        instance = self.launch(conninfo="host=database.invalid", env=env)
        wait_until(lambda: "looking up database.invalid" in instance.stderr())
        self.assertEqual(instance.stop(), 0)

    def test_a_log_that_nobody_reads_stops_nothing(self):
        self.instance(stderr=subprocess.PIPE)
        self.sql(
            "INSERT INTO gyre_jobs (id, url)"
            " SELECT repeat('x', 200) || n, 'none' FROM generate_series(1, 500) n"
        )
        self.wait_for_rows("SELECT count(*) FROM gyre_jobs WHERE failed", "500")


main("jobs")
