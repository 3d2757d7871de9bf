"""What yields the figures: our programs, wrk and redis-benchmark. A wrong reply is an error."""

import re
import resource
import signal
import socket
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from subprocess import Popen

import processes
from processes import CONTENDER_CORE, LOAD_CORE, BenchError, Metrics
from servers import CONFIGURATIONS, HOST, Serving, Site


@dataclass(frozen=True)
class Program:
    """Prints its own figures. Without a server, it is the contender itself."""

    command: str  # within the build's bench folder

    def start(self, site: Site, server: Serving | None) -> AbstractContextManager[Popen]:
        command, inherited = site.words(f"@build/bench/{self.command}"), []
        if server:
            command += [f"--port={server.port}", f"--pid={server.pid}"]
        if server and server.upstream:
            inherited = [server.upstream.fileno()]
            command += [f"--upstream-fd={inherited[0]}"]
        core = LOAD_CORE if server else CONTENDER_CORE
        environment = {"GYRE_BACKEND": "io_uring"}
        return processes.spawn(command, core, environment, pass_fds=inherited)

    def measure(self, site: Site, server: Serving | None) -> Metrics:
        with self.start(site, server) as process:
            return processes.parse_line(processes.finish(process))


def cpu_of_ended_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def meter(server: Serving, load: Callable[[], float]) -> Metrics:
    """`load` runs a program to its end, and returns how many requests that made."""
    load_cpu = cpu_of_ended_children()
    cpu, began = processes.cpu_seconds(server.pid), time.monotonic()
    requests = load()
    cpu, length = processes.cpu_seconds(server.pid) - cpu, time.monotonic() - began
    load_cpu = cpu_of_ended_children() - load_cpu
    return {
        "cpu_us": round(cpu / requests * 1e6, 4),
        "with_load_us": round((cpu + load_cpu) / requests * 1e6, 4),
        "rate": round(requests / length),
        "busy_percent": round(cpu / length * 100, 1),
    }


@dataclass(frozen=True)
class Wrk:
    path: str
    expected: str  # one of servers.FILES
    connections: int
    run_ms: int
    keep_alive: bool = True

    def measure(self, site: Site, server: Serving) -> Metrics:
        self.run(site, server, 0)  # a warm-up, since wrk stops only every tenth of a second
        return meter(server, lambda: self.run(site, server, self.run_ms))

    def run(self, site: Site, server: Serving, run_ms: int) -> float:
        command = [
            *f"wrk -t1 -c{self.connections} -d{run_ms // 1000 + 1} --timeout 20".split(),
            *([] if self.keep_alive else ["-H", "Connection: close"]),
            *("-s", CONFIGURATIONS / "check_replies.lua"),
            *(f"http://{HOST}:{server.port}{self.path}", "--", site.folder / self.expected),
        ]
        with processes.spawn(command, LOAD_CORE) as wrk:
            # Its durations are whole seconds, but it also reports when it is interrupted.
            for _ in processes.while_starting(wrk):
                if catches(wrk.pid, signal.SIGINT):
                    break
            time.sleep(run_ms / 1000)
            wrk.send_signal(signal.SIGINT)
            counts = processes.parse_line(processes.finish(wrk))
        if counts["failed"] or (run_ms and not counts["requests"]):
            raise BenchError(f"wrk: {counts['failed']:.0f} of {counts['requests']:.0f} failed")
        return counts["requests"]


def catches(pid: int, number: signal.Signals) -> bool:
    caught = re.search(r"^SigCgt:\s*(\w+)", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)
    return bool(int(caught[1], 16) >> (number - 1) & 1)


@dataclass(frozen=True)
class RedisBenchmark:
    """It stops at an error or a malformed reply, but compares no values. So every key is stored
    beforehand, and read back afterwards."""

    test: str  # set or get
    keys: int
    requests: int

    VALUE = b"?" * 64

    def measure(self, site: Site, server: Serving) -> Metrics:
        names = [b"key:%012d" % number for number in range(self.keys)]
        if set(ask(server, [[b"SET", name, self.VALUE] for name in names])) != {b"+OK"}:
            raise BenchError("SET gave a wrong reply")
        metrics = meter(server, lambda: self.run(server))
        values = ask(server, [[b"GET", name] for name in names])
        # SET writes one value of its own, to keys that it draws at random.
        changed = [value for value in values if value != self.VALUE]
        if self.test == "get":
            right = not changed
        else:
            right = len(changed) > 0.9 * self.keys and len(set(changed)) == 1
        if not right or {len(value) for value in values} != {len(self.VALUE)}:
            raise BenchError(f"the keys hold wrong values after redis-benchmark -t {self.test}")
        return metrics

    def run(self, server: Serving) -> float:
        command = (
            f"redis-benchmark -h {HOST} -p {server.port} -t {self.test} -c 100 -n {self.requests} "
            f"-r {self.keys} -d {len(self.VALUE)} --csv"
        )
        with processes.spawn(command.split(), LOAD_CORE) as process:
            processes.finish(process)
        return self.requests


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
