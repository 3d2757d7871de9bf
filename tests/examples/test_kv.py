"""gyre-kv, end to end: with Redis's own clients, and beside a real redis-server."""

import os
import random
import re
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


def read_reply(stream):
    """One reply, as its first line and what that announces."""
    line = stream.readline()
    marker = line[:1]
    if marker in (b"$", b"=") and line != b"$-1\r\n":
        return line, stream.read(int(line[1:]) + 2)
    if marker in (b"*", b"%"):
        return line, [read_reply(stream) for _ in range(int(line[1:]) * (1 + (marker == b"%")))]
    return line, None


def random_commands(rng, count):
    """Mostly valid commands. No two lifetimes are within 1000 s, so the clock decides nothing."""
    lifetimes = iter(rng.sample(range(1000, 10**9, 1000), count))

    def pick(*choices):
        return rng.choice(choices)

    def key():
        return pick(b"a", b"A", b"b", b"", b"two words", b"\0\xff")

    def some(make, most):
        return [word for _ in range(rng.randint(0, most)) for word in make()]

    def lifetime(per_second):
        odd = pick(0, -1, -(2**63), -(2**63) // 1000, 2**63 - 1, 2**63, "01", "+1", "1.5", "", "x")
        return str(odd if rng.random() < 0.2 else next(lifetimes) * per_second).encode()

    def conditions():
        return some(lambda: [pick(b"NX", b"xx", b"GT", b"lt", b"GT", b"lt", b"other")], 2)

    def name():
        return pick(b"worker", b"w-2", b"", b"a b", b"\xe9")

    def hello_option():
        return pick([b"setname", name()], [b"AUTH", pick(b"default", b"Default"), b"x"], [b"auth"])

    makers = [
        lambda: [b"SET", key(), rng.randbytes(rng.choice([0, 9, 10, 100, 20_000]))],
        lambda: [b"SET", key(), b"v", b"EX", lifetime(1)],
        lambda: [b"SET", key(), b"v", b"px", lifetime(1000)],
        lambda: [b"GET", key()],
        lambda: [b"DEL", key(), *some(lambda: [key()], 1)],
        lambda: [b"EXISTS", key(), *some(lambda: [key()], 3)],
        lambda: [b"EXPIRE", key(), lifetime(1), *conditions()],
        lambda: [b"PEXPIRE", key(), lifetime(1000), *conditions()],
        lambda: [pick(b"TTL", b"PTTL"), key()],
        lambda: pick([b"DBSIZE"], [b"PING"], [b"PING", key()], [b"ECHO", key()], [b"no", key()]),
        lambda: [b"HELLO", pick(b"2", b"3", b"3", b"1", b"4", b"x"), *some(hello_option, 2)],
        lambda: [b"CLIENT", *pick([b"ID"], [b"GetName"], [b"SETNAME", name()], [b"SETINFO", b"x"])],
        lambda: pick([b"CONFIG", b"GET", pick(b"save", b"appendonly", b"no")], [b"CONFIG", b"no"]),
    ]
    for _ in range(count):
        command, *args = rng.choice(makers)()
        if rng.random() < 0.1:
            args = pick(args[:-1], args + [b"extra"])
        yield [pick(command, command.lower(), command.title()), *args]


def comparable(command, reply):
    """The reply without what rightly differs: the client's number, and the time that has passed."""
    name, (line, body) = command[0].upper(), reply
    if name == b"HELLO" and body:
        return line, body[:7] + body[8:]
    if name == b"CLIENT" and line.startswith(b":"):
        return int(line[1:]) > 0
    if name in (b"TTL", b"PTTL") and re.match(rb":\d", line):
        return "thousands of seconds", -(-int(line[1:]) // (1000 if name == b"TTL" else 10**6))
    return reply


def info(port, *sections):
    """Maps each heading of INFO to its fields."""
    text = converse(port, array(b"INFO", *sections)).decode().split("\r\n", 1)[1]
    parts = [part.split("\r\n") for part in text.strip().split("\r\n\r\n") if part]
    return {heading: dict(line.split(":", 1) for line in lines) for heading, *lines in parts}


class Kv(ExampleTest):
    def test_random_commands_get_the_replies_of_a_real_redis(self):
        seed = int(os.environ.get("GYRE_SEED", "1"), 0)
        commands = list(random_commands(random.Random(seed), 5000))
        transcripts = []
        for port in [self.start("kv").port, self.start_redis()]:
            transcripts.append([])
            sock = socket.create_connection(("127.0.0.1", port), PATIENCE)
            with sock, sock.makefile("rb") as stream:
                for first in range(0, len(commands), 20):
                    batch = commands[first : first + 20]
                    sock.sendall(b"".join(array(*command) for command in batch))
                    transcripts[-1] += [comparable(each, read_reply(stream)) for each in batch]
        for number, (command, ours, theirs) in enumerate(zip(commands, *transcripts)):
            self.assertEqual(ours, theirs, f"GYRE_SEED={seed}, command {number}: {command}")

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
            b"PING\nQUIT now\nSET late v\n",
            b"INFO nothing\nHELLO 4\nCLIENT\nCLIENT HELP me\nCONFIG\nEXISTS late\n",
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

    def test_redis_cli_pipe_sees_its_last_reply(self):
        port = str(self.start("kv").port)
        commands = b"".join(array(b"SET", b"%d" % number, b"v") for number in range(10_000))
        result = run("redis-cli", "-p", port, "--pipe", input=commands.decode())
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        self.assertIn("errors: 0, replies: 10000", result.stdout)

    def test_info_has_redis_sections_and_fields_with_its_own_counts(self):
        port, redis = self.start("kv", "--max-entries", "1").port, self.start_redis()
        for each in [port, redis]:
            converse(each, b"SET a 1\nSET b 2\nGET b\nGET b\nGET c\n")
        ours, theirs = info(port), info(redis)
        self.assertEqual(list(ours), [heading for heading in theirs if heading in ours])
        for heading, fields in ours.items():
            self.assertLessEqual(set(fields), set(theirs[heading]))
        self.assertEqual(ours["# Persistence"], {"loading": "0"})
        self.assertEqual(ours["# Keyspace"], {"db0": "keys=1,avg_ttl=0"})
        self.assertEqual(list(ours["# Stats"].values()), ["2", "0", "1", "2", "1"])
        self.assertEqual(list(info(port, b"KEYSPACE", b"server")), ["# Server", "# Keyspace"])
        self.assertEqual(list(info(port, b"all")), list(ours))
        wait_until(lambda: info(port)["# Clients"] == {"connected_clients": "1"})
        self.assertTrue(converse(port, b"HELLO 3\nINFO no\n").endswith(b"=4\r\ntxt:\r\n"))

    def test_help_lists_the_subcommands(self):
        server = self.start("kv")
        self.assertIn("CLIENT SETNAME <name>", cli(server, "client", "help").splitlines())
        self.assertIn("CONFIG GET appendonly", cli(server, "config", "help").splitlines())

    def test_ttl_rounds_to_the_nearest_second(self):
        port = self.start("kv").port
        for lifetime in [100_400, 100_900]:
            replies = converse(port, b"SET k v PX %d\nPTTL k\nTTL k\nPTTL k\n" % lifetime)
            before, seconds, after = (int(line[1:]) for line in replies.split()[1:])
            self.assertIn(seconds, range((after + 500) // 1000, (before + 500) // 1000 + 1))

    def test_commands_in_an_http_request_are_not_run(self):
        port = self.start("kv").port
        for method in [b"POST", b"PUT"]:
            converse(port, method + b" / HTTP/1.1\r\nHost: localhost\r\n\r\nSET k v\r\n")
        self.assertEqual(converse(port, b"EXISTS k\n"), b":0\r\n")

    def test_redis_benchmark_pipelines(self):
        server = self.start("kv")
        flags = "-t ping,set,get -n 4000 -c 10 -P 16 -r 50 --csv".split()
        result = run("redis-benchmark", "-h", server.host, "-p", str(server.port), *flags)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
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
        converse(port, b"SET a 1\nSET b 2\nGET a\nEXISTS b\nSET c 3\n")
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
