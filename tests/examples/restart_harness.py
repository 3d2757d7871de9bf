"""Follows gyre-http from process to process as it restarts, under clients that count losses."""

import contextlib
import ctypes
import itertools
import os
import signal
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

import harness
from harness import PATIENCE, wait_until
from http_harness import HELLO, HttpTest, request

PR_SET_CHILD_SUBREAPER = 36


def members_of(group):
    """The living processes of a process group."""
    found = set()
    for entry in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            status = Path(f"/proc/{entry}/stat").read_text()
            state, _, its_group = status.rpartition(")")[2].split()[:3]
            if int(its_group) == group and state != "Z":
                found.add(int(entry))
    return found


class RestartTest(HttpTest):
    def setUp(self):
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)  # successors become our children
        self.link = Path(self.folder(), "gyre-http")
        self.link.symlink_to(harness.program("http"))
        self.wrap = lambda sock: sock

    def launch(self, *command):
        self.errors = tempfile.TemporaryFile()
        self.first = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=self.errors, text=True, start_new_session=True
        )
        self.pid = self.first.pid
        self.addCleanup(self.clean_up)

    def serve(self, *flags, address="127.0.0.1:0"):
        self.launch(self.link, "--listen", address, *flags)
        self.announcement = self.first.stdout.readline()
        self.address = self.announcement.split()[2]

    def clean_up(self):
        with self.errors, self.first:
            for pid in members_of(self.first.pid):
                os.kill(pid, signal.SIGKILL)

    def log(self):
        return os.pread(self.errors.fileno(), 1 << 20, 0).decode()

    def await_exit(self):
        wait_until(lambda: self.pid not in members_of(self.first.pid))
        status = self.first.wait() if self.pid == self.first.pid else os.waitpid(self.pid, 0)[1]
        self.assertEqual(status, 0, self.log())

    def stop(self):
        os.kill(self.pid, signal.SIGTERM)
        self.await_exit()
        self.assertFalse(members_of(self.first.pid))

    def restart(self):
        os.kill(self.pid, signal.SIGUSR2)
        self.await_exit()
        self.assertEqual(self.first.stdout.readline(), self.announcement)
        (self.pid,) = members_of(self.first.pid)

    def replace_program(self, script):
        self.link.unlink()
        self.link.write_text(f"#!/bin/sh\n{script}\n")
        self.link.chmod(0o755)

    def dial(self):
        host, _, rest = self.address.partition(":")
        sock = socket.socket(socket.AF_UNIX if host == "unix" else socket.AF_INET)
        sock.settimeout(PATIENCE)
        sock.connect(rest if host == "unix" else (host, int(rest)))
        return self.wrap(sock)

    def fetch(self, path="/"):
        with self.dial() as sock:
            sock.sendall(request(path, "Connection: close"))
            return harness.read_to_eof(sock).partition(b"\r\n\r\n")[2]

    @contextlib.contextmanager
    def clients(self):
        """Each opens a connection for every request. Yields a way to wait for more replies."""
        answered, lost, done = [], [], threading.Event()

        def run():
            routes = itertools.cycle([("/", HELLO)] * 7 + [("/delay/30", b"waited\n")])
            while not done.is_set():
                path, body = next(routes)
                try:
                    (answered if self.fetch(path) == body else lost).append(path)
                except OSError as error:
                    lost.append(error)

        def await_replies():
            goal = len(answered) + 100
            wait_until(lambda: lost or len(answered) >= goal)

        threads = [threading.Thread(target=run) for _ in range(8)]
        for thread in threads:
            thread.start()
        try:
            await_replies()
            yield await_replies
        finally:
            done.set()
            for thread in threads:
                thread.join()
        self.assertEqual(lost[:10], [])

    def check_restarts(self, count):
        with self.clients() as await_replies:
            for _ in range(count):
                self.restart()
                await_replies()
        self.assertEqual(self.log(), "")
