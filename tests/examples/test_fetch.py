"""gyre-fetch, against gyre-http and against servers that misbehave."""

import os
import pathlib
import select
import socket
import subprocess
import time

from harness import PATIENCE, ExampleTest, main, program, run
from test_http import pattern

os.environ["no_proxy"] = "*"  # libcurl would send even loopback traffic to a configured proxy


def fetch(*arguments):
    return run(program("fetch"), *arguments)


class Fetch(ExampleTest):
    def http(self):
        if "GYRE_HTTP" not in os.environ:
            self.skipTest("gyre-http was not built")
        return "http://" + self.start("http", "--threads", "2").address

    def own_socket(self, listening=True):
        """A socket for the test to play the server on, and its URL."""
        sock = socket.socket()
        self.addCleanup(sock.close)
        sock.settimeout(PATIENCE)
        sock.bind(("127.0.0.1", 0))
        if listening:
            sock.listen(256)
        return sock, f"http://127.0.0.1:{sock.getsockname()[1]}/"

    def spawn(self, *arguments):
        command = [program("fetch"), *arguments]
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        return process

    def take_request(self, listener):
        peer, _ = listener.accept()
        self.addCleanup(peer.close)
        peer.settimeout(PATIENCE)
        with peer.makefile("rb") as lines:
            self.assertIn(b"\r\n", lines)
        return peer

    def test_200_urls_arrive_intact(self):
        base, folder = self.http(), pathlib.Path(self.folder(), "new")
        sizes = [number * 2503 for number in range(200)]
        result = fetch("--output", folder, *(f"{base}/bytes/{size}" for size in sizes))
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        self.assertCountEqual(result.stdout.splitlines(), [f"{n} {base}/bytes/{n}" for n in sizes])
        self.assertEqual(len(os.listdir(folder)), 200)
        for number, size in enumerate(sizes, 1):
            self.assertTrue((folder / str(number)).read_bytes() == pattern(size), number)

    def test_200_downloads_run_at_once(self):
        listener, url = self.own_socket()
        process = self.spawn(*[url] * 200)
        for peer in [self.take_request(listener) for _ in range(200)]:
            peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi")
        self.assertEqual(process.communicate(timeout=PATIENCE), (f"2 {url}\n" * 200, ""))

    def test_parallel_1_takes_the_urls_in_turn(self):
        base = self.http().replace("127.0.0.1", "localhost")
        result = fetch("--parallel", "1", base + "/delay/30", base + "/", base + "/bytes/9")
        self.assertEqual(result.stdout, f"7 {base}/delay/30\n6 {base}/\n9 {base}/bytes/9\n")

    def test_a_line_reaches_a_pipe_while_other_downloads_run(self):
        done, (_, silent) = self.http() + "/", self.own_socket()
        process = self.spawn("--timeout", "0", done, silent)
        self.assertTrue(select.select([process.stdout], [], [], PATIENCE)[0])
        self.assertEqual(process.stdout.readline(), f"6 {done}\n")
        self.assertIsNone(process.poll())

    def test_timer_ends_a_download_from_a_silent_server(self):
        _, url = self.own_socket()
        began = time.monotonic()
        self.assert_refused("fetch", ["--timeout", "80ms", url], "time")
        self.assertGreaterEqual(time.monotonic() - began, 0.079)  # libcurl rounds to milliseconds

    def test_each_failure_gets_a_line_and_spares_the_rest(self):
        base, folder = self.http(), self.folder()
        _, refusing = self.own_socket(listening=False)
        local_file = pathlib.Path(self.folder(), "file")
        local_file.write_text("not for gyre-fetch")
        bad = [base + "/nowhere", refusing, "http://[", local_file.as_uri()]
        result = fetch("--output", folder, *bad, base + "/")
        self.assertEqual((result.returncode, result.stdout), (1, f"6 {base}/\n"))
        self.assertCountEqual([line.split(": ")[1] for line in result.stderr.splitlines()], bad)
        self.assertIn("404", result.stderr)
        self.assertEqual(os.listdir(folder), ["5"])

    def test_truncated_download_fails_and_keeps_the_earlier_file(self):
        listener, url = self.own_socket()
        earlier = pathlib.Path(self.folder(), "1")
        earlier.write_text("earlier")
        process = self.spawn("--output", earlier.parent, url)
        with self.take_request(listener) as peer:
            peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf")
        self.assertEqual(process.wait(PATIENCE), 1)
        self.assertEqual((os.listdir(earlier.parent), earlier.read_text()), (["1"], "earlier"))

    def test_redirect_is_followed(self):
        target = self.http() + "/bytes/77"
        listener, url = self.own_socket()
        process = self.spawn(url)
        with self.take_request(listener) as peer:
            peer.sendall(f"HTTP/1.0 302 Found\r\nLocation: {target}\r\n\r\n".encode())
        self.assertEqual(process.communicate(timeout=PATIENCE), (f"77 {url}\n", ""))

    def test_help_names_the_flags(self):
        self.assert_help("fetch", "URL...", "--output", "--parallel", "--timeout")

    def test_bad_flags_get_one_line(self):
        _, url = self.own_socket(listening=False)
        plain_file = pathlib.Path(self.folder(), "file")
        plain_file.touch()
        for flags, cause in [
            ([], "no URL"),
            (["--bogus", url], "--bogus"),
            (["--parallel", "0", url], "--parallel"),
            (["--timeout", "soon", url], "--timeout"),
            (["--output", plain_file / "folder", url], "cannot make the folder"),
            (["--output", plain_file, url], "Not a directory"),
        ]:
            self.assert_refused("fetch", flags, cause)


if __name__ == "__main__":
    main("fetch")
