"""The rate limit recipe. Each bound is computed from the time that really passed."""

import socket
import subprocess
import time

from harness import PATIENCE, ExampleTest, main, program, read_to_eof

BURST, INTERVAL = 5, 0.1


class RateLimit(ExampleTest):
    def setUp(self):
        command = [program("rate_limit"), "127.0.0.1:0"]
        server = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.addCleanup(server.communicate)
        self.addCleanup(server.kill)
        self.port = int(server.stdout.readline().split()[1])

    def ask(self, times, source="127.0.0.1"):
        with socket.create_connection(("127.0.0.1", self.port), PATIENCE, (source, 0)) as sock:
            sock.sendall(b"request\n" * times)
            sock.shutdown(socket.SHUT_WR)
            answers = read_to_eof(sock).decode().splitlines()
        self.assertEqual(len(answers), times)
        return answers

    def test_a_burst_passes_and_reconnecting_earns_nothing(self):
        start = time.monotonic()
        answers = [answer for _ in range(20) for answer in self.ask(50)]
        self.assertLessEqual(answers.count("ok"), BURST + (time.monotonic() - start) / INTERVAL)
        self.assertEqual(answers[:BURST], ["ok"] * BURST)
        self.assertLessEqual(set(answers), {"ok", *(f"wait {ms} ms" for ms in range(1, 101))})

    def test_each_address_has_its_own_allowance(self):
        self.ask(50)
        self.assertEqual(self.ask(BURST, "127.0.0.2"), ["ok"] * BURST)

    def test_waiting_as_told_is_enough(self):
        answer = next(last for _ in range(100) if (last := self.ask(50)[-1]) != "ok")
        time.sleep(int(answer.split()[1]) / 1000)
        self.assertEqual(self.ask(1), ["ok"])

    def test_a_bad_address_gets_one_line(self):
        self.assert_refused("rate_limit", [], "usage")
        self.assert_refused("rate_limit", [f"127.0.0.1:{self.port}"], "in use")


main("rate_limit")
