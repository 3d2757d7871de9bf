"""gyre-http restarts on SIGUSR2."""

import os
import signal
import unittest
from pathlib import Path

import harness
import tls_harness
from harness import wait_until
from http_harness import HELLO
from restart_harness import RestartTest, members_of


class Restart(RestartTest):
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
        self.replace_program(f'exec {harness.program("http")} "$@" --threads {after}')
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


if __name__ == "__main__":
    harness.main("http")
