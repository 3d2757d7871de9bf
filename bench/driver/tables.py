"""The results as Markdown. A function gives an empty string where nothing was measured."""

import statistics

import plan
import targets
from plan import GYRE
from results import Results, number

OPERATIONS = {
    "start_ns": "Start, ns",
    "extend_ns": "Extend, ns",
    "cancel_ns": "Cancel, ns",
    "expire_ns": "Expire, ns",
    "bytes": "Bytes per timer",
}
STALL = {
    "longest_ms": "Longest turn, ms",
    "p99_ms": "p99 turn, ms",
    "over_1ms": "Turns over 1 ms",
    "turns": "Turns",
    "timer_ns": "CPU per timer, ns",
}
LATENESS = {"p50_us": "p50, µs", "p99_us": "p99, µs", "early": "Early"}
TASKS = {"add_ns": "Add, ns", "move_ns": "Move, ns", "remove_ns": "Remove, ns", "bytes": "Bytes"}
LOAD = {
    "rate": "Requests a second",
    "p99_us": "p99, µs",
    "cpu_us": "CPU, µs",
    "syscalls": "System calls",
    "allocations": "Allocations",
    "busy_percent": "Server busy, %",
}
CHURN = {name: title for name, title in LOAD.items() if name != "p99_us"} | {
    "rate": "Connections a second"
}
IDLE = {"bytes": "Bytes per connection", "wakeups_per_sec": "Wake-ups a second"}

COLUMNS = {
    "timers": OPERATIONS,
    "stall": STALL,
    "lateness": LATENESS,
    "tasks": TASKS,
    "echo": LOAD,
    "pipeline": LOAD,
    "churn": CHURN,
    "idle": IDLE,
}


def table(head: list[str], rows: list[list[str]], align: str = "--:") -> str:
    lines = [head, ["---"] + [align] * (len(head) - 1), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def cell(values: list[float]) -> str:
    """The median, and half the range of the rounds as a share of it."""
    if not values:
        return "not measured"
    middle = statistics.median(values)
    spread = round((max(values) - min(values)) / 2 / abs(middle) * 100) if middle else 0
    return f"{number(middle)} ±{spread}%" if spread else number(middle)


def section(results: Results, name: str) -> str:
    columns = COLUMNS[name]
    parts = []
    for case, contenders in results.cases(name).items():
        rows = []
        for contender, metrics in contenders.items():
            late = " (timers came due during set-up)" * any(metrics.get("started_late", []))
            rows.append([contender + late, *(cell(metrics.get(column, [])) for column in columns)])
        rounds = max(len(values) for metrics in contenders.values() for values in metrics.values())
        title = f"{case} timers" if name == "timers" else case[0].upper() + case[1:]
        caption = f"**{title}** ({rounds} round{'s' if rounds > 1 else ''})"
        parts += [caption, table(["", *columns.values()], rows)]
    return "\n\n".join(parts)


def target_table(results: Results) -> str:
    rows = [target.row() for target in targets.judge(results)]
    return table(["", "Target", "Measured", "Verdict"], rows) if results.sections else ""


def losses(results: Results) -> str:
    """Every cost in which one of the other libraries beats gyre by more than 5%."""
    costs = {
        "timers": list(OPERATIONS),
        "stall": ["longest_ms", "p99_ms", "timer_ns"],
        "echo": ["cpu_us", "p99_us"],
        "pipeline": ["cpu_us", "p99_us"],
        "churn": ["cpu_us"],
        "idle": ["bytes"],
    }
    rows = []
    for name, metrics in costs.items():
        for case, contenders in results.cases(name).items():
            peers = [peer for peer in (*plan.PEERS, plan.COMMON) if peer in contenders]
            for metric in metrics:
                ours = results.median(name, case, GYRE, metric)
                best, peer = min((results.median(name, case, peer, metric), peer) for peer in peers)
                if ours > best * 1.05:
                    title = f"{case} timers" if name == "timers" else case
                    rows.append([title, COLUMNS[name][metric], number(ours), number(best), peer])
    if not rows:
        return "Nowhere, in the cases that were measured." if results.sections else ""
    return table(["Case", "Figure", "gyre", "Best", "By"], rows, align="---")


def headline(results: Results) -> str:
    million, echo = plan.count_name(plan.MILLION), plan.echo_name(100, 64)
    spread, burst = plan.SPREAD_STALLS[plan.MILLION], plan.BURST_STALL
    contenders = [GYRE, *plan.PEERS]
    rows = []
    for title, name, case, metric, unit in [
        *(
            (f"{verb.title()} one of a million timers", "timers", million, f"{verb}_ns", "ns")
            for verb in targets.SPEEDUPS
        ),
        ("Longest turn, a million timers due at once", "stall", burst, "longest_ms", "ms"),
        ("Longest turn, a million due over 30 s", "stall", spread, "longest_ms", "ms"),
        (f"CPU per echo, {echo}", "echo", echo, "cpu_us", "µs"),
        ("Memory per idle connection", "idle", plan.IDLE, "bytes", "B"),
    ]:
        values = [results.median(name, case, contender, metric) for contender in contenders]
        if None not in values:
            cells = [(f"{number(value)} {unit}", value == min(values)) for value in values]
            rows.append([title, *(f"**{text}**" if best else text for text, best in cells)])
    return table(["", *contenders], rows) if rows else ""


def setup(results: Results) -> str:
    """Names the sections wherever they were not all measured on the same thing."""
    facts: dict[str, dict[str, list[str]]] = {}
    for name, stored in results.sections.items():
        for fact, value in stored["setup"].items():
            facts.setdefault(fact, {}).setdefault(value, []).append(name)
    rows = []
    for fact, values in facts.items():
        named = [f"{value} ({', '.join(names)})" for value, names in values.items()]
        rows.append([fact, "; ".join(named if len(values) > 1 else values)])
    return table(["", "Measured on"], rows, align="---") if rows else ""
