"""Starts programs on pinned cores, and reads what they print and what they cost."""

import os
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

Metrics = dict[str, float]

START_TIMEOUT_S = 20
RUN_TIMEOUT_S = 240
SLICE_S = 0.02

# The contender gets the last core, since the first tends to serve interrupts.
LOAD_CORE, CONTENDER_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))


class BenchError(Exception):
    pass


@contextmanager
def spawn(
    command: Sequence[str | Path],
    core: int | None,
    environment: dict[str, str] | None = None,
    **more,
) -> Iterator[subprocess.Popen]:
    # Debian keeps nginx and HAProxy where only root's PATH looks.
    inherited = os.environ | {"PATH": os.environ.get("PATH", os.defpath) + ":/usr/sbin"}
    with subprocess.Popen(
        [str(word) for word in command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
        env=inherited | (environment or {}),
        preexec_fn=None if core is None else lambda: os.sched_setaffinity(0, {core}),
        **more,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(process: subprocess.Popen) -> str:
    """Returns what it printed."""
    command = " ".join(process.args)
    try:
        output, _ = process.communicate(timeout=RUN_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        raise BenchError(f"no result after {RUN_TIMEOUT_S} s: {command}") from None
    if process.returncode != 0 or not output:
        raise BenchError(f"failed with status {process.returncode}: {command}\n{output}".strip())
    return output


def alternate(loads: Sequence[subprocess.Popen]) -> None:
    """Lets them, which have been stopped, run one at a time until all have ended."""
    deadline = time.monotonic() + RUN_TIMEOUT_S
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {LOAD_CORE})
    try:
        while running := [load for load in loads if load.poll() is None]:
            if time.monotonic() > deadline:
                raise BenchError(f"no result after {RUN_TIMEOUT_S} s: {' '.join(running[0].args)}")
            for load in running:
                load.send_signal(signal.SIGCONT)
                time.sleep(SLICE_S)
                load.send_signal(signal.SIGSTOP)
    finally:
        os.sched_setaffinity(0, cores)


def last_line(output: str) -> str:
    return output.splitlines()[-1]


def parse_line(line: str) -> Metrics:
    pairs = (pair.split("=") for pair in line.split())
    return {name: float(value) for name, value in pairs}


def while_starting(process: subprocess.Popen) -> Iterator[None]:
    """Paces a loop that waits for the process to be ready, and fails if it never is."""
    deadline = time.monotonic() + START_TIMEOUT_S
    while process.poll() is None and time.monotonic() < deadline:
        yield
        time.sleep(0.005)
    raise BenchError(f"did not start: {' '.join(process.args)}")


def cpu_seconds(pid: int) -> float:
    """User and kernel time of all its threads, past and present. io_uring's workers are threads."""
    process_clock = ~pid << 3 | 2  # what clock_getcpuclockid returns, which Python lacks
    return time.clock_gettime(process_clock)


def check_childless(pid: int) -> None:
    """A child's work would be missing from the process's CPU time."""
    stat = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    reaped_faults = int(stat[8])
    living = [path.read_text() for path in Path(f"/proc/{pid}/task").glob(f"{pid}/children")]
    if reaped_faults or any(living):
        raise BenchError("the server has child processes, whose CPU time is not counted")
