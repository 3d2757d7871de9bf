"""Runs the README's server, which GYRE_README names, and holds it to what the README says."""

import re
import socket
import subprocess
import time

import harness

GREETING_DELAY = 0.5
IDLE_TIMEOUT = 2


class ReadmeServer(harness.ExampleTest):
    def start_server(self, *arguments):
        """Returns the port that it prints."""
        command = [harness.program("readme"), *arguments]
        server = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.addCleanup(server.communicate)
        self.addCleanup(server.kill)
        first_line = server.stdout.readline()
        self.assertRegex(first_line, r"^listening on port \d+\n")
        return int(re.search(r"\d+", first_line)[0])

    def test_greets_late_then_echoes_then_drops_the_idle_client(self):
        address = ("127.0.0.1", self.start_server())
        before_connect = time.monotonic()
        with socket.create_connection(address, harness.PATIENCE) as client:
            self.assertEqual(harness.read_exactly(client, 6), b"hello\n")
            self.assertGreaterEqual(time.monotonic() - before_connect, GREETING_DELAY)

            before_send = time.monotonic()
            client.sendall(b"ping\n")
            self.assertEqual(harness.read_to_eof(client), b"ping\n")
            self.assertGreaterEqual(time.monotonic() - before_send, IDLE_TIMEOUT)

    def test_names_an_address_that_is_taken(self):
        address = f"127.0.0.1:{self.start_server('127.0.0.1:0')}"
        self.assert_refused("readme", [address], f"{address}: Address already in use")


harness.main("readme")
