"""Runs the programs of a plan on pinned cores and gathers what they print."""

import os
import resource
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from plan import Case, Program, Run
from results import Samples

FILES_NEEDED = 10_100
START_TIMEOUT_S = 20
RUN_TIMEOUT_S = 240
COUNTED_METRICS = ("syscalls", "allocations")


class BenchError(Exception):
    pass


def parse_line(line: str) -> dict[str, float]:
    pairs = (pair.split("=") for pair in line.split())
    return {name: float(value) for name, value in pairs}


def finish(process: subprocess.Popen) -> dict[str, float]:
    command = " ".join(process.args)
    try:
        output, _ = process.communicate(timeout=RUN_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        raise BenchError(f"no result after {RUN_TIMEOUT_S} s: {command}") from None
    if process.returncode != 0 or not output:
        raise BenchError(f"failed with status {process.returncode}: {command}")
    return parse_line(output)


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)
    else:
        print(text, file=sys.stderr, flush=True)


class Runner:
    def __init__(self, programs: Path) -> None:
        self.programs = programs.resolve()
        self.began = time.monotonic()
        cores = sorted(os.sched_getaffinity(0))
        # The contender gets the last core, since the first tends to serve interrupts.
        self.cores = [cores[-1], cores[0]]
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        if most_files < FILES_NEEDED:
            print(f"10,000 connections need `ulimit -Hn` of {FILES_NEEDED}.", file=sys.stderr)

    def run_section(self, name: str, cases: list[Case], rounds: int | None) -> Samples:
        samples: Samples = {}
        for case in cases:
            counted = case.runs[0].counted
            total = rounds if rounds and not counted else case.rounds
            for number in range(total):
                minutes, seconds = divmod(int(time.monotonic() - self.began), 60)
                stage = "counting" if counted else f"round {number + 1} of {total}"
                show_progress(f"[{minutes}:{seconds:02}] {name}: {case.name}, {stage}")
                for run, metrics in self.run_round(case, number):
                    stored = samples.setdefault(case.name, {}).setdefault(run.contender, {})
                    for metric, value in metrics.items():
                        if run.counted == (metric in COUNTED_METRICS):
                            stored.setdefault(metric, []).append(value)
        if sys.stderr.isatty():
            print(file=sys.stderr)
        return samples

    def run_round(self, case: Case, number: int) -> Iterator[tuple[Run, dict[str, float]]]:
        """Runs each contender once. A different one goes first in each round."""
        first = number % len(case.runs)
        runs = case.runs[first:] + case.runs[:first]
        for start in range(0, len(runs), case.at_once):
            group = runs[start : start + case.at_once]
            with ExitStack() as stack:
                processes = [self.start(stack, run, place) for place, run in enumerate(group)]
                metrics = [finish(process) for process in processes]
            yield from zip(group, metrics)

    def start(self, stack: ExitStack, run: Run, place: int) -> subprocess.Popen:
        if not run.server:
            return stack.enter_context(self.spawn(run.program, self.cores[place % 2], {}))
        load, environment = run.program, {}
        if run.counted:
            counter = stack.enter_context(tempfile.NamedTemporaryFile()).name
            load = load.given(counter=counter)
            # Relative, since LD_PRELOAD cannot hold a path with a space in it.
            environment = {"LD_PRELOAD": "sockets/count-allocations.so", "BENCH_COUNTER": counter}
        server = stack.enter_context(self.spawn(run.server, self.cores[0], environment))
        ready, _, _ = select.select([server.stdout], [], [], START_TIMEOUT_S)
        announced = parse_line(server.stdout.readline()) if ready else {}
        if not announced:
            raise BenchError(f"did not start: {' '.join(server.args)}")
        load = load.given(port=int(announced["port"]), pid=server.pid)
        return stack.enter_context(self.spawn(load, self.cores[1], {}))

    @contextmanager
    def spawn(
        self, program: Program, core: int, environment: dict[str, str]
    ) -> Iterator[subprocess.Popen]:
        options = [f"--{name.replace('_', '-')}={value}" for name, value in program.options.items()]
        with subprocess.Popen(
            [str(self.programs / program.path), *options],
            stdout=subprocess.PIPE,
            text=True,
            cwd=self.programs,
            env={**os.environ, "GYRE_BACKEND": program.backend, **environment},
            preexec_fn=lambda: os.sched_setaffinity(0, {core}),
        ) as process:
            try:
                yield process
            finally:
                process.kill()
