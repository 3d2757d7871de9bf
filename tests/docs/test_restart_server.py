"""Runs the manual's restarting server, which GYRE_RESTART names, and holds it to the text."""

import contextlib
import os
import signal
import socket
import subprocess
from pathlib import Path

import harness


class RestartServer(harness.ExampleTest):
    def start_server(self):
        """Starts it by a link, which a test can point at another program."""
        folder = self.folder()
        self.link, self.path = Path(folder, "server"), folder + "/server.sock"
        self.link.symlink_to(harness.program("restart"))
        server = subprocess.Popen([self.link, "unix:" + self.path], start_new_session=True)
        self.addCleanup(server.wait)
        self.addCleanup(os.killpg, server.pid, signal.SIGKILL)

        def is_serving():
            with contextlib.suppress(FileNotFoundError, ConnectionRefusedError):
                return self.serving_pid() == server.pid

        harness.wait_until(is_serving)
        return server

    def serving_pid(self):
        with socket.socket(socket.AF_UNIX) as client:
            client.settimeout(harness.PATIENCE)
            client.connect(self.path)
            return int(harness.read_to_eof(client))

    def test_every_client_is_answered_while_a_successor_takes_over(self):
        server = self.start_server()
        server.send_signal(signal.SIGUSR2)
        harness.wait_until(lambda: self.serving_pid() and server.poll() is not None)
        self.assertEqual(server.returncode, 0)
        self.assertNotEqual(self.serving_pid(), server.pid)

    def test_it_serves_on_and_can_try_again_after_a_successor_fails(self):
        server = self.start_server()
        attempts = self.link.with_suffix(".attempts")
        attempts.touch()
        self.link.unlink()
        self.link.write_text('#!/bin/sh\necho >>"$0.attempts"\nexit 1\n')
        self.link.chmod(0o755)

        def has_tried_twice():
            server.send_signal(signal.SIGUSR2)
            self.assertEqual(self.serving_pid(), server.pid)
            return attempts.stat().st_size >= 2

        harness.wait_until(has_tried_twice)


harness.main("restart")
