"""Runs the manual's recipes, in the program that GYRE_RECIPES names, and holds them to the text."""

import os
import random
import socket
import subprocess
from pathlib import Path

import harness

NEW_YEAR_2026 = 1767225600


def flipped(data):
    return bytes(byte ^ 0xFF for byte in data)


class Recipes(harness.ExampleTest):
    def serve(self, recipe, argument=""):
        command = [harness.program("recipes"), recipe, argument]
        server = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.addCleanup(server.communicate)
        self.addCleanup(server.kill)
        self.port = int(server.stdout.readline())

    def client(self):
        client = socket.create_connection(("127.0.0.1", self.port), harness.PATIENCE)
        self.addCleanup(client.close)
        return client

    def output_of(self, recipe, argument="", **options):
        result = harness.run(harness.program("recipes"), recipe, argument, **options)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        return result.stdout

    def test_a_file_follows_its_header(self):
        path, body = Path(self.folder(), "file"), random.Random(1).randbytes(300_000)
        path.write_bytes(body)
        self.serve("file", path)
        header = b"HTTP/1.1 200 OK\r\nContent-Length: 300000\r\n\r\n"
        self.assertTrue(harness.read_to_eof(self.client()) == header + body)

    def test_every_subscriber_gets_the_message(self):
        self.serve("publish", "news")
        for client in [self.client() for _ in range(3)]:
            self.assertEqual(harness.read_exactly(client, 4), b"news")

    def test_the_filter_flips_both_ways(self):
        self.serve("filter")
        client = self.client()
        client.sendall(flipped(b"HAL" * 5000))
        client.shutdown(socket.SHUT_WR)
        self.assertTrue(harness.read_to_eof(client) == flipped(b"IBM" * 5000))

    def test_the_relay_passes_bytes_and_a_half_close(self):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            listener.settimeout(harness.PATIENCE)
            self.serve("relay", "%s:%d" % listener.getsockname())
            client = self.client()
            client.sendall(b"question")
            client.shutdown(socket.SHUT_WR)
            with listener.accept()[0] as upstream:
                upstream.settimeout(harness.PATIENCE)
                self.assertEqual(harness.read_to_eof(upstream), b"question")
                upstream.sendall(b"answer")
        self.assertEqual(harness.read_to_eof(client), b"answer")

    def test_the_child_sorts(self):
        self.assertEqual(self.output_of("sort", "b\nc\na\n"), "a\nb\nc\n")

    def test_an_upload_that_trickles_is_dropped(self):
        self.assertRegex(self.output_of("trickle"), r"^body\.{4,5} too_slow=1\n$")

    def test_the_daily_job_keeps_its_hour_across_both_changes(self):
        for zone in ["CET-1CEST,M3.5.0,M10.5.0/3", "EST5EDT,M3.2.0,M11.1.0"]:
            runs = self.output_of("daily", str(NEW_YEAR_2026), env={**os.environ, "TZ": zone})
            self.assertEqual(runs.splitlines(), [f"{day} 03:00" for day in range(365)])


harness.main("recipes")
