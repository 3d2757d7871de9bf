"""The tables of docs/performance.md: which figures each shows, and gyre's targets."""

from dataclasses import dataclass, replace

import plan
from figures import Figure
from plan import (
    COMMON,
    GYRE,
    GYRE_EPOLL,
    HAPROXY,
    LAZY,
    LIBEV,
    LIBEVENT,
    LIBUV,
    MILLION,
    NGINX,
    NGINX_PUSHING,
    REDIS,
    RING,
    TIMERFD,
)


@dataclass(frozen=True)
class Question:
    contenders: list[str]
    figures: list[Figure]
    topic: str = ""  # goes before a figure's title wherever it appears outside its table


WEB_SERVERS = (NGINX, HAPROXY)
LIBRARIES = (LIBUV, LIBEV, LAZY, LIBEVENT, COMMON)
RIVALS = (*LIBRARIES, *WEB_SERVERS, NGINX_PUSHING, REDIS)
PER_GIB = {"unit": "ms", "scale": 1024 / 1000}  # from µs a MiB


def cpu(section: str, case: str, against: tuple[str, ...], limit: float | None = None) -> Figure:
    return Figure(case, section, case, "cpu_us", "µs", against, limit)


def life(workload: str, count: int) -> Figure:
    case = plan.timers_name(count, workload)
    section, against, limit = {
        1000: ("thousand", (LIBEV, LAZY), 1),
        100_000: ("timers", LIBRARIES, 1 / 3),
        MILLION: ("million", LIBRARIES, 1 / 4),
    }[count]
    return Figure(case, section, case, "event_ns", "ns", against, limit)


def operation(verb: str, count: int) -> Figure:
    title, case = plan.timers_name(count, verb), plan.timers_name(count)
    if count == 1000:
        return Figure(title, "thousand", case, f"{verb}_ns", "ns", (LIBEV, LAZY), 1)
    return Figure(title, "operations", case, f"{verb}_ns", "ns", LIBRARIES)


def task(title: str, metric: str, unit: str, limit: float) -> Figure:
    return Figure(title, "tasks", plan.timers_name(MILLION), metric, unit, limit=limit)


VERBS = ["start", "extend", "cancel", "expire"]
SERVER_COSTS = [
    cpu("http", plan.KEEP_ALIVE, WEB_SERVERS, 0.8),
    cpu("http", plan.ONE_REQUEST, WEB_SERVERS, 0.9),
    cpu("bulk", plan.FILE, (NGINX,), 1),
    replace(cpu("kv", "SET", (REDIS,), 0.8), title="Key-value, SET"),
    replace(cpu("kv", "GET", (REDIS,), 0.8), title="Key-value, GET"),
    cpu("proxy", plan.MESSAGES, WEB_SERVERS, 0.8),
    replace(cpu("bulk", plan.RELAY, (HAPROXY,), 1), **PER_GIB),
    cpu("http", plan.PACED, WEB_SERVERS),
]
P99 = Figure(f"{plan.PACED}, p99 latency", "http", plan.PACED, "p99_us", "µs", WEB_SERVERS)
BURST = Figure(plan.BURST, "stall", plan.BURST, "longest_ms", "ms", limit=1)
IDLE = Figure("Memory per idle connection", "footprint", plan.IDLE, "bytes", "B", limit=200)

SERVERS = Question([GYRE, *WEB_SERVERS, REDIS], [*SERVER_COSTS, P99])
NGINXES = (NGINX, NGINX_PUSHING)
FILE = Question(
    [GYRE, *NGINXES],
    [
        Figure("The server", "bulk", plan.FILE, "cpu_us", "µs", NGINXES),
        Figure("The server and its client", "bulk", plan.FILE, "with_load_us", "µs", NGINXES),
    ],
    plan.FILE,
)
LIFE = Question(
    list(plan.LOOPS),
    [life(workload, count) for count in plan.POPULATIONS for workload in plan.WORKLOADS],
    "Timers",
)
OPERATIONS = Question(
    list(plan.LOOPS),
    [
        *(operation(verb, count) for count in (1000, MILLION) for verb in VERBS),
        Figure("Memory per timer", "operations", plan.timers_name(MILLION), "bytes", "B", limit=48),
    ],
    "One timer operation",
)
STRUCTURES = Question(
    list(plan.STRUCTURES), [replace(operation(verb, MILLION), against=()) for verb in VERBS]
)
PUNCTUALITY = Question(
    [GYRE, GYRE_EPOLL, LIBUV, LIBEV, LIBEVENT, TIMERFD],
    [
        *(
            replace(BURST, title=f"Longest turn, {case}", case=case)
            for case in (plan.BURST, *plan.HISTORIES)
        ),
        *(
            Figure(f"p99 lateness, {case}", "lateness", case, "p99_us", "µs")
            for case in plan.TICKS_US
        ),
        Figure("Fired early, 50 µs tick", "lateness", "50 µs tick", "early", "", limit=0),
    ],
)
TASKS = Question(
    [GYRE],
    [
        *(task(verb.title(), f"{verb}_ns", "ns", 500) for verb in ("add", "move", "remove")),
        task("Memory per task", "bytes", "B", 160),
    ],
    "Named tasks",
)
ECHO = Question(
    list(plan.ECHO_SERVERS),
    [
        *(cpu("echo", case, (LIBEV,), 1.05 if case == plan.ONE else 1) for case in plan.ECHOES),
        replace(cpu("echo", plan.HUNDRED, (RING,), 1.08), title=f"{plan.HUNDRED}, to the floor"),
        cpu("echo", plan.PIPELINED, LIBRARIES),
        cpu("echo", plan.CHURN, LIBRARIES),
        Figure("System calls per echo", "footprint", plan.COUNTED, "syscalls", "", limit=0.1),
        Figure("Allocations per echo", "footprint", plan.COUNTED, "allocations", "", limit=0),
        IDLE,
        Figure("Idle wake-ups a second", "footprint", plan.IDLE, "wakeups_per_sec", "", limit=1),
    ],
    "Echo",
)
TLS = Question(
    [GYRE, LIBEVENT],
    [
        *(
            cpu("tls", case, (LIBEVENT,), 0.8 if "Echo" in case else 0.95)
            for case in plan.TLS_COSTS
        ),
        replace(IDLE, section="tls", against=(LIBEVENT,), limit=1),
        Figure(
            "Longest turn, 500 handshakes at once",
            "tls",
            plan.STORM,
            "longest_turn_ms",
            "ms",
            limit=3,
        ),
    ],
    "TLS",
)

QUESTIONS = {
    "servers": SERVERS,
    "file": FILE,
    "timers": LIFE,
    "operations": OPERATIONS,
    "structures": STRUCTURES,
    "punctuality": PUNCTUALITY,
    "tasks": TASKS,
    "echo": ECHO,
    "tls": TLS,
}

HEADLINE = [
    *SERVER_COSTS[:-1],
    P99,
    *(
        replace(life(workload, MILLION), title=f"A million timers, {workload}")
        for workload in plan.WORKLOADS
    ),
    replace(TLS.figures[0], title="TLS echo, 64 B"),
    replace(TLS.figures[2], title="TLS, full handshake"),
]
