"""gyre's targets, judged from the results."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass

import plan
from plan import GYRE, MILLION
from results import Results, number

BOUNDS = {"at most": operator.le, "at least": operator.ge, "under": operator.lt}
SPEEDUPS = {"start": 1.5, "extend": 8, "cancel": 1.7, "expire": 3}


@dataclass(frozen=True)
class Target:
    subject: str
    measured: float | None
    bound: str
    limit: float
    unit: str = ""

    def row(self) -> list[str]:
        goal = f"{self.bound} {self.limit:g}{self.unit}"
        if self.measured is None:
            return [self.subject, goal, "", "not measured"]
        met = BOUNDS[self.bound](self.measured, self.limit)
        shown = number(self.measured)
        if shown == number(self.limit):  # show the digits that decide it
            shown = f"{self.measured:.5g}"
        return [self.subject, goal, shown + self.unit, "met" if met else "**missed**"]


def ratio(results: Results, section: str, case: str, metric: str, of: str, to: str) -> float | None:
    above = results.median(section, case, of, metric)
    below = results.median(section, case, to, metric)
    return above / below if above is not None and below else None


def speedup(results: Results, count: int, operation: str) -> float | None:
    return ratio(results, "timers", plan.count_name(count), f"{operation}_ns", "libev", GYRE)


def timer_targets(results: Results) -> Iterator[Target]:
    for operation, factor in SPEEDUPS.items():
        measured = speedup(results, MILLION, operation)
        subject = f"Speed of {operation} over libev's, 1 million timers"
        yield Target(subject, measured, "at least", factor, "×")

    everywhere = {
        f"{operation} at {plan.count_name(count)}": speedup(results, count, operation)
        for count in plan.TIMER_ROUNDS
        for operation in SPEEDUPS
    }
    worst = None if None in everywhere.values() else min(everywhere, key=everywhere.get)
    subject = "Speed over libev's, worst at any size" + (f" ({worst})" if worst else "")
    yield Target(subject, everywhere.get(worst), "at least", 1, "×")

    size = results.median("timers", plan.count_name(MILLION), GYRE, "bytes")
    yield Target("Memory per timer", size, "at most", 48, " B")

    for case in plan.SPREAD_STALLS.values():
        longest = max(results.values("stall", case, GYRE, "longest_ms"), default=None)
        yield Target(f"Longest turn, {case}", longest, "at most", 1, " ms")


def lateness_targets(results: Results) -> Iterator[Target]:
    floor = results.median("lateness", plan.LATENESS, plan.TIMERFD, "p99_us")
    early = []
    for tick_us, tick in plan.TICKS_US.items():
        for backend in ("io_uring", "epoll"):
            contender = plan.lateness_name(backend, tick_us)
            early += results.values("lateness", plan.LATENESS, contender, "early")
            p99 = results.median("lateness", plan.LATENESS, contender, "p99_us")
            beyond = None if p99 is None or floor is None else p99 - floor
            subject = f"p99 lateness beyond a bare timerfd's, {tick}, {backend}"
            yield Target(subject, beyond, "at most", tick_us, " µs")
    yield Target("Timers that fired early", sum(early) if early else None, "at most", 0)


def task_targets(results: Results) -> Iterator[Target]:
    for operation in ("add", "move", "remove"):
        cost = results.median("tasks", plan.TASKS, GYRE, f"{operation}_ns")
        yield Target(f"Named task: {operation}, 1 million tasks", cost, "under", 500, " ns")
    size = results.median("tasks", plan.TASKS, GYRE, "bytes")
    yield Target("Memory per named task, 16-byte id", size, "under", 160, " B")


def socket_targets(results: Results) -> Iterator[Target]:
    for contender, connections, size, peer, limit in [
        (GYRE, 100, 64, "libuv", 0.9),
        (GYRE, 100, 64, "libev", 1.0),
        (GYRE, 100, 64, plan.RING, 1.1),
        (GYRE, 100, 16384, "libuv", 1.05),
        (GYRE, 10_000, 64, "libuv", 1.05),
        (plan.GYRE_EPOLL, 100, 64, "libuv", 1.05),
    ]:
        case = plan.echo_name(connections, size)
        backend = "" if contender == GYRE else ", epoll backend"
        measured = ratio(results, "echo", case, "cpu_us", contender, peer)
        subject = f"CPU per request over {peer}'s, {case}{backend}"
        yield Target(subject, measured, "at most", limit, "×")

    case = plan.echo_name(100, 64)
    syscalls = results.median("echo", case, GYRE, "syscalls")
    yield Target(f"System calls per request, {case}", syscalls, "under", 0.1)
    allocations = [
        value
        for contender in (GYRE, plan.GYRE_EPOLL)
        for value in results.values("echo", case, contender, "allocations")
    ]
    yield Target(f"Allocations per request, {case}", max(allocations, default=None), "at most", 0)

    size = results.median("idle", plan.IDLE, GYRE, "bytes")
    yield Target("Memory per idle connection", size, "at most", 256, " B")
    wakeups = results.median("idle", plan.IDLE, GYRE, "wakeups_per_sec")
    yield Target(f"Wake-ups a second, {plan.IDLE}", wakeups, "at most", 1)


def judge(results: Results) -> list[Target]:
    groups = (timer_targets, lateness_targets, task_targets, socket_targets)
    return [target for group in groups for target in group(results)]
