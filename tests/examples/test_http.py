"""gyre-http, from raw sockets, curl and wrk."""

import email.utils
import re
import select
import signal
import socket
import time

from harness import listeners_on, main, run, wait_until
from http_harness import HELLO, MAX_HEAD, HttpTest, head_of_size, pattern, request


class Requests(HttpTest):
    def setUp(self):
        self.serve()

    def test_one_connection_serves_many_requests(self):
        client = self.client()
        for target in ["/", "/?a=b", "/?" + "q" * 4000, "http://localhost/", "HTTP://localhost"]:
            reply = client.get(target)
            self.assertEqual((reply.status, reply.body), (200, HELLO), target)
            self.assertNotIn("Connection", reply.headers)
        sent = email.utils.parsedate_to_datetime(reply.headers["Date"])
        self.assertAlmostEqual(sent.timestamp(), time.time(), delta=600)

    def test_delay_is_never_early_and_holds_up_no_other_client(self):
        waiting = self.client()
        waiting.send(request("/delay/3600000"))
        began = time.monotonic()
        self.assertEqual(self.client().get("/delay/40").status, 200)
        self.assertGreaterEqual(time.monotonic() - began, 0.040)
        waiting.reset()

    def test_bytes_are_exact_at_block_boundaries(self):
        client = self.client()
        for size in [0, 1, 65535, 65536, 65537, 262144, 262145, 3_000_001]:
            self.assertTrue(client.get(f"/bytes/{size}").body == pattern(size), size)

    def test_pipelined_replies_keep_their_order(self):
        client = self.client()
        steps = [
            ("/delay/10", b"waited\n"),
            ("/", HELLO),
            ("/bytes/1000000", pattern(1000000)),
            ("/delay/0", b"waited\n"),
            ("/metrics", b"# HELP"),
            ("/nowhere", b"the paths"),
            ("/bytes/7", pattern(7)),
        ] * 5
        client.send(b"".join(request(path) for path, _ in steps))
        for path, start in steps:
            self.assertTrue(client.reply().body.startswith(start), path)

    def test_requests_may_be_cut_anywhere(self):
        client = self.client()
        post = request("/", "Transfer-Encoding: chunked", method="POST") + b"2\r\nhi\r\n0\r\n\r\n"
        for byte in request("/bytes/12") + post + request("/"):
            client.send(bytes([byte]))
            time.sleep(0.0002)
        self.assertEqual(client.reply().body, pattern(12))
        self.assertEqual(client.reply().status, 405)
        self.assertEqual(client.reply().body, HELLO)

    def test_half_closed_client_gets_every_reply(self):
        client = self.client()
        client.send(request("/delay/10") + request("/bytes/2000000") + request("/") + b"\r\n")
        client.sock.shutdown(socket.SHUT_WR)
        self.assertTrue(client.bodies_until_eof() == [b"waited\n", pattern(2000000), HELLO])

    def test_head_has_the_length_but_no_body(self):
        client = self.client()
        for path, size in [("/", 6), ("/delay/1", 7), (f"/bytes/{10**18}", 10**18)]:
            client.send(request(path, method="HEAD"))
            self.assertEqual(client.head().headers["Content-Length"], str(size))
        for path, status in [("/metrics", 200), ("/nowhere", 404)]:
            client.send(request(path, method="HEAD"))
            self.assertEqual(client.head().status, status)
        self.assertEqual(client.get("/").body, HELLO)

    def test_http_1_0_closes_unless_asked_not_to(self):
        client = self.client()
        reply = client.get("/", "Connection: Keep-Alive", version="1.0")
        self.assertEqual(reply.headers["Connection"], "keep-alive")
        client.send(b"GET / HTTP/1.0\r\n\r\n")
        self.assert_last_reply(client, 200)

    def test_connection_close_makes_a_reply_the_last(self):
        for path in ["/", "/delay/1", "/bytes/1000000", "/metrics"]:
            client = self.client()
            client.send(request(path, "connection: CLOSE") + request("/"))
            self.assert_last_reply(client, 200)

    def test_bodies_are_skipped_and_never_taken_for_requests(self):
        client = self.client()
        body = request("/bytes/1")
        client.send(request("/", f"Content-Length: {len(body)}") + body)
        chunks = b"%x\r\n%s\r\n0\r\nTrailer: 1\r\n\r\n" % (len(body), body)
        client.send(request("/", "Transfer-Encoding: chunked") + chunks)
        client.send(request("/bytes/2", "Connection: close"))
        self.assertEqual(client.bodies_until_eof(), [HELLO, HELLO, pattern(2)])

    def test_client_that_expects_continue_is_told_to(self):
        client = self.client()
        client.send(request("/", "Empty:", "expect: 100-continue", "Content-Length: 2"))
        self.assertEqual(client.head().status, 100)
        client.send(b"hi")
        self.assertEqual(client.reply().body, HELLO)

    def test_offer_to_upgrade_is_ignored(self):
        client = self.client()
        client.send(request("/", "Connection: Upgrade", "Upgrade: h2c") * 2)
        self.assertEqual([client.reply().body, client.reply().body], [HELLO, HELLO])

    def test_peer_is_the_client(self):
        client = self.client()
        self.assertEqual(client.get("/peer").body.decode(), "%s:%d" % client.sock.getsockname())

    def test_other_methods_get_405(self):
        client = self.client()
        for method in ["POST", "PUT", "DELETE", "OPTIONS", "PATCH"]:
            reply = client.get("/bytes/5", method=method)
            self.assertEqual((reply.status, reply.headers["Allow"]), (405, "GET, HEAD"))

    def test_unknown_paths_get_404(self):
        client = self.client()
        for path in ["/nowhere", "/bytes", "/metrics/", "//", "/bytes/" + "0" * 300 + "1"]:
            self.assertEqual(client.get(path).status, 404, path)

    def test_bad_numbers_get_400_with_the_range(self):
        numbers = ["", "x", "-1", "+1", "1.5", "1e3", "0x10", "1/", "%31", 10**18 + 1, 2**64 + 1]
        paths = [f"/{route}/{number}" for route in ["delay", "bytes"] for number in numbers]
        for path in paths + ["/delay/3600001"]:
            client = self.client()
            client.send(request(path))
            self.assertIn(b"whole number from 0", self.assert_last_reply(client, 400).body)

    def test_malformed_requests_get_400_after_earlier_replies(self):
        for malformed in [
            b"nonsense\r\n\r\n",
            b"\x16\x03\x01\x02\x00\x01\x00",
            b"GET /\r\n\r\n",
            request("/", version="2.0"),
            request("/", "No colon"),
            request("/", "Content-Length: x"),
            request("/", "Content-Length: 1", "Content-Length: 2") + b"ab",
            request("/", "Content-Length: 5", "Transfer-Encoding: chunked") + b"0\r\n\r\n",
            request("/", "Transfer-Encoding: chunked") + b"zz\r\n",
        ]:
            client = self.client()
            client.send(request("/delay/1") + malformed)
            self.assertEqual(client.reply().status, 200)
            self.assert_last_reply(client, 400)

    def test_request_cut_short_by_eof_gets_400(self):
        for start in [b"GET / HT", request("/", "Content-Length: 5") + b"ab"]:
            client = self.client()
            client.send(start)
            client.sock.shutdown(socket.SHUT_WR)
            self.assertIn(b"incomplete", self.assert_last_reply(client, 400).body)

    def test_head_limit_is_exact_and_counts_for_each_request(self):
        client = self.client()
        client.send(head_of_size(MAX_HEAD) * 2 + head_of_size(MAX_HEAD + 1))
        self.assertEqual([client.reply().status, client.reply().status], [200, 200])
        self.assert_last_reply(client, 431)

    def test_refusal_reaches_a_client_that_is_still_sending(self):
        for start, status in [
            (b"nonsense ", 400),
            (b"GET / HTTP/1.1\r\nFiller: ", 431),
            (request("/nowhere", "Connection: close"), 404),
        ]:
            client = self.client()
            client.send(start + b"x" * (8 << 20))
            self.assert_last_reply(client, status)

    def test_reset_in_the_middle_of_a_reply_frees_the_connection(self):
        for path in ["/delay/3600000", f"/bytes/{10**18}", "/metrics"]:
            client = self.client()
            client.send(request("/") + request(path))
            client.reply()
            client.reset()
        wait_until(lambda: self.closes("error") == 3)


class Memory(HttpTest):
    def setUp(self):
        self.serve()

    def test_stream_takes_constant_memory(self):
        client = self.client()
        client.send(request(f"/bytes/{10**12}"))
        client.head()
        block = pattern(89 << 13)
        for _ in range(200):
            self.assertTrue(client.input.read(len(block)) == block)
        self.assert_memory_below(self.server, 16)

    def test_upload_takes_constant_memory(self):
        client = self.client()
        client.send(request("/", f"Content-Length: {64 << 20}"))
        for _ in range(64):
            client.send(bytes(1 << 20))
        self.assertEqual(client.reply().body, HELLO)
        self.assert_memory_below(self.server, 16)

    def test_client_that_pipelines_without_reading_is_held_back(self):
        for path in ["/", "/bytes/1000"]:
            sock = self.client().sock
            flood, sent = request(path) * 4096, 0
            while select.select([], [sock], [], 0.05)[1]:
                sent += sock.send(flood[sent % len(flood) :])
                self.assertLess(sent, 128 << 20)
        self.assertEqual(self.client().get("/").body, HELLO)
        self.assert_memory_below(self.server, 24)


class Timeouts(HttpTest):
    def test_silent_client_is_closed(self):
        self.serve("--idle", "50ms")
        began = time.monotonic()
        self.assertTrue(self.client().at_eof())
        self.assertGreaterEqual(time.monotonic() - began, 0.050)

    def test_waiting_for_a_reply_is_neither_idle_nor_a_slow_head(self):
        self.serve("--idle", "50ms", "--header-timeout", "50ms")
        client = self.client_in_time(request("/") + request("/delay/80") + request("/"))
        self.assertEqual(client.bodies_until_eof(), [HELLO, b"waited\n", HELLO])

    def test_trickling_does_not_renew_the_header_timeout(self):
        self.serve("--idle", "never", "--header-timeout", "50ms")
        for start, drop in [(b"GET / HTTP/1.1\r\nSlow: ", b"x"), (b"\r\n", b"\r\n")]:
            client = self.client()
            client.get("/")
            began = time.monotonic()
            client.send(start)
            try:
                while not select.select([client.sock], [], [], 0.005)[0]:
                    client.send(drop)
                self.assertTrue(client.at_eof())
            except ConnectionError:
                pass  # a byte that crosses the close is answered with a reset
            self.assertGreaterEqual(time.monotonic() - began, 0.050)
        self.assertEqual(self.closes("deadline"), 2)

    def test_header_timeout_ends_with_the_head(self):
        self.serve("--header-timeout", "100ms")
        client = self.client()
        # Longer than one receive with the request before it, so the deadline is set for it.
        client.send(request("/") + head_of_size(MAX_HEAD) + request("/delay/130"))
        self.assertEqual([client.reply().status for _ in range(3)], [200] * 3)

    def test_client_that_stops_reading_is_dropped(self):
        self.serve("--idle", "50ms")
        self.client_in_time(request(f"/bytes/{10**12}"))
        wait_until(lambda: self.closes("write_timeout") == 1)


class Metrics(HttpTest):
    def test_metrics_cover_every_thread(self):
        self.serve("--threads", "3")
        clients = [self.client() for _ in range(100)]
        for _ in range(2):  # a reply can arrive before its loop has counted it, but not the next
            for client in clients:
                client.send(request("/delay/1"))
            for client in clients:
                client.reply()
        reply = clients[0].get("/metrics")
        self.assertEqual(reply.headers["Content-Type"], "text/plain; version=0.0.4")
        metrics = self.parse_metrics(reply.body.decode())

        self.assertEqual(sum(metrics["gyre_connections"].values()), 100)
        received = 200 * len(request("/delay/1")) + len(request("/metrics"))
        self.assertEqual(sum(metrics["gyre_received_bytes_total"].values()), received)
        self.assertGreaterEqual(sum(metrics["gyre_timers_fired_total"].values()), 200)
        self.assertEqual(set(metrics["gyre_accept_errors_total"].values()), {0})
        for thread in ['thread="0"', 'thread="1"', 'thread="2"']:
            for name in ["turns_total", "wakeups_total", "timers_pending", "sent_bytes_total"]:
                self.assertGreater(metrics["gyre_" + name][thread], 0, name)
            for name in ["longest_turn_seconds", "worst_timer_lateness_seconds"]:
                self.assertTrue(0 < metrics["gyre_" + name][thread] < 60, name)
            self.assertEqual(metrics["gyre_closes_total"][thread + ',reason="idle_timeout"'], 0)


class Tools(HttpTest):
    def test_curl_reuses_one_connection(self):
        self.need("curl")
        self.serve("--threads", "2")
        urls = [self.url + path for path in ["/", "/delay/1", "/bytes/100000"]]
        result = run("curl", "-q", "-fsS", "--noproxy", "*", "-w", "[%{num_connects}]", *urls)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        self.assertTrue(result.stdout == f"hello\n[1]waited\n[0]{pattern(100000).decode()}[0]")

    def test_wrk_with_200_connections_sees_no_error(self):
        self.need("wrk")
        self.serve("--threads", "2")
        result = run("wrk", "-t2", "-c200", "-d1s", "--timeout", "60s", self.url + "/")
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertNotRegex(result.stdout, "Socket errors|Non-2xx")
        self.assertGreater(int(re.search(r"(\d+) requests in", result.stdout)[1]), 0)
        self.assertTrue(all(self.metrics()["gyre_sent_bytes_total"].values()))


class Shutdown(HttpTest):
    def terminate(self):
        self.server.process.send_signal(signal.SIGTERM)

    def test_sigterm_under_load_answers_every_request_that_had_arrived(self):
        self.serve("--threads", "2")
        paths = ["/delay/50", "/", "/bytes/300000", "/delay/20", "/bytes/9"]
        bodies = [b"waited\n", HELLO, pattern(300000), b"waited\n", pattern(9)]
        clients = [self.client() for _ in range(100)]
        for client in clients:
            client.get("/")
        for client in clients:
            client.send(b"".join(map(request, ["/", *paths])))
        for client in clients:
            client.reply()  # so the server has read the rest, which came in the same packet
        self.terminate()
        for client in clients:
            self.assertTrue(client.bodies_until_eof() == bodies)
            client.close()
        self.assertEqual(self.server.wait(), 0)

    def test_drain_warns_busy_clients_instead_of_closing_between_their_requests(self):
        self.serve("--threads", "2", "--grace", "never")
        clients = [self.client() for _ in range(50)]
        for client in clients:
            client.get("/")
        self.terminate()
        while clients:
            clients = [client for client in clients if "Connection" not in client.get("/").headers]

    def test_drain_closes_idle_clients_and_lets_a_begun_request_finish(self):
        self.serve("--grace", "10ms")
        idle, busy = self.client(), self.client()
        idle.get("/")
        busy.send(request("/") + b"GET / HT")
        busy.reply()
        self.terminate()
        self.assertTrue(idle.at_eof())
        busy.send(b"TP/1.1\r\nHost: localhost\r\n\r\n")
        self.assert_last_reply(busy, 200)

    def test_drain_waits_for_clients_that_have_only_connected(self):
        self.serve("--threads", "2", "--grace", "0")
        newcomers = [self.client() for _ in range(50)]
        idlers = [self.client() for _ in range(30)]  # some on each loop, to show that it drains
        for idle in idlers:
            idle.get("/")
        began = time.monotonic()
        self.terminate()
        self.assertTrue(all(idle.at_eof() for idle in idlers))
        silent = newcomers.pop()
        for client in newcomers:
            client.send(request("/bytes/1") + request("/"))
        if time.monotonic() - began < 1:  # on a machine that stalled, they were rightly too late
            for client in newcomers:
                self.assertEqual(client.reply().body, pattern(1))
                self.assert_last_reply(client, 200)
        self.assertTrue(silent.at_eof())
        self.assertGreaterEqual(time.monotonic() - began, 1)

    def test_drain_answers_clients_that_are_still_in_the_backlog(self):
        self.serve("--threads", "2")
        self.server.process.send_signal(signal.SIGSTOP)
        clients = [self.client() for _ in range(300)]
        for client in clients:
            client.send(request("/delay/1") + request("/"))
        self.terminate()
        self.server.process.send_signal(signal.SIGCONT)
        for client in clients:
            self.assertEqual([client.reply().body, client.reply().body], [b"waited\n", HELLO])

    def test_drain_answers_requests_that_wait_unread_behind_a_stream(self):
        self.serve("--grace", "0")
        idle, busy = self.client(), self.client()
        busy.send(request("/bytes/30000000"))
        busy.head()
        busy.send(request("/") * 3)
        idle.get("/")
        self.terminate()
        self.assertTrue(idle.at_eof())
        self.assertEqual(len(busy.input.read(30000000)), 30000000)
        self.assertEqual(busy.bodies_until_eof(), [HELLO] * 3)

    def test_drain_ends_a_client_that_never_stops_pipelining(self):
        self.serve("--drain", "never")
        client = self.client()
        client.send(request("/delay/1") * 10)
        client.reply()
        self.terminate()
        while "Connection" not in client.get("/delay/1").headers:
            pass
        self.assertTrue(client.at_eof())

    def test_metrics_are_answered_in_a_drain_of_two_threads(self):
        self.serve("--threads", "2")
        client = self.client()
        client.send(request("/") + b"GET /metrics HT")
        client.reply()
        self.terminate()
        wait_until(lambda: not listeners_on(self.server.port))
        client.send(b"TP/1.1\r\nHost: localhost\r\n\r\n")
        metrics = self.parse_metrics(self.assert_last_reply(client, 200).body.decode())
        self.assertEqual(sum(metrics["gyre_connections"].values()), 1)

    def test_reply_that_outlasts_the_drain_is_reset(self):
        self.serve("--drain", "10ms")
        client = self.client()
        client.send(request("/") + request("/delay/3600000"))
        client.reply()
        self.assertEqual(self.server.stop(signal.SIGINT), 0)
        self.assertRaises(ConnectionResetError, client.at_eof)


class CommandLine(HttpTest):
    def test_help_names_the_flags_and_paths(self):
        self.assert_help("http", "--listen", "--idle", "--header-timeout", "--threads", "/metrics")

    def test_bad_flags_get_one_line(self):
        self.serve()
        for flags, cause in [
            (["--bogus"], "--bogus"),
            (["--idle", "soon"], "--idle"),
            (["--header-timeout", "5"], "one unit"),
            (["--header-timeout"], "needs a value"),
            (["--threads", "-1"], "--threads"),
            (["--listen", "127.0.0.1"], "expected an address"),
            (["--listen", self.server.address], "in use"),
        ]:
            self.assert_refused("http", flags, cause)


if __name__ == "__main__":
    main("http")
