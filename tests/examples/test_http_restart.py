"""gyre-http restarts on SIGUSR2, and takes sockets from a supervisor."""

import contextlib
import ctypes
import itertools
import os
import signal
import socket
import subprocess
import tempfile
import threading
import unittest
from pathlib import Path

import harness
import tls_harness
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


class Restart(HttpTest):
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

    def test_ten_restarts_on_two_threads_lose_no_request(self):
        self.serve("--threads", "2")
        descriptors = len(os.listdir(f"/proc/{self.pid}/fd"))
        self.check_restarts(10)
        wait_until(lambda: len(os.listdir(f"/proc/{self.pid}/fd")) <= descriptors)
        self.stop()

    def test_a_socket_file_lasts_until_the_last_process_stops(self):
        path = Path(self.folder(), "http.sock")
        self.serve(address=f"unix:{path}")
        self.check_restarts(2)
        self.stop()
        self.assertFalse(path.exists())

    @unittest.skipUnless(tls_harness.BUILT, "built without OpenSSL")
    def test_tls_clients_are_not_lost(self):
        context = tls_harness.client_context()
        self.wrap = lambda sock: context.wrap_socket(sock, server_hostname="localhost")
        self.serve("--threads", "2", *tls_harness.leaf().flags())
        self.check_restarts(2)
        self.stop()

    def check_change_of_threads(self, before, after):
        self.serve("--threads", before)
        self.replace_program(f'exec {harness.program("http")} --threads {after}')
        self.check_restarts(1)
        self.stop()

    def test_the_new_program_may_have_more_loops(self):
        self.check_change_of_threads("2", "3")

    def test_the_new_program_may_have_fewer_loops(self):
        self.check_change_of_threads("3", "1")

    def test_further_signals_during_a_restart_start_nothing(self):
        self.serve()
        gate = Path(self.folder(), "gate")
        os.mkfifo(gate)
        self.replace_program(f'read _ <{gate}; exec {harness.program("http")} "$@"')
        held = self.dial()
        self.addCleanup(held.close)
        held.sendall(b"GET / HTTP/1.1\r\n")  # keeps the old process draining
        os.kill(self.pid, signal.SIGUSR2)
        with open(gate, "w"):
            os.kill(self.pid, signal.SIGUSR2)
            self.assertEqual([self.fetch(), self.fetch()], [HELLO] * 2)
            self.assertEqual(len(members_of(self.pid)), 2)
        self.assertEqual(self.first.stdout.readline(), self.announcement)
        os.kill(self.pid, signal.SIGUSR2)
        held.close()
        self.await_exit()
        (self.pid,) = members_of(self.first.pid)
        self.assertEqual(self.log(), "")
        self.stop()

    def check_failure(self, cause):
        os.kill(self.pid, signal.SIGUSR2)
        wait_until(lambda: cause in self.log())
        self.assertEqual(members_of(self.pid), {self.pid})
        self.assertEqual(self.fetch(), HELLO)

    def test_after_a_failed_start_it_says_why_serves_on_and_can_try_again(self):
        self.serve("--threads", "2")
        with self.clients():
            self.link.unlink()
            self.check_failure("No such file")
            self.link.touch()
            self.replace_program("exit 3")
            self.check_failure("exited with status 3")
            self.replace_program("kill -KILL $$")
            self.check_failure("killed by signal 9")
            self.link.unlink()
            self.link.symlink_to(harness.program("http"))
            self.restart()
        self.stop()

    def test_a_process_that_never_serves_is_stopped(self):
        self.serve("--restart-timeout", "100ms")
        self.replace_program("exec sleep 60")
        self.check_failure("not serving in time")
        self.stop()

    def test_stopping_during_a_restart_leaves_no_process(self):
        self.serve("--restart-timeout", "never")
        self.replace_program("exec sleep 60")
        os.kill(self.pid, signal.SIGUSR2)
        wait_until(lambda: len(members_of(self.pid)) == 2)
        self.stop()

    def test_systemd_socket_activate_starts_it_and_it_restarts(self):
        self.need("systemd-socket-activate")
        path = Path(self.folder(), "http.sock")
        keep = ["-E", f"GYRE_BACKEND={harness.BACKEND}"]
        self.launch("systemd-socket-activate", *keep, "-l", path, self.link, "--threads", "2")
        self.address = f"unix:{path}"
        wait_until(lambda: "Listening on" in self.log())
        self.assertEqual(self.fetch(), HELLO)
        self.announcement = self.first.stdout.readline()
        self.assertIn(self.address, self.announcement)
        with self.clients():
            self.restart()
        self.stop()
        self.assertTrue(path.exists())


if __name__ == "__main__":
    harness.main("http")
