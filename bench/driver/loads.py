"""What yields the figures: our programs, wrk, h2load and redis-benchmark.

A load's `start` gives its process, and a function that turns what that printed into the figures.
A wrong reply is an error.
"""

import json
import re
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from subprocess import Popen

import processes
from processes import CONTENDER_CORE, LOAD_CORE, BenchError, Metrics, last_line, parse_line
from servers import CONFIGURATIONS, FILES, HOST, Serving, Site

Started = tuple[Popen, Callable[[str], Metrics]]

SETTLE_S = 0.03


@dataclass(frozen=True)
class Program:
    """Prints its own figures. Without a server, it is the contender itself."""

    command: str  # within the build's bench folder

    @contextmanager
    def start(self, site: Site, server: Serving | None) -> Iterator[Started]:
        command, inherited = site.words(f"@build/bench/{self.command}"), []
        if server:
            command += [f"--port={server.port}", f"--pid={server.pid}"]
        if server and server.upstream:
            inherited = [server.upstream.fileno()]
            command += [f"--upstream-fd={inherited[0]}"]
        core = LOAD_CORE if server else CONTENDER_CORE
        environment = {"GYRE_BACKEND": "io_uring"}
        with processes.spawn(command, core, environment, pass_fds=inherited) as process:
            yield process, lambda output: parse_line(last_line(output))


@dataclass(frozen=True)
class Script:
    """A Python program that starts all it needs, on any core, and prints its figures as JSON."""

    command: str  # within bench

    @contextmanager
    def start(self, site: Site, server: None) -> Iterator[Started]:
        script, *arguments = site.words(self.command)
        command = [sys.executable, "-B", CONFIGURATIONS.parent / script, *arguments]
        with processes.spawn(command, None, {"GYRE_BACKEND": "io_uring"}) as process:
            try:
                yield process, lambda output: json.loads(last_line(output))
            finally:
                process.send_signal(signal.SIGINT)  # a kill would leave its servers running
                process.wait(processes.START_TIMEOUT_S)


def meter(server: Serving) -> Callable[[float], float]:
    """Returns a function from the requests made since now to the server's microseconds for each."""
    before = processes.cpu_seconds(server.pid)

    def per_request(requests: float) -> float:
        time.sleep(SETTLE_S)  # so that work that the server has put off is counted
        return round((processes.cpu_seconds(server.pid) - before) / requests * 1e6, 4)

    return per_request


@dataclass(frozen=True)
class Wrk:
    """It runs for a second, which is the least that it can."""

    path: str
    expected: str  # one of servers.FILES
    connections: int
    keep_alive: bool = True

    @contextmanager
    def start(self, site: Site, server: Serving) -> Iterator[Started]:
        command = [
            *f"wrk -t1 -c{self.connections} -d1 --timeout 20".split(),
            *([] if self.keep_alive else ["-H", "Connection: close"]),
            *("-s", CONFIGURATIONS / "check_replies.lua"),
            *(f"http://{HOST}:{server.port}{self.path}", "--", site.folder / self.expected),
        ]
        per_request = meter(server)

        def figures(output: str) -> Metrics:
            counts = parse_line(last_line(output))
            if counts["failed"] or not counts["requests"]:
                raise BenchError(f"wrk: {counts['failed']:.0f} of {counts['requests']:.0f} failed")
            cpu_us = per_request(counts["requests"])
            load_us = counts["cpu_seconds"] / counts["requests"] * 1e6
            return {"cpu_us": cpu_us, "with_load_us": round(cpu_us + load_us, 4)}

        with processes.spawn(command, LOAD_CORE) as process:
            yield process, figures


@dataclass(frozen=True)
class H2load:
    """Asks for / over TLS. It counts the statuses and the bytes, but compares no body."""

    streams: int
    requests: int

    @contextmanager
    def start(self, site: Site, server: Serving) -> Iterator[Started]:
        command = (
            f"h2load -c20 -m{self.streams} -n{self.requests} --groups=P-256 "
            f"--tls13-ciphers=TLS_AES_128_GCM_SHA256 https://{HOST}:{server.port}/"
        )
        per_request = meter(server)

        def figures(output: str) -> Metrics:
            counts = re.search(r"(\d+) succeeded.* (\d+) 2xx.*\((\d+)\) data", output, re.DOTALL)
            expected = [self.requests, self.requests, self.requests * len(FILES["index.html"])]
            if not counts or list(map(int, counts.groups())) != expected:
                raise BenchError(f"h2load did not get every reply:\n{output}")
            return {"cpu_us": per_request(self.requests)}

        with processes.spawn(command.split(), LOAD_CORE) as process:
            yield process, figures


@dataclass(frozen=True)
class RedisBenchmark:
    """It stops at an error or a malformed reply, but compares no values. So every key is stored
    beforehand, and read back afterwards."""

    test: str  # set or get
    keys: int
    requests: int

    VALUE = b"?" * 64

    @contextmanager
    def start(self, site: Site, server: Serving) -> Iterator[Started]:
        names = [b"key:%012d" % number for number in range(self.keys)]
        if set(ask(server, [[b"SET", name, self.VALUE] for name in names])) != {b"+OK"}:
            raise BenchError("SET gave a wrong reply")
        command = (
            f"redis-benchmark -h {HOST} -p {server.port} -t {self.test} -c 100 -n {self.requests} "
            f"-r {self.keys} -d {len(self.VALUE)} --csv"
        )
        per_request = meter(server)

        def figures(_: str) -> Metrics:
            cpu_us = per_request(self.requests)
            self.read_back(server, names)
            return {"cpu_us": cpu_us}

        with processes.spawn(command.split(), LOAD_CORE) as process:
            yield process, figures

    def read_back(self, server: Serving, names: list[bytes]) -> None:
        values = ask(server, [[b"GET", name] for name in names])
        # SET writes one value of its own, to keys that it draws at random.
        changed = [value for value in values if value != self.VALUE]
        if self.test == "get":
            right = not changed
        else:
            right = len(changed) > 0.9 * self.keys and len(set(changed)) == 1
        if not right or {len(value) for value in values} != {len(self.VALUE)}:
            raise BenchError(f"the keys hold wrong values after redis-benchmark -t {self.test}")


Load = Program | Script | Wrk | H2load | RedisBenchmark


def ask(server: Serving, commands: list[list[bytes]]) -> list[bytes]:
    """Each reply's string, or else its one line."""
    at_once, replies = 500, []
    with (
        socket.create_connection((HOST, server.port), processes.START_TIMEOUT_S) as connection,
        connection.makefile("rb") as stream,
    ):
        for start in range(0, len(commands), at_once):
            batch = commands[start : start + at_once]
            connection.sendall(b"".join(b" ".join(words) + b"\r\n" for words in batch))
            for _ in batch:
                line = stream.readline()
                is_string = line.startswith(b"$") and not line.startswith(b"$-")
                replies.append((stream.readline() if is_string else line).removesuffix(b"\r\n"))
    return replies
