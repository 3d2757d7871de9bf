"""gyre-fetch, against gyre-http and against servers that misbehave."""

import fcntl
import os
import pathlib
import resource
import select
import signal
import socket
import subprocess
import time

from harness import PATIENCE, ExampleTest, main, program, run, wait_until
from test_http import pattern

os.environ["no_proxy"] = "*"  # libcurl would send even loopback traffic to a configured proxy

STOP_SIGNALS = [signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM]


def fetch(*arguments, **options):
    return run(program("fetch"), *arguments, **options)


def limited(which, soft, hard=None):
    """For preexec_fn."""
    return lambda: resource.setrlimit(which, (soft, hard or soft))


def heed_signals():
    """For preexec_fn: a test that was started in the background would pass some on ignored."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL)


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

    def spawn(self, *arguments, stdout=subprocess.PIPE, preexec_fn=heed_signals):
        command = [program("fetch"), *arguments]
        process = subprocess.Popen(
            command, stdout=stdout, stderr=subprocess.PIPE, text=True, preexec_fn=preexec_fn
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

    def test_a_long_list_fits_a_low_limit_on_descriptors(self):
        url = self.http().replace("127.0.0.1", "localhost") + "/"
        for limit in [24, 256]:
            folder, few = self.folder(), limited(resource.RLIMIT_NOFILE, limit)
            result = fetch("--output", folder, *[url] * 400, preexec_fn=few)
            self.assertEqual((result.returncode, result.stderr), (0, ""))
            self.assertEqual(len(os.listdir(folder)), 400)

    def test_idle_connections_to_many_hosts_do_not_use_up_the_descriptors(self):
        listeners, urls = zip(*(self.own_socket() for _ in range(300)))
        few = limited(resource.RLIMIT_NOFILE, 128)
        process = self.spawn("--output", self.folder(), *urls, preexec_fn=few)
        for listener in listeners:
            self.take_request(listener).sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
        self.assertEqual((process.communicate(timeout=PATIENCE)[1], process.returncode), ("", 0))

    def test_a_signal_leaves_only_whole_files(self):
        done = self.http() + "/"
        for number in STOP_SIGNALS:
            (listener, url), folder = self.own_socket(), self.folder()
            process = self.spawn("--output", folder, done, url, url)
            self.take_request(listener).sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nha")
            self.assertEqual(process.stdout.readline(), f"6 {done}\n")
            self.assertCountEqual(os.listdir(folder), ["1", "2.part", "3.part"])
            process.send_signal(number)
            self.assertEqual((process.wait(PATIENCE), os.listdir(folder)), (-number, ["1"]))

    def test_a_signal_is_heard_while_nobody_reads_the_output(self):
        done, (_, silent), folder = self.http() + "/", self.own_socket(), self.folder()
        reader, writer = os.pipe()
        with open(reader, "rb"), open(writer, "wb"):
            os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
            process = self.spawn("--output", folder, done, silent, stdout=writer)
            wait_until(lambda: "1" in os.listdir(folder))
            process.terminate()
            self.assertEqual((process.wait(PATIENCE), os.listdir(folder)), (-signal.SIGTERM, ["1"]))

    def test_a_hang_up_under_nohup_is_ignored(self):
        listener, url = self.own_socket()
        process = self.spawn(url, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
        with self.take_request(listener) as peer:
            process.send_signal(signal.SIGHUP)
            peer.sendall(b"HTTP/1.0 200 OK\r\n\r\nhi")
        self.assertEqual(process.communicate(timeout=PATIENCE), (f"2 {url}\n", ""))

    def test_a_closed_output_leaves_only_whole_files(self):
        done, (_, silent), folder = self.http() + "/", self.own_socket(), self.folder()
        reader, writer = os.pipe()
        os.close(reader)
        with open(writer, "wb"):
            process = self.spawn("--output", folder, done, silent, stdout=writer)
        self.assertIn("cannot write the output", process.communicate(timeout=PATIENCE)[1])
        self.assertEqual((process.returncode, os.listdir(folder)), (1, ["1"]))
        self.assertIn("cannot write the output", fetch(done, preexec_fn=lambda: os.close(1)).stderr)

    def test_a_file_past_the_size_limit_fails_alone(self):
        base, folder = self.http(), self.folder()
        small = limited(resource.RLIMIT_FSIZE, 1 << 20)
        result = fetch("--output", folder, base + "/bytes/2000000", base + "/", preexec_fn=small)
        self.assertEqual((result.returncode, os.listdir(folder)), (1, ["2"]))
        self.assertIn(f"cannot write {folder}/1: File too large", result.stderr)

    def test_200_downloads_run_at_once_above_a_low_soft_limit(self):
        listener, url = self.own_socket()
        process = self.spawn(*[url] * 200, preexec_fn=limited(resource.RLIMIT_NOFILE, 64, 2048))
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
