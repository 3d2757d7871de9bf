"""gyre-http on a socket that systemd's own tool passes to it."""

from pathlib import Path

import harness
from harness import wait_until
from http_harness import HELLO
from restart_harness import RestartTest


class SocketActivation(RestartTest):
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
