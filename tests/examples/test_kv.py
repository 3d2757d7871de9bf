"""gyre-kv, end to end: with Redis's own clients, and beside a real redis-server."""

import socket
import time

from harness import PATIENCE, ExampleTest, main, read_exactly, read_to_eof, run, wait_until


def array(*words):
    return b"*%d\r\n" % len(words) + b"".join(bulk(word) for word in words)


def bulk(word):
    return b"$%d\r\n%s\r\n" % (len(word), word)


def converse(port, requests):
    """Everything that the server on `port` says to `requests`."""
    with socket.create_connection(("127.0.0.1", port), PATIENCE) as sock:
        sock.sendall(requests)
        sock.shutdown(socket.SHUT_WR)
        return read_to_eof(sock)


def cli(server, *words):
    result = run("redis-cli", "-h", server.host, "-p", str(server.port), *words)
    return result.stdout.strip()


SCRIPT = rb"""PING
ping hello
PING a b
GET missing
SET k v
gEt k
SET k v ex 1000
SET k v Px 1000000
SET k w
PTTL k
PTTL missing
SET k v EX 0
SET k v PX -1
SET k v EX soon
SET k v EX 01
SET k v EX +1
SET k v EX 9223372036854775807
SET k v PX 9223372036854775808
SET k v EX
SET k v EX 1 PX 1
SET k v sideways 1
SET k
GET
GET k k
GET k
PEXPIRE k 1000000
PEXPIRE missing 1000
PEXPIRE k x
PEXPIRE k
PEXPIRE k -5
DBSIZE
DBSIZE now

   SET   a   "two words\r\n\x00\xfF\xg\"\\"
GET a
SET "" 'it\'s \n'
GET ""
SET b half" quoted"
GET b
DBSIZE
DEL a b a missing
DEL
frobnicate
frobnicate one "t\r\nwo"
"""


class Kv(ExampleTest):
    def test_answers_as_a_real_redis_does(self):
        ours, theirs = self.start("kv").port, self.start_redis()
        binary = bytes(range(256))
        for requests in [
            SCRIPT,
            SCRIPT.replace(b"\n", b"\r\n"),
            array(b"SET", binary, binary) + b"*0\r\n*-1\r\n" + array(b"get", binary),
            array(b"x" * 200, b"y" * 100, b"z" * 100, b"unseen"),
            b"PING\r\n*x\r\nPING\r\n",
            b"*1\r\n$-1\r\n",
            b'GET "open\n',
            b'GET "a"b\n',
        ]:
            expected = converse(theirs, requests)
            self.assertTrue(expected)
            self.assertEqual(converse(ours, requests).split(b"\r\n"), expected.split(b"\r\n"))

    def test_redis_cli_runs_every_command(self):
        server = self.start("kv")
        self.assertEqual(cli(server, "ping"), "PONG")
        self.assertEqual(cli(server, "set", "k", "a value", "ex", "1000"), "OK")
        self.assertEqual(cli(server, "get", "k"), "a value")
        self.assertIn(int(cli(server, "pttl", "k")), range(500_000, 1_000_001))
        self.assertEqual(cli(server, "pexpire", "k", "400000"), "1")
        self.assertIn(int(cli(server, "pttl", "k")), range(1, 400_001))
        self.assertEqual(cli(server, "dbsize"), "1")
        self.assertEqual(cli(server, "del", "k", "other"), "1")
        self.assertIn("unknown command 'incr'", cli(server, "incr", "k"))

    def test_redis_benchmark_pipelines(self):
        server = self.start("kv")
        flags = "-t ping,set,get -n 4000 -c 10 -P 16 -r 50 --csv".split()
        result = run("redis-benchmark", "-h", server.host, "-p", str(server.port), *flags)
        self.assertEqual(result.returncode, 0, result.stderr)
        for name in ["PING_INLINE", "PING_MBULK", "SET", "GET"]:
            self.assertIn(f'"{name}"', result.stdout)
        self.assertEqual(cli(server, "dbsize"), "50")

    def test_a_key_expires_untouched_and_not_early(self):
        port = self.start("kv").port
        start = time.monotonic()
        self.assertEqual(converse(port, b"SET brief v PX 50\nSET lasting v\n"), b"+OK\r\n" * 2)
        wait_until(lambda: converse(port, b"DBSIZE\n") == b":1\r\n")
        self.assertGreaterEqual(time.monotonic() - start, 0.05)
        self.assertEqual(converse(port, b"GET brief\nGET lasting\n"), b"$-1\r\n" + bulk(b"v"))

    def test_max_entries_evicts_the_least_recently_used(self):
        port = self.start("kv", "--max-entries", "2").port
        converse(port, b"SET a 1\nSET b 2\nGET a\nSET c 3\n")
        self.assertEqual(
            converse(port, b"GET a\nGET b\nGET c\n"), bulk(b"1") + b"$-1\r\n" + bulk(b"3")
        )

    def test_an_idle_client_is_closed(self):
        server = self.start("kv", "--idle", "50ms")
        start = time.monotonic()
        self.assertEqual(read_to_eof(self.connect(server)), b"")
        self.assertGreaterEqual(time.monotonic() - start, 0.05)

    def test_a_malformed_or_oversized_request_gets_an_error_and_a_close(self):
        server = self.start("kv")
        for request, cause in [
            (b"*1\r\n+PING\r\n", b"expected '$'"),
            (b"*1\r\n$4\r\nPINGxx", b"expected CRLF after a bulk string"),
            (b"*1025\r\n", b"invalid multibulk length"),
            (array(b"SET", b"k", b"v" * (2 << 20)), b"too big request"),
            (b"x" * 70_000, b"too big inline request"),
        ]:
            sock = self.connect(server)
            sock.sendall(b"PING\n" + request)
            self.assertEqual(read_to_eof(sock), b"+PONG\r\n-ERR Protocol error: %s\r\n" % cause)
            sock.close()

    def test_a_key_or_ttl_past_the_limit_is_refused_and_the_client_stays(self):
        key = b"k" * 65537
        requests = array(b"SET", key, b"v") + array(b"GET", key) + b"SET k v EX 4000000000\nPING\n"
        self.assertEqual(
            converse(self.start("kv").port, requests),
            b"-ERR key is too long\r\n$-1\r\n-ERR invalid expire time in 'set' command\r\n+PONG\r\n",
        )

    def test_a_pipeline_of_large_replies_has_bounded_memory(self):
        server, value = self.start("kv"), b"v" * 1_000_000
        with self.connect(server) as sock:
            sock.sendall(array(b"SET", b"k", value) + b"GET k\n" * 100)
            self.assertEqual(read_exactly(sock, 5), b"+OK\r\n")
            for _ in range(100):
                self.assertTrue(read_exactly(sock, len(bulk(value))) == bulk(value))
        self.assert_memory_below(server, 32)

    def test_explains_its_flags(self):
        self.assert_help("kv", "--listen", "--idle", "--max-entries")
        self.assert_refused("kv", ["--max-entries", "many"], "whole number")
        self.assert_refused("kv", ["--idle", "5"], "unit")


main("kv")
