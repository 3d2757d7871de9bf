"""The hiredis adapter, through gyre-redis and a real redis-server."""

import shutil
import socket
import time

from harness import ExampleTest, main, program, run


class WithServer(ExampleTest):
    def setUp(self):
        if not shutil.which("redis-server"):
            self.skipTest("redis-server is not installed")
        self.port = ["--port", str(self.start_redis())]

    def redis(self, *arguments):
        result = run(program("redis"), *self.port, *arguments)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        return result.stdout

    def test_each_kind_of_reply_is_printed(self):
        self.assertEqual(self.redis("SET", "key", "two words"), "OK\n")
        self.assertEqual(self.redis("--host", "localhost", "get", "key"), "two words\n")
        self.assertEqual(self.redis("--", "INCRBY", "count", "-5"), "-5\n")
        self.assertEqual(self.redis("MGET", "count", "missing"), "-5\n(nil)\n")
        self.assertEqual(self.redis("KEYS", "none*"), "")
        self.assertEqual(self.redis("ECHO", "é\n\x1b[2J\\"), "é\\x0a\\x1b[2J\\x5c\n")
        self.assertEqual(self.redis("SUBSCRIBE", "news"), "subscribe\nnews\n1\n")
        self.assert_refused("redis", [*self.port, "INCR", "key"], "not an integer")

    def test_pipelined_replies_arrive_in_order(self):
        counts = self.redis("--repeat", "10000", "INCR", "count").split()
        self.assertTrue(counts == [str(count) for count in range(1, 10001)])

    def test_traffic_larger_than_the_socket_buffers_is_intact(self):
        value = "0123456789" * 10000
        self.assertTrue(self.redis("--repeat", "100", "ECHO", value) == (value + "\n") * 100)

    def test_timer_ends_a_command_that_gets_no_reply(self):
        began = time.monotonic()
        flags = [*self.port, "--timeout", "80ms", "--repeat", "3", "BLPOP", "empty", "0"]
        self.assert_refused("redis", flags, "Timeout")
        self.assertGreaterEqual(time.monotonic() - began, 0.080)

    def test_timeout_can_be_turned_off(self):
        for off in ["0", "never"]:
            self.assertEqual(self.redis("--timeout", off, "BLPOP", "empty", "0.01"), "(nil)\n")

    def test_server_that_goes_away_is_reported_once(self):
        flags = [*self.port, "--repeat", "3", "SHUTDOWN", "NOSAVE"]
        self.assert_refused("redis", flags, f"port {self.port[1]}: ")


class WithoutServer(ExampleTest):
    def setUp(self):
        self.sock = socket.socket()
        self.addCleanup(self.sock.close)
        self.sock.bind(("127.0.0.1", 0))
        self.port = ["--port", str(self.sock.getsockname()[1])]

    def test_refused_connection_is_reported(self):
        self.assert_refused("redis", [*self.port, "PING"], "Connection refused")

    def test_timer_ends_a_connect_that_gets_no_answer(self):
        self.sock.listen(0)
        with socket.create_connection(self.sock.getsockname()):  # fills the backlog
            began = time.monotonic()
            self.assert_refused("redis", [*self.port, "--timeout", "80ms", "PING"], "Timeout")
            self.assertGreaterEqual(time.monotonic() - began, 0.080)

    def test_help_names_the_flags(self):
        self.assert_help("redis", "COMMAND", "--host", "--port", "--repeat", "--timeout")

    def test_bad_flags_get_one_line(self):
        for flags, cause in [
            ([], "no command"),
            (["--bogus", "PING"], "--bogus"),
            (["--port", "65536", "PING"], "--port"),
            (["--repeat", "0", "PING"], "--repeat"),
            (["--timeout", "5", "PING"], "one unit"),
        ]:
            self.assert_refused("redis", [*self.port, *flags], cause)


if __name__ == "__main__":
    main("redis")
