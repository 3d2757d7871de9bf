"""Runs a section of the plan in interleaved rounds."""

import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from plan import GYRE, GYRE_CLOCK, Run, Section
from processes import BenchError, Metrics
from results import Samples
from servers import FILES, Serving, Site

FILES_NEEDED = 10_100
NEAR_THE_BEST = 1.2


def allow_many_files() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    if most < FILES_NEEDED:
        print(f"10,000 connections need `ulimit -Hn` of {FILES_NEEDED}.", file=sys.stderr)


@contextmanager
def serving(build: Path, case: str, run: Run) -> Iterator[tuple[Site, Serving | None]]:
    with tempfile.TemporaryDirectory() as folder:
        site = Site(build.resolve(), Path(folder))
        for name, content in FILES.items():
            (site.folder / name).write_bytes(content)
        try:
            with run.server.start(site) if run.server else nullcontext() as server:
                yield site, server
        except (BenchError, OSError) as error:
            raise BenchError(f"{case}, {run.contender}: {error}") from None


def run_once(build: Path, case: str, run: Run) -> Metrics:
    with serving(build, case, run) as (site, server):
        return run.load.measure(site, server)


def screen(runs: list[Run], measured: dict[str, dict[str, list[float]]], metric: str) -> list[Run]:
    """Keeps gyre, and those of the others that may turn out to be the best."""
    others = {
        name: metrics[metric][0]
        for name, metrics in measured.items()
        if name not in (GYRE, GYRE_CLOCK)
    }
    near = [name for name, cost in others.items() if cost <= min(others.values()) * NEAR_THE_BEST]
    return [run for run in runs if run.contender in (GYRE, *near)]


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
            for run in order:
                started = time.monotonic()
                metrics = run_once(build, case, run)
                stored = samples[case].setdefault(run.contender, {})
                for metric, value in metrics.items():
                    stored.setdefault(metric, []).append(value)
                lengths[run] = time.monotonic() - started
            if section.screen_by:
                runs = screen(runs, samples[case], section.screen_by)
            remaining[case] = [run for run in runs if number + 1 < run.rounds]
            next_round_s += sum(lengths[run] for run in remaining[case])
        spent = time.monotonic() - began
        print(f"{name}: round {number + 1}, {spent:.0f} s", file=sys.stderr, flush=True)
        if not rounds and spent + next_round_s > section.seconds:
            break
    return samples
