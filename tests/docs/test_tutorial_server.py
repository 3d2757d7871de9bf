"""Runs the tutorial's last server, which GYRE_TUTORIAL names, and holds it to the text."""

import socket
import subprocess
import time

import harness

REPLY_DELAY = 1


class TutorialServer(harness.ExampleTest):
    def test_answers_lines_in_turn_and_finishes_its_reply_on_sigterm(self):
        path = self.folder() + "/server.sock"
        server = subprocess.Popen([harness.program("tutorial"), "unix:" + path])
        self.addCleanup(server.wait)
        self.addCleanup(server.kill)
        with socket.socket(socket.AF_UNIX) as client:
            client.settimeout(harness.PATIENCE)
            harness.wait_until(lambda: client.connect_ex(path) == 0)
            before_send = time.monotonic()
            client.sendall(b"one\ntwo\r\n")
            self.assertEqual(harness.read_exactly(client, 5), b"done\n")
            server.terminate()
            self.assertEqual(harness.read_to_eof(client), b"done\n")
            self.assertGreaterEqual(time.monotonic() - before_send, 2 * REPLY_DELAY)
        self.assertEqual(server.wait(harness.PATIENCE), 0)


harness.main("tutorial")
