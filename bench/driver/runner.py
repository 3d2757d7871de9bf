"""Runs a section of the plan in interleaved rounds."""

import resource
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

import processes
from plan import GYRE, GYRE_AT, Run, Section
from processes import BenchError, Metrics
from results import Samples
from servers import FILES, Serving, Site, certificate

FILES_NEEDED = 10_100
NEAR_THE_BEST = 1.2
CPU_METRICS = ("cpu_us", "with_load_us")


def allow_many_files() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    if most < FILES_NEEDED:
        print(f"10,000 connections need `ulimit -Hn` of {FILES_NEEDED}.", file=sys.stderr)


@contextmanager
def blaming(case: str, run: Run) -> Iterator[None]:
    try:
        yield
    except (BenchError, OSError) as error:
        raise BenchError(f"{case}, {run.contender}: {error}") from None


@contextmanager
def serving(build: Path, run: Run) -> Iterator[tuple[Site, Serving | None]]:
    with tempfile.TemporaryDirectory() as folder:
        site = Site(build.resolve(), Path(folder))
        for name, content in (FILES | {"site.pem": certificate()}).items():
            (site.folder / name).write_bytes(content)
        with run.server.start(site) if run.server else nullcontext() as server:
            yield site, server


def run_together(build: Path, case: str, runs: list[Run]) -> list[Metrics]:
    """The machine's speed drifts by more within a second than close contenders differ. So here all
    serve at once, and their loads take turns. With more than one, that leaves no meaning to
    anything but CPU time."""
    with ExitStack() as stack:
        places, loads, results = [], [], []
        for run in runs:
            with blaming(case, run):
                places.append(stack.enter_context(serving(build, run)))
        for run, place in zip(runs, places):
            with blaming(case, run):
                loads.append(stack.enter_context(run.load.start(*place)))
            if len(runs) > 1:
                loads[-1][0].send_signal(signal.SIGSTOP)
        if len(runs) > 1:
            processes.alternate([process for process, _ in loads])
        for run, (process, figures) in zip(runs, loads):
            with blaming(case, run):
                results.append(figures(processes.finish(process)))
    if len(runs) == 1:
        return results
    return [{name: each[name] for name in CPU_METRICS if name in each} for each in results]


def run_round(
    build: Path, case: str, runs: list[Run], together: bool
) -> Iterator[tuple[Run, Metrics, float]]:
    """Gives each run with its figures, and the seconds that it took."""
    for group in [runs] if together else [[run] for run in runs]:
        started = time.monotonic()
        results = run_together(build, case, group)
        seconds = (time.monotonic() - started) / len(group)
        yield from ((run, metrics, seconds) for run, metrics in zip(group, results))


def screen(runs: list[Run], measured: dict[str, dict[str, list[float]]], metric: str) -> list[Run]:
    """Keeps gyre, and those of the others that may turn out to be the best."""
    others = {
        name: metrics[metric][0]
        for name, metrics in measured.items()
        if name not in (GYRE, GYRE_AT)
    }
    near = [name for name, cost in others.items() if cost <= min(others.values()) * NEAR_THE_BEST]
    return [run for run in runs if run.contender in (GYRE, GYRE_AT, *near)]


def run_section(build: Path, name: str, section: Section, rounds: int | None) -> Samples:
    """Unless `rounds` is given, stops before a round that would overrun the section's time.

    A round goes through every case, so a disturbance falls on few rounds of any one.
    """
    samples: Samples = {case: {} for case in section.cases}
    remaining = dict(section.cases)
    began = time.monotonic()
    for number in range(rounds or section.rounds):
        next_round_s = 0.0
        for case, runs in remaining.items():
            lengths = {}
            # A different one goes first each time.
            order = [runs[(number + place) % len(runs)] for place in range(len(runs))]
            for run, metrics, seconds in run_round(build, case, order, case in section.alternating):
                stored = samples[case].setdefault(run.contender, {})
                for metric, value in metrics.items():
                    stored.setdefault(metric, []).append(value)
                lengths[run] = seconds
            if section.screen_by:
                runs = screen(runs, samples[case], section.screen_by)
            remaining[case] = runs
            next_round_s += sum(lengths[run] for run in remaining[case])
        spent = time.monotonic() - began
        print(f"{name}: round {number + 1}, {spent:.0f} s", file=sys.stderr, flush=True)
        if not rounds and spent + next_round_s > section.seconds:
            break
    return samples
