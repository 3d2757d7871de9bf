import os
import signal
import socket
import subprocess
import threading
import time

import harness
from harness import read_exactly, read_to_eof


class Echo(harness.ExampleTest):
    def assert_echoes(self, sock, message=b"hello"):
        sock.sendall(message)
        self.assertEqual(read_exactly(sock, len(message)), message)

    def test_ten_thousand_connections_share_one_timerfd(self):
        server = self.start("echo", "--idle", "10m")
        clients = [self.connect(server) for _ in range(10_000)]
        for number, client in enumerate(clients):
            client.sendall(b"%5d" % number)
        for number, client in enumerate(clients):
            self.assertEqual(read_exactly(client, 5), b"%5d" % number)
        held = server.descriptors()
        self.assertGreater(len(held), len(clients))
        self.assertEqual(held.count("anon_inode:[timerfd]"), 1)
        self.assertEqual(held.count("anon_inode:[eventpoll]"), int(harness.BACKEND == "epoll"))
        for client in clients:  # a reset leaves no port in TIME_WAIT
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, b"\1\0\0\0\0\0\0\0")

    def test_a_silent_client_is_closed_after_one_idle_period(self):
        server = self.start("echo", "--idle", " 250 MS ")
        before = time.monotonic()
        self.assertEqual(read_to_eof(self.connect(server)), b"")
        self.assertGreaterEqual(time.monotonic() - before, 0.25)

    def test_ipv6_unix_sockets_and_threads_are_served(self):
        self.assert_echoes(self.connect(self.start("echo", "--listen", "[::1]:0")))
        threaded = self.start("echo", "--threads", "3")
        self.assertEqual(threaded.descriptors().count("anon_inode:[timerfd]"), 3)
        for _ in range(20):
            self.assert_echoes(self.connect(threaded))
        path = self.folder() + "/echo.sock"
        server = self.start("echo", "--listen", "unix:" + path)
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(path)
            self.assert_echoes(client)
        self.assertEqual(server.stop(signal.SIGINT), 0)
        self.assertFalse(os.path.exists(path))

    def test_delayed_replies_reach_a_half_closed_client_in_order(self):
        client = self.connect(self.start("echo", "--delay", "0.1s"))
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        lines = [b"line %d\n" % number for number in range(30)]
        for line in lines:
            before_last = time.monotonic()
            client.sendall(line)
            time.sleep(0.001)
        client.shutdown(socket.SHUT_WR)
        self.assertEqual(read_to_eof(client), b"".join(lines))
        self.assertGreaterEqual(time.monotonic() - before_last, 0.1)

    def test_a_client_that_reads_late_costs_bounded_memory(self):
        message = os.urandom(1 << 20) * 40
        for delay in "0", "1ms":
            server = self.start("echo", "--delay", delay)
            client = self.connect(server)
            sender = threading.Thread(target=client.sendall, args=[message])
            sender.start()
            time.sleep(0.15)
            self.assertTrue(read_exactly(client, len(message)) == message)
            sender.join()
            self.assert_memory_below(server, 20)

    def test_a_drain_sends_the_replies_that_are_owed(self):
        server = self.start("echo", "--delay", "200ms")
        client = self.connect(server)
        client.sendall(b"owed")
        harness.wait_until(lambda: harness.has_been_read(client))
        server.process.terminate()
        self.assertEqual(read_to_eof(client), b"owed")
        client.close()
        self.assertEqual(server.wait(), 0)

    def test_it_serves_though_nobody_reads_its_output(self):
        path = self.folder() + "/echo.sock"
        reader, writer = os.pipe()
        os.close(reader)
        command = [harness.program("echo"), "--listen", "unix:" + path]
        with subprocess.Popen(command, stdout=writer) as server:
            try:
                os.close(writer)
                with socket.socket(socket.AF_UNIX) as client:
                    harness.wait_until(lambda: client.connect_ex(path) == 0)
                    self.assert_echoes(client)
            finally:
                server.terminate()
        self.assertEqual(server.returncode, 0)

    def test_bad_command_lines_get_one_line_with_the_cause(self):
        self.assert_help("echo", "--listen", "--idle", "--delay", "--threads")
        taken = self.start("echo", "--threads", "2").address
        for flags, cause in [
            (["--nonsense"], "--nonsense"),
            (["-x"], "-x"),
            (["stray"], "stray"),
            (["--idle"], "needs a value"),
            (["--idle", "5"], "one unit"),
            (["--idle", "1,5s"], "one number"),
            (["--idle", "1m30s"], "one number and one unit"),
            (["--help=yes"], "takes no value"),
            (["--idle", "-1s"], "expected a duration"),
            (["--delay", "1e3s"], "expected a duration"),
            (["--delay", "soon\nor later"], "expected a duration"),
            (["--delay", "9999999999999h"], "too long"),
            (["--threads", "-1"], "whole number"),
            (["--threads", "5000"], "at most"),
            (["--listen", "7000"], "expected an address"),
            (["--listen", "127.0.0.1:65536"], "above 65535"),
            (["--listen", "unix:/" + "x" * 200], "too long"),
            (["--listen", f"unix:{self.folder()}/s", "--threads", "2"], "TCP address"),
            (["--listen", taken], "already in use"),
            (["--listen", taken, "--threads", "2"], "already in use"),
        ]:
            self.assert_refused("echo", flags, cause)


harness.main("echo")
