"""What is measured: each section's cases and contenders, with their lengths and rounds.

Lengths and rounds are chosen so that the whole run takes a quarter of an hour on two cores.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

MILLION = 1_000_000


@dataclass(frozen=True)
class Program:
    path: str  # within the build's bench folder
    options: dict[str, int | str] = field(default_factory=dict)
    backend: str = "io_uring"  # named, so that gyre cannot fall back unnoticed

    def given(self, **options: int | str) -> "Program":
        return Program(self.path, self.options | options, self.backend)


@dataclass(frozen=True)
class Run:
    contender: str
    program: Program  # prints the result
    server: Program | None = None
    counted: bool = False  # a pass that yields only system calls and allocations


@dataclass(frozen=True)
class Case:
    name: str
    rounds: int
    runs: list[Run]
    at_once: int = 1


GYRE = "gyre"
GYRE_EPOLL = "gyre, epoll"
GYRE_START = "gyre, reading the clock"
COMMON = "libevent, common timeouts"
RING = "bare liburing"
TIMERFD = "bare timerfd"
PEERS = ["libuv", "libev", "libevent"]

TIMER_CONTENDERS = {
    GYRE: ("gyre", "start_at"),
    GYRE_START: ("gyre", "start"),
    **{peer: (peer, "heap") for peer in PEERS},
    COMMON: ("libevent", "common"),
    "bare hierarchical wheel": ("wheel", "hierarchical"),
    "bare hashed wheel": ("wheel", "hashed"),
    "bare binary heap": ("wheel", "binary-heap"),
    "bare 4-ary heap": ("wheel", "4-ary-heap"),
}

SERVERS = {
    GYRE: Program("sockets/echo-gyre"),
    GYRE_EPOLL: Program("sockets/echo-gyre", backend="epoll"),
    **{peer: Program(f"sockets/echo-{peer}") for peer in PEERS},
    RING: Program("sockets/echo-liburing"),
}

TIMER_ROUNDS = {1000: 5, 100_000: 5, MILLION: 5, 10 * MILLION: 1}
ECHO_CONNECTIONS = [1, 100, 1000, 10_000]
ECHO_SIZES = {64: "64 B", 16384: "16 KiB"}
ECHO_ROUNDS = {(100, 64): 21, (100, 16384): 9, (10_000, 64): 5}  # the targets are here
TICKS_US = {1000: "1 ms tick", 50: "50 µs tick"}

SPREAD_STALLS = {MILLION: "1 million over 30 s", 10 * MILLION: "10 million over 30 s"}
BURST_STALL = "1 million in one tick"
LATENESS = "one timer at a time"
TASKS = "1 million tasks"
PIPELINED = "16 pipelined requests"
CHURN = "connection churn"
IDLE = "10,000 silent connections"


def count_name(count: int) -> str:
    return f"{count // MILLION} million" if count >= MILLION else f"{count:,}"


def echo_name(connections: int, size: int) -> str:
    return f"{connections:,} connection{'s' if connections > 1 else ''}, {ECHO_SIZES[size]}"


def lateness_name(backend: str, tick_us: int) -> str:
    return f"gyre, {backend}, {TICKS_US[tick_us]}"


def timer_runs(job: str, contenders: list[str], **options: int) -> list[Run]:
    runs = []
    for name in contenders:
        library, variant = TIMER_CONTENDERS[name]
        runs.append(Run(name, Program(f"timers/{job}-{library}").given(variant=variant, **options)))
    return runs


def timers(quick: bool) -> list[Case]:
    cases = []
    for count, rounds in TIMER_ROUNDS.items():
        options = {"count": count}
        if quick:
            options = {"count": max(count // 1000, 100), "at_least": 1000, "sample": 1000}
        runs = timer_runs("operations", list(TIMER_CONTENDERS), **options)
        cases.append(Case(count_name(count), rounds, runs))
    return cases


def stall(quick: bool) -> list[Case]:
    def runs(contenders: list[str], count: int, span_ms: int) -> list[Run]:
        shrink = 1000 if quick else 1
        return timer_runs("stall", contenders, count=count // shrink, span_ms=span_ms // shrink)

    # libuv and libevent can fall behind at 10 million, so they share their longer wait.
    in_pairs = [GYRE, "libev", "libuv", "libevent"]
    return [
        *(
            Case(name, 1, runs(in_pairs, count, 30_000), at_once=2)
            for count, name in SPREAD_STALLS.items()
        ),
        Case(BURST_STALL, 3, runs([GYRE, *PEERS, COMMON], MILLION, 0)),
    ]


def lateness(quick: bool) -> list[Case]:
    program = Program("timers/lateness").given(count=20 if quick else 1000)
    runs = [Run(TIMERFD, program.given(variant="timerfd"))]
    for tick_us in TICKS_US:
        for backend in ("io_uring", "epoll"):
            name = lateness_name(backend, tick_us)
            runs.append(Run(name, program.given(variant=backend, tick_us=tick_us)))
    return [Case(LATENESS, 3, runs)]


def tasks(quick: bool) -> list[Case]:
    program = Program("timers/tasks").given(count=10_000 if quick else MILLION)
    return [Case(TASKS, 5, [Run(GYRE, program)])]


def load_case(name: str, load: Program, rounds: int, quick: bool, **serving: int) -> list[Case]:
    """The timed rounds, and one more in which the counters run, since they slow the server."""

    def runs(counted: bool, warm_up_ms: int, run_ms: int) -> list[Run]:
        if quick:
            warm_up_ms, run_ms = 0, 10
        program = load.given(warm_up_ms=warm_up_ms, run_ms=run_ms)
        return [
            Run(contender, program, server.given(**serving), counted)
            for contender, server in SERVERS.items()
        ]

    return [Case(name, rounds, runs(False, 50, 400)), Case(name, 1, runs(True, 50, 100))]


def echo(quick: bool) -> list[Case]:
    cases = []
    for size in ECHO_SIZES:
        for connections in ECHO_CONNECTIONS:
            opened = max(connections // 50, 1) if quick else connections
            load = Program("sockets/load-echo").given(connections=opened, size=size)
            rounds = ECHO_ROUNDS.get((connections, size), 3)
            cases += load_case(echo_name(connections, size), load, rounds, quick)
    return cases


def pipeline(quick: bool) -> list[Case]:
    load = Program("sockets/load-echo").given(connections=100, size=64, depth=16)
    return load_case(PIPELINED, load, 3, quick, write_size=64)


def churn(quick: bool) -> list[Case]:
    return load_case(CHURN, Program("sockets/load-churn"), 3, quick)


def idle(quick: bool) -> list[Case]:
    connections, run_ms = (200, 50) if quick else (10_000, 10_000)
    load = Program("sockets/load-idle").given(connections=connections, run_ms=run_ms)
    runs = [Run(contender, load, server) for contender, server in SERVERS.items()]
    return [Case(IDLE, 1, runs, at_once=len(runs))]


SECTIONS: dict[str, Callable[[bool], list[Case]]] = {
    section.__name__: section
    for section in (timers, stall, lateness, tasks, echo, pipeline, churn, idle)
}
