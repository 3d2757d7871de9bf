"""Measures gyre-jobs with a million rows pending, on a PostgreSQL that it starts itself.

One instance with default options posts to a receiver in this process. PostgreSQL has its default
settings too, so each commit waits for the disk. Lateness runs from a job's `due` to the arrival of
its request, with a job due every 5 ms. The rate is for a backlog that is due all at once, and runs
until the last row is deleted. Prints one line of JSON.
"""

import argparse
import contextlib
import json
import os
import pwd
import re
import selectors
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

PATIENCE = 60  # seconds
REPLY = b"HTTP/1.1 204 No Content\r\n\r\n"
BODY = '{"event": "order.unpaid", "order": 1234567, "customer": 7654321}'
KEY = re.compile(rb"\r\nIdempotency-Key: (\S+)\r\n")


class Database:
    def __init__(self, tools: Path, folder: str) -> None:
        self.tools = tools
        self.conninfo = f"host={folder} user=gyre dbname=postgres"

    def is_ready(self) -> bool:
        return subprocess.call([self.tools / "pg_isready", "-qd", self.conninfo]) == 0

    def query(self, sql: str) -> str:
        psql = [str(self.tools / "psql"), "-XqAt", "-d", self.conninfo, "-c", sql]
        return subprocess.check_output(psql, text=True)

    def add_jobs(self, name: str, count: int, due: str, url: str) -> None:
        self.query(
            f"INSERT INTO gyre_jobs (id, due, url, body) SELECT '{name}-' || n + 1000000, {due},"
            f" '{url}', '{BODY}' FROM generate_series(1, {count}) n"
        )


@contextlib.contextmanager
def running(
    command: list[str], ending: int, **options: Any
) -> Iterator["subprocess.Popen[bytes]"]:
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.send_signal(ending)


@contextlib.contextmanager
def own_database() -> Iterator[Database]:
    for variable in [name for name in os.environ if name.startswith("PG")]:
        del os.environ[variable]  # they could point libpq at a database that matters
    tools = Path(subprocess.check_output(["pg_config", "--bindir"], text=True).strip())
    with tempfile.TemporaryDirectory() as folder:
        options: dict[str, Any] = {"cwd": folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            options.update(user=nobody.pw_uid, group=nobody.pw_gid, extra_groups=[])
        flags = ["--username=gyre", "--auth=trust", "--no-locale", "-E", "UTF8", "--no-sync"]
        subprocess.check_call([str(tools / "initdb"), *flags, "data"], **options)
        server = [str(tools / "postgres"), "-D", "data", "-k", folder, "-h", ""]
        with running([*server, "--log-min-messages=panic"], signal.SIGQUIT, **options) as process:
            database = Database(tools, folder)
            while not database.is_ready():
                if process.poll() is not None:
                    sys.exit("PostgreSQL did not start")
            yield database


class Receiver:
    def __init__(self) -> None:
        self.listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}/"
        self.selector = selectors.DefaultSelector()
        self.selector.register(self.listener, selectors.EVENT_READ)
        self.clients: dict[int, tuple[socket.socket, bytearray]] = {}

    def receive(self, count: int) -> dict[str, float]:
        """Answers until so many jobs have come, and returns when each did."""
        arrivals: dict[str, float] = {}
        while len(arrivals) < count:
            events = self.selector.select(PATIENCE)
            if not events:
                sys.exit(f"only {len(arrivals)} of {count} jobs arrived")
            for event, _ in events:
                if event.fileobj is self.listener:
                    self.accept()
                elif key := self.serve(event.fd):
                    arrivals[key] = time.time()
        return arrivals

    def accept(self) -> None:
        client = self.listener.accept()[0]
        self.clients[client.fileno()] = client, bytearray()
        self.selector.register(client, selectors.EVENT_READ)

    def serve(self, fd: int) -> str | None:
        """Returns the job's id once its request is whole."""
        client, request = self.clients[fd]
        piece = client.recv(4096)
        if not piece:
            self.selector.unregister(client)
            self.clients.pop(fd)[0].close()
            return None
        request += piece
        if not request.endswith(BODY.encode()):
            return None
        key: bytes = KEY.findall(request)[0]
        request.clear()
        client.sendall(REPLY)
        return key.decode()


def measure_lateness(database: Database, receiver: Receiver, count: int) -> list[float]:
    """In milliseconds, sorted."""
    first = int(time.time() * 1000) + 700
    due = f"to_timestamp(0) + ({first} + 5 * n) * interval '1 ms'"
    database.add_jobs("paced", count, due, receiver.url)
    arrivals = receiver.receive(count)
    lateness = sorted(
        arrivals[f"paced-{1000000 + n}"] * 1000 - (first + 5 * n) for n in range(1, count + 1)
    )
    if lateness[0] < 0:
        sys.exit(f"a job came {-lateness[0]:.3f} ms early")
    return lateness


def measure_rate(database: Database, receiver: Receiver, count: int) -> float:
    due = time.time() + 0.3 + count / 25_000  # leaves time to insert them
    database.add_jobs("backlog", count, f"to_timestamp({due})", receiver.url)
    start = max(due, time.time())
    receiver.receive(count)
    left = "SELECT id FROM gyre_jobs WHERE NOT failed AND greatest(due, not_before) < now() + '1h'"
    while database.query(left + " ORDER BY greatest(due, not_before) LIMIT 1"):
        if time.time() > start + PATIENCE:
            sys.exit("delivered jobs were not deleted")
    return count / (time.time() - start)


def peak_memory_mib(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text(encoding="utf-8")
    return int(re.findall(r"VmHWM:\s+(\d+) kB", status)[0]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the path of gyre-jobs")
    parser.add_argument("--quick", action="store_true", help="few rows, to see that it runs")
    arguments = parser.parse_args()
    pending, paced, backlog = (20_000, 50, 1000) if arguments.quick else (1_000_000, 1000, 20_000)

    receiver = Receiver()
    with own_database() as database:
        command = [arguments.program, "--database", database.conninfo]
        with running(command, signal.SIGTERM, stdout=subprocess.PIPE) as instance:
            if not instance.stdout or instance.stdout.readline() != b"ready\n":
                sys.exit("gyre-jobs did not start")
            later = "now() + interval '1 day' + n * interval '1 second'"
            database.add_jobs("pending", pending, later, receiver.url)
            # What the server would otherwise do about the load during the measurements.
            database.query("VACUUM ANALYZE gyre_jobs")
            database.query("CHECKPOINT")
            lateness = measure_lateness(database, receiver, paced)
            rate = measure_rate(database, receiver, backlog)
            figures = {
                "pending": int(database.query("SELECT count(*) FROM gyre_jobs")),
                "lateness_p50_ms": round(lateness[paced // 2], 2),
                "lateness_p99_ms": round(lateness[paced * 99 // 100], 2),
                "lateness_max_ms": round(lateness[-1], 2),
                "jobs_per_second": round(rate),
                "peak_memory_mib": round(peak_memory_mib(instance.pid), 1),
            }
    if figures["pending"] != pending:
        sys.exit(f"{figures['pending']} rows are left, and not {pending}")
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
