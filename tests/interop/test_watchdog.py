"""The sd_notify recipe, with the test in systemd's place."""

import os
import queue
import socket
import subprocess
import threading
import time

from harness import PATIENCE, ExampleTest, main, program, read_exactly, run


class Watchdog(ExampleTest):
    def setUp(self):
        folder = self.folder()
        self.path = folder + "/echo"
        self.manager = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.addCleanup(self.manager.close)
        self.manager.bind(folder + "/notify")
        self.messages = queue.SimpleQueue()
        reader = threading.Thread(target=self.read_messages)
        reader.start()
        self.addCleanup(reader.join)
        self.addCleanup(self.manager.shutdown, socket.SHUT_RD)
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("WATCHDOG_")}
        self.environment["NOTIFY_SOCKET"] = folder + "/notify"

    def read_messages(self):
        """All the time, as systemd does: sd_notify blocks on a full socket."""
        for message in iter(lambda: self.manager.recv(100), b""):
            self.messages.put(message)

    def next_message(self):
        return self.messages.get(timeout=PATIENCE)

    def start_service(self, **variables):
        command = [program("watchdog"), "unix:" + self.path]
        service = subprocess.Popen(command, env={**self.environment, **variables})
        self.addCleanup(service.wait)
        self.addCleanup(service.kill)
        self.assertEqual(self.next_message(), b"READY=1")
        return service

    def waiting_messages(self):
        self.manager.sendto(b"so far", self.manager.getsockname())
        return list(iter(self.next_message, b"so far"))

    def assert_echoes(self, client):
        client.sendall(b"hi")
        self.assertEqual(read_exactly(client, 2), b"hi")

    def client(self):
        client = socket.socket(socket.AF_UNIX)
        self.addCleanup(client.close)
        client.settimeout(PATIENCE)
        client.connect(self.path)
        self.assert_echoes(client)
        return client

    def assert_fed(self, times):
        self.assertEqual([self.next_message() for _ in range(times)], [b"WATCHDOG=1"] * times)

    def test_the_watchdog_is_fed_through_the_drain_and_does_not_prolong_it(self):
        start = time.monotonic()
        service = self.start_service(WATCHDOG_USEC="100000")
        client = self.client()
        self.assert_fed(3)
        self.assertGreaterEqual(time.monotonic() - start, 0.1)
        service.terminate()
        self.assertIn(b"STOPPING=1", (self.next_message() for _ in range(1000)))
        self.assert_fed(2)
        self.assert_echoes(client)
        client.close()
        self.assertEqual(service.wait(PATIENCE), 0)

    def test_no_watchdog_is_fed_unless_this_process_was_asked_to(self):
        for variables in [{}, {"WATCHDOG_USEC": "1000", "WATCHDOG_PID": str(os.getpid())}]:
            service = self.start_service(**variables)
            self.client().close()
            service.terminate()
            self.assertEqual(service.wait(PATIENCE), 0)
            self.assertEqual(self.waiting_messages(), [b"STOPPING=1"])

    def test_a_service_that_cannot_listen_is_never_ready(self):
        result = run(program("watchdog"), f"unix:{self.path}/missing/folder", env=self.environment)
        self.assertEqual((result.returncode, self.waiting_messages()), (1, []))
        self.assertIn("cannot listen", result.stderr)


main("watchdog")
