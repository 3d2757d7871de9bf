"""Runs a section of the plan in interleaved rounds."""

import resource
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

from plan import Run, Section
from processes import BenchError, Metrics
from results import Samples
from servers import FILES, Site

FILES_NEEDED = 10_100


def allow_many_files() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    if most < FILES_NEEDED:
        print(f"10,000 connections need `ulimit -Hn` of {FILES_NEEDED}.", file=sys.stderr)


def run_once(build: Path, case: str, run: Run) -> Metrics:
    with tempfile.TemporaryDirectory() as folder:
        site = Site(build.resolve(), Path(folder))
        for name, content in FILES.items():
            (site.folder / name).write_bytes(content)
        try:
            with run.server.start(site) if run.server else nullcontext() as server:
                return run.load.measure(site, server)
        except (BenchError, OSError) as error:
            raise BenchError(f"{case}, {run.contender}: {error}") from None


def run_section(build: Path, name: str, section: Section, rounds: int | None) -> Samples:
    """Unless `rounds` is given, stops before a round that would overrun the section's time.

    A round goes through every case, so a disturbance falls on few rounds of any one.
    """
    samples: Samples = {}
    began = time.monotonic()
    for number in range(rounds or section.rounds):
        next_round_s = 0.0
        for case, runs in section.cases.items():
            runs = [run for run in runs if number < run.rounds]
            for place in range(len(runs)):
                run = runs[(number + place) % len(runs)]  # a different one goes first each time
                started = time.monotonic()
                stored = samples.setdefault(case, {}).setdefault(run.contender, {})
                for metric, value in run_once(build, case, run).items():
                    stored.setdefault(metric, []).append(value)
                if number + 1 < run.rounds:
                    next_round_s += time.monotonic() - started
        spent = time.monotonic() - began
        print(f"{name}: round {number + 1}, {spent:.0f} s", file=sys.stderr, flush=True)
        if not rounds and spent + next_round_s > section.seconds:
            break
    return samples
