"""The servers that are measured. Each run gets a fresh one, on loopback."""

import random
import select
import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from string import Template

import processes
from processes import CONTENDER_CORE, START_TIMEOUT_S, BenchError

HOST = "127.0.0.1"
CONFIGURATIONS = Path(__file__).resolve().parents[1] / "servers"
FILES = {
    "index.html": b"hello\n",
    "small": random.Random(1).randbytes(4096),
    "large": random.Random(1).randbytes(2**20),
}


@cache
def certificate() -> bytes:
    """With its key, as PEM."""
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc "
        "-subj /CN=localhost -keyout -"
    )
    return subprocess.run(command.split(), capture_output=True, check=True).stdout


class Form(Template):
    delimiter = "@"  # nginx has its own use for $


@dataclass(frozen=True)
class Site:
    """Where a run takes place."""

    build: Path
    folder: Path  # temporary; it holds FILES, and the certificate as site.pem

    def fill(self, text: str, **more: object) -> str:
        return Form(text).substitute(build=self.build, folder=self.folder, **more)

    def words(self, command: str, **more: object) -> list[str]:
        """Splits first, so that a path may have spaces."""
        return [self.fill(word, **more) for word in command.split()]


@dataclass(frozen=True)
class Serving:
    pid: int
    port: int
    upstream: socket.socket | None = None  # the listener that a proxy connects to


@dataclass(frozen=True)
class EchoServer:
    """One of bench/sockets, which chooses its port and prints it."""

    command: str
    backend: str = "io_uring"  # named, so that gyre cannot fall back unnoticed

    @contextmanager
    def start(self, site: Site) -> Iterator[Serving]:
        environment = {"GYRE_BACKEND": self.backend}
        command = site.words(self.command)
        with processes.spawn(command, CONTENDER_CORE, environment) as process:
            ready, _, _ = select.select([process.stdout], [], [], START_TIMEOUT_S)
            announced = processes.parse_line(process.stdout.readline()) if ready else {}
            if not announced:
                raise BenchError(f"did not start: {' '.join(command)}")
            yield Serving(process.pid, int(announced["port"]))


@dataclass(frozen=True)
class WholeServer:
    """One that is told its @port, and its @upstream if it is a proxy."""

    command: str
    configuration: str = ""  # a file of bench/servers, which is filled in as @folder/configuration
    is_proxy: bool = False
    settings: dict[str, str] = field(default_factory=dict, hash=False)  # more names to fill in

    @contextmanager
    def start(self, site: Site) -> Iterator[Serving]:
        with ExitStack() as stack:
            ports = {"port": stack.enter_context(reserve_port())}
            upstream = None
            if self.is_proxy:
                upstream = stack.enter_context(socket.create_server((HOST, 0)))
                ports["upstream"] = upstream.getsockname()[1]
            if self.configuration:
                form = (CONFIGURATIONS / self.configuration).read_text("utf-8")
                text = site.fill(form, **ports, **self.settings)
                (site.folder / "configuration").write_text(text, "utf-8")
            command = site.words(self.command, **ports)
            environment = {"GYRE_BACKEND": "io_uring"}
            process = stack.enter_context(processes.spawn(command, CONTENDER_CORE, environment))
            serving = Serving(process.pid, ports["port"], upstream)
            await_listening(process, serving)
            yield serving
            processes.check_childless(process.pid)


@contextmanager
def reserve_port() -> Iterator[int]:
    """Bound but not listening: the server can share it, and the kernel gives it to nobody else."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((HOST, 0))
        yield holder.getsockname()[1]


def await_listening(process: subprocess.Popen, serving: Serving) -> None:
    for _ in processes.while_starting(process):
        with socket.socket() as probe:
            if probe.connect_ex((HOST, serving.port)) != 0:
                continue
            # The load must not find the far end of this connection in the queue.
            if serving.upstream:
                if not select.select([serving.upstream], [], [], START_TIMEOUT_S)[0]:
                    raise BenchError(f"does not relay: {' '.join(process.args)}")
                serving.upstream.accept()[0].close()
            return
