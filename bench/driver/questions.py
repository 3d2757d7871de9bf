"""The tables of docs/performance.md, one for each question, and the README's."""

from dataclasses import dataclass, replace

import plan
from figures import Figure
from plan import (
    BLOCKING,
    GYRE,
    GYRE_AT,
    GYRE_EPOLL,
    HAPROXY,
    LIBEV,
    LIBEVENT,
    LIBUV,
    MILLION,
    NGHTTPD,
    NGINX,
    REDIS,
    RING,
    TIMERFD,
)


@dataclass(frozen=True)
class Question:
    topic: str  # goes before a figure's title wherever it appears outside its table
    figures: list[Figure]
    peers: tuple[str, ...] = ()  # the ratio is to the best of these
    floor: str = ""  # the same work with no library at all
    ours: tuple[str, ...] = (GYRE,)


@dataclass(frozen=True)
class Row:
    """A figure outside its table."""

    question: Question
    figure: Figure

    @property
    def title(self) -> str:
        return f"{self.question.topic}: {self.figure.title}"


LIBRARIES = (LIBUV, LIBEV, LIBEVENT)


def cpu(section: str, case: str) -> Figure:
    return Figure(case, section, case, "cpu_us", "µs")


def life(workload: str, count: int) -> Figure:
    case = plan.timers_name(count, workload)
    return Figure(case, "million" if count == MILLION else "timers", case, "event_ns", "ns")


HTTP = Question(
    "HTTP",
    [
        *(cpu("http", case) for case in (plan.KEEP_ALIVE, plan.ONE_REQUEST)),
        *(cpu("http", case) for case in (plan.SMALL_FILE, plan.FILE)),
        Figure(f"{plan.FILE}, with the client's CPU", "http", plan.FILE, "with_load_us", "µs"),
        Figure("p99 latency at 20,000 a second", "http", plan.PACED, "p99_us", "µs"),
    ],
    (NGINX, HAPROXY),
    RING,
)
HTTP2 = Question("HTTP/2 over TLS", [cpu("http2", case) for case in plan.STREAMS], (NGHTTPD,))
PROXY = Question(
    "Proxy",
    [
        cpu("proxy", plan.MESSAGES),
        replace(cpu("proxy", plan.RELAY), unit="ms", scale=1024 / 1000),  # from µs a MiB
    ],
    (NGINX, HAPROXY),
)
KV = Question("Key-value", [cpu("kv", "SET"), cpu("kv", "GET")], (REDIS,))
FILES = Question(
    "Files",
    [
        *(cpu("files", case) for case in plan.LOGS),
        Figure(plan.CACHED_READ, "files", plan.CACHED_READ, "cpu_ms", "ms"),
    ],
    (LIBUV,),
    BLOCKING,
)
UPLOAD = Question(
    "Upload",
    [
        Figure(plan.UPLOAD, "files", plan.UPLOAD, "cpu_ms", "ms"),
        Figure("Peak memory of the process", "files", plan.UPLOAD, "peak_mib", "MiB"),
    ],
    (BLOCKING,),
)
JOURNAL = Question(
    "Journal",
    [
        Figure(f"{plan.APPENDS}, time for each", "journal", plan.APPENDS, "each_us", "µs"),
        Figure("CPU for each", "journal", plan.APPENDS, "cpu_us", "µs"),
        Figure("p99 wait for an answer", "journal", plan.APPENDS, "p99_us", "µs"),
    ],
    (REDIS,),
)
ECHO = Question(
    "Echo",
    [cpu("echo", case) for case in (*plan.ECHOES, plan.PIPELINED)],
    LIBRARIES,
    RING,
    ours=(GYRE, GYRE_EPOLL),
)
MOVED = Question("Echo after a move", [cpu("moves", plan.HUNDRED)], (plan.UNMOVED,))
MOVE = Question("Moving", [cpu("moves", case) for case in plan.BATCHES], (plan.ACCEPTING,))
TLS = Question(
    "TLS",
    [
        *(cpu("tls", case) for case in plan.TLS_COSTS),
        Figure("Longest turn, 500 handshakes at once", "tls", plan.STORM, "longest_turn_ms", "ms"),
    ],
    (LIBEVENT,),
)
MEMORY = Question(
    "Memory of an idle connection",
    [Figure(case, "memory", case, "bytes", "B") for case in (plan.IDLE, plan.IDLE_TLS)],
    LIBRARIES,
)
LIFE = Question(
    "Timers",
    [life(workload, count) for count in plan.POPULATIONS for workload in plan.WORKLOADS],
    LIBRARIES,
    ours=(GYRE, GYRE_AT),
)
PUNCTUALITY = Question(
    "Timers",
    [
        *(
            Figure(f"Median lateness, {case} delay", "punctuality", case, "p50_us", "µs")
            for case in plan.DELAYS_US
        ),
        Figure("p99 lateness, 1 ms delay", "punctuality", "1 ms", "p99_us", "µs"),
        Figure(f"Longest turn, {plan.BURST}", "punctuality", plan.BURST, "longest_ms", "ms"),
    ],
    LIBRARIES,
    TIMERFD,
)
TASKS = Question(
    "Named tasks",
    [
        *(
            Figure(verb.title(), "tasks", plan.CROWD, f"{verb}_ns", "ns")
            for verb in ("add", "move", "remove")
        ),
        Figure("Memory per task", "tasks", plan.CROWD, "bytes", "B"),
    ],
)
JOBS = Question(
    "gyre-jobs",
    [
        Figure("Median lateness", "jobs", plan.CROWD, "lateness_p50_ms", "ms"),
        Figure("p99 lateness", "jobs", plan.CROWD, "lateness_p99_ms", "ms"),
        Figure("Delivered from a backlog", "jobs", plan.CROWD, "jobs_per_second", "a second"),
        Figure("Peak memory", "jobs", plan.CROWD, "peak_memory_mib", "MiB"),
    ],
)

QUESTIONS = {
    "http": HTTP,
    "http2": HTTP2,
    "proxy": PROXY,
    "kv": KV,
    "files": FILES,
    "upload": UPLOAD,
    "journal": JOURNAL,
    "echo": ECHO,
    "moved": MOVED,
    "move": MOVE,
    "tls": TLS,
    "memory": MEMORY,
    "timers": LIFE,
    "punctuality": PUNCTUALITY,
    "tasks": TASKS,
    "jobs": JOBS,
}


def pick(question: Question, *titles: str) -> list[Row]:
    by_title = {figure.title: figure for figure in question.figures}
    return [Row(question, by_title[title]) for title in titles]


def lives(*counts: int) -> list[Row]:
    return [Row(LIFE, life(workload, count)) for workload in plan.WORKLOADS for count in counts]


SERVER_COSTS = [
    *pick(HTTP, plan.KEEP_ALIVE, plan.ONE_REQUEST, plan.SMALL_FILE, plan.FILE),
    *pick(PROXY, plan.MESSAGES, plan.RELAY),
    *pick(HTTP2, "Ten streams a connection"),
    *pick(KV, "GET"),
]
HEADLINE = [
    *SERVER_COSTS,
    *pick(ECHO, plan.HUNDRED),
    *pick(TLS, "Echo, 64 B", "Full handshake"),
    *lives(MILLION),
]
CHARTS = {
    "servers": ("Server CPU time per request", SERVER_COSTS),
    "timers": ("CPU time per event, over the timers' whole life", lives(100_000, MILLION)),
}
