"""What the end-to-end tests of the examples share.

A test file defines subclasses of ExampleTest and calls main("name"). Results are printed as cmocka
prints them, so that one script counts both kinds.
"""

import ctypes
import errno
import itertools
import os
import re
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import time
import unittest

BACKEND = os.environ.get("GYRE_BACKEND") or "io_uring"
SANITIZED = os.environ.get("GYRE_SANITIZE", "none") != "none"
PATIENCE = 60  # seconds; only ever turns a hang into a failure
EXIT_SKIPPED = 77


def program(name):
    """The path of gyre-NAME."""
    return os.environ["GYRE_" + name.upper()]


def run(*command, **options):
    """Runs a command to its end and returns the result, with its output as text."""
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)


def wait_until(condition):
    limit = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > limit:
            raise TimeoutError("the condition never came true")
        time.sleep(0.005)


def read_exactly(sock, count):
    data = bytearray()
    while len(data) < count:
        piece = sock.recv(min(count - len(data), 1 << 20))
        if not piece:
            raise EOFError(f"EOF after {len(data)} of {count} bytes")
        data += piece
    return bytes(data)


def read_to_eof(sock):
    return b"".join(iter(lambda: sock.recv(1 << 20), b""))


def has_been_read(sock):
    """Whether the server has taken all that this IPv4 client has sent out of the kernel."""
    client, server = (f":{end[1]:04X}" for end in (sock.getsockname(), sock.getpeername()))
    with open("/proc/net/tcp") as table:
        rows = [line.split() for line in table if client in line and server in line]
    # Of each row's "send:receive" queues, the client's first and the server's second.
    return all(int(row[4].split(":")[row[1].endswith(server)], 16) == 0 for row in rows)


def listeners_on(port):
    """The inodes of the IPv4 sockets that listen there. A probe could reach the port's next owner.

    Listeners come first in the table. The rest can take seconds to read on a busy machine.
    """
    with open("/proc/net/tcp") as table:
        next(table)  # the heading
        rows = itertools.takewhile(lambda row: row[3] == "0A", map(str.split, table))
        return {row[9] for row in rows if row[1].endswith(f":{port:04X}")}


class Server:
    """A running example server; see ExampleTest.start."""

    def __init__(self, name, flags):
        self.errors = tempfile.TemporaryFile("w+")
        command = [program(name), "--listen", "127.0.0.1:0", *flags]
        self.process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=self.errors, text=True
        )
        self.first_line = self.process.stdout.readline()
        self.address = self.host = self.port = None
        found = re.fullmatch(rf"listening on (\S+) \({BACKEND}\)\n", self.first_line)
        if found:
            self.address = found[1]
            host, _, port = self.address.rpartition(":")
            if host != "unix":
                self.host, self.port = host.strip("[]"), int(port)

    def stderr(self):
        return os.pread(self.errors.fileno(), 1 << 20, 0).decode(errors="replace")

    def wait(self):
        return self.process.wait(PATIENCE)

    def stop(self, number=signal.SIGTERM):
        """Signals the server and returns its exit status."""
        self.process.send_signal(number)
        return self.wait()

    def descriptors(self):
        """What each open descriptor refers to, such as 'anon_inode:[timerfd]'."""
        folder = f"/proc/{self.process.pid}/fd"
        return [os.readlink(f"{folder}/{fd}") for fd in os.listdir(folder)]

    def peak_memory(self):
        """The most memory it has had resident, in bytes."""
        with open(f"/proc/{self.process.pid}/status") as status:
            return int(re.search(r"VmHWM:\s+(\d+) kB", status.read())[1]) * 1024


class ExampleTest(unittest.TestCase):
    def start(self, name, *flags):
        """Starts gyre-NAME on a free port. After the test it must exit 0 on SIGTERM."""
        server = Server(name, flags)
        self.addCleanup(self._finish, server)
        self.assertTrue(server.address, server.first_line + server.stderr())
        return server

    def _finish(self, server):
        with server.errors, server.process:
            try:
                self.assertEqual(server.stop(), 0, server.stderr())
            finally:
                server.process.kill()

    def connect(self, server):
        """A blocking socket, which is closed after the test."""
        sock = socket.create_connection((server.host, server.port), PATIENCE)
        self.addCleanup(sock.close)
        return sock

    def folder(self):
        """A temporary folder, which is removed after the test."""
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        return folder.name

    def start_redis(self):
        """Starts a real redis-server on loopback, and returns its port."""
        holder = socket.socket()  # keeps the port from other programs' port 0
        self.addCleanup(holder.close)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        port = holder.getsockname()[1]
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
        redis = subprocess.Popen(command, cwd=self.folder(), stdout=subprocess.PIPE, text=True)
        self.addCleanup(redis.communicate)
        self.addCleanup(redis.kill)
        self.assertTrue(any("Ready to accept" in line for line in redis.stdout))
        return port

    def assert_refused(self, name, flags, cause):
        """gyre-NAME exits non-zero, with one line on stderr that contains `cause`."""
        result = run(program(name), *flags)
        self.assertGreater(result.returncode, 0, flags)
        self.assertEqual(result.stderr.count("\n"), 1, result.stderr)
        self.assertIn(cause, result.stderr)

    def assert_help(self, name, *mentions):
        result = run(program(name), "--help")
        self.assertEqual(result.returncode, 0)
        for mention in mentions:
            self.assertIn(mention, result.stdout)

    def assert_memory_below(self, server, mebibytes):
        """Says nothing under a sanitizer, which keeps freed memory."""
        if not SANITIZED:
            self.assertLess(server.peak_memory(), mebibytes << 20)


def io_uring_is_denied():
    """Whether the system refuses even a plain ring, or is older than Linux 6.1."""
    io_uring_setup = 425
    params = (ctypes.c_uint32 * 30)()
    ring = ctypes.CDLL(None, use_errno=True).syscall(io_uring_setup, 1, params)
    if ring < 0:
        return ctypes.get_errno() in (errno.EPERM, errno.EACCES, errno.ENOSYS)
    os.close(ring)
    return [int(part) for part in re.findall(r"\d+", os.uname().release)[:2]] < [6, 1]


def _run_case(case):
    """Prints the case's result and returns whether it did not fail."""
    name = case.id().rpartition(".")[2]
    print("[ RUN      ]", name, flush=True)
    result = unittest.TestResult()
    case.run(result)
    for _, trace in result.errors + result.failures:
        print(trace)
    if not result.wasSuccessful():
        print("[  FAILED  ]", name)
    else:
        print("[  SKIPPED ]" if result.skipped else "[       OK ]", name)
    return result.wasSuccessful()


def main(name):
    """Runs the calling file's tests of gyre-NAME; GYRE_TEST picks some by pattern."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    loader = unittest.TestLoader()
    loader.testNamePatterns = ["*" + os.environ.get("GYRE_TEST", "*")]
    cases = [case for group in loader.loadTestsFromModule(sys.modules["__main__"]) for case in group]
    built = "GYRE_" + name.upper() in os.environ
    if not built or (BACKEND == "io_uring" and io_uring_is_denied()):
        for case in cases:
            case_name = case.id().rpartition(".")[2]
            print(f"[ RUN      ] {case_name}\n[  SKIPPED ] {case_name}")
        sys.exit(EXIT_SKIPPED)
    passed = [_run_case(case) for case in cases]
    sys.exit(0 if all(passed) else 1)
