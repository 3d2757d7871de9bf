"""The HTTP/2 recipe with curl, h2load and nghttp, and with bare frames for what they never do."""

import collections
import itertools
import os
import socket
import ssl
import struct
import subprocess

import harness
from harness import read_exactly, read_to_eof, run
from recipe_harness import Cases
from tls_harness import TlsTest, root

DATA, HEADERS, RST_STREAM, SETTINGS, PING, GOAWAY, WINDOW_UPDATE = 0, 1, 3, 4, 6, 7, 8
END_STREAM = ACK = 1
END_HEADERS = 4
NO_ERROR, PROTOCOL_ERROR, CANCEL = 0, 1, 8
FIRST_WINDOW, WIDEST = 65535, 2**31 - 1
ENDLESS = f"/bytes/{10**15}"

Frame = collections.namedtuple("Frame", "type flags stream payload")


def frame(kind, flags, stream, payload=b""):
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


def get(stream, path="/"):
    """In HPACK: GET, http, and then the path and the authority as literals."""
    block = b"\x82\x86\x04" + bytes([len(path)]) + path.encode() + b"\x01\x01a"
    return frame(HEADERS, END_STREAM | END_HEADERS, stream, block)


def widen(stream, by):
    return frame(WINDOW_UPDATE, 0, stream, struct.pack(">I", by))


def preface(window):
    settings = frame(SETTINGS, 0, 0, struct.pack(">HI", 4, window))
    return b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + settings + widen(0, WIDEST - FIRST_WINDOW)


def letters(count):
    return (b"abcdefghijklmnopqrstuvwxyz" * (count // 26 + 1))[:count]


def read_frame(sock):
    head = read_exactly(sock, 9)
    payload = read_exactly(sock, int.from_bytes(head[:3], "big"))
    return Frame(*struct.unpack(">BBI", head[3:]), payload)


def read_until(sock, kind, stream=0):
    while True:
        found = read_frame(sock)
        if (found.type, found.stream) == (kind, stream):
            return found


def read_body(sock, stream):
    body = bytearray()
    while True:
        data = read_until(sock, DATA, stream)
        body += data.payload
        if data.flags & END_STREAM:
            return body


def read_goaway(sock):
    """Its last stream and its error."""
    return struct.unpack(">II", read_until(sock, GOAWAY).payload[:8])


class Http2(Cases):
    recipe, alpn = "http2", "h2"

    def open(self, server, *frames, window=WIDEST):
        sock = self.dial(server)
        sock.sendall(preface(window) + b"".join(frames))
        return sock

    def curl_command(self, server, path, *options):
        how = ["--cacert", root().cert] if self.is_secure else ["--http2-prior-knowledge"]
        return ["curl", "-sS", "--noproxy", "*", *how, *options, self.url(server, "http", path)]

    def curl(self, server, path, *options):
        report = ["--write-out", "%{http_version} %{http_code}"]
        result = run(*self.curl_command(server, path, *report, *options))
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        return result.stdout

    def test_curl_gets_each_kind_of_answer(self):
        server = self.serve()
        self.assertEqual(self.curl(server, "/"), "hello\n2 200")
        self.assertEqual(self.curl(server, "/bytes/3?x=1"), "abc2 200")
        self.assertEqual(self.curl(server, "/bytes/0"), "2 200")
        self.assertRegex(self.curl(server, "/", "-I"), r"date: .* GMT\ncontent-length: 6\n")
        self.assertRegex(self.curl(server, "/", "-I"), r"\n\n2 200$")
        for path in "/a", "/bytes/", "/bytes/-1", "/bytes/1x", "/bytes/" + "9" * 19:
            self.assertEqual(self.curl(server, path), "2 404")

    def test_an_upload_larger_than_the_window_is_taken_and_refused(self):
        upload = self.folder() + "/upload"
        with open(upload, "wb") as file:
            file.write(os.urandom(1_000_000))
        self.assertEqual(self.curl(self.serve(), "/", "--data-binary", "@" + upload), "2 405")

    def test_a_download_is_whole_with_wide_and_with_tiny_windows(self):
        server = self.serve()
        self.assertTrue(self.curl(server, "/bytes/5000000") == letters(5000000).decode() + "2 200")
        result = run("nghttp", "--window-bits=8", self.url(server, "http", "/bytes/50000"))
        self.assertTrue(result.stdout == letters(50000).decode(), result.stderr)

    def test_h2load_gets_every_reply_in_a_crowd(self):
        server = self.serve()
        for path, size, count in ("/", 6, 10000), ("/bytes/100000", 100000, 400):
            url = self.url(server, "http", path)
            output = run("h2load", f"-n{count}", "-c20", "-m100", url).stdout
            self.assertIn(f"{count} succeeded, 0 failed, 0 errored", output)
            self.assertIn(f"({count * size}) data", output)

    def test_an_http_1_client_is_told_why_not(self):
        sock = self.dial(self.serve())
        sock.sendall(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n")
        self.assertRegex(read_to_eof(sock), rb"(?s)^HTTP/1.1 505 .*only HTTP/2.\n$")

    def test_a_protocol_error_gets_a_goaway_and_a_clean_end(self):
        sock = self.open(self.serve(), frame(DATA, 0, 0, b"stream 0 has no data"))
        self.assertEqual(read_goaway(sock), (0, PROTOCOL_ERROR))
        self.assertEqual(read_to_eof(sock), b"")

    def test_a_closed_window_holds_up_only_its_own_stream(self):
        sock = self.open(self.serve(), get(1, "/bytes/1000"), window=10)
        self.assertEqual(read_until(sock, DATA, 1).payload, letters(10))
        sock.sendall(get(3))
        self.assertEqual(read_body(sock, 3), b"hello\n")
        sock.sendall(widen(1, 990))
        self.assertEqual(read_body(sock, 1), letters(1000)[10:])

    def test_an_endless_download_can_be_cancelled_and_followed(self):
        sock = self.open(self.serve(), get(1, ENDLESS))
        for _ in range(100):
            read_until(sock, DATA, 1)
        sock.sendall(frame(RST_STREAM, 0, 1, struct.pack(">I", CANCEL)) + get(3))
        frames = (read_frame(sock) for _ in range(2000))  # far more than the kernel's buffers hold
        self.assertIn(Frame(DATA, END_STREAM, 3, b"hello\n"), frames)

    def test_clients_that_never_read_their_downloads_take_little_memory(self):
        server = self.serve()
        requests = [get(stream, ENDLESS) for stream in range(1, 200, 2)]
        for sock in [self.open(server, *requests) for _ in range(20)]:
            read_until(sock, DATA, 1)
        self.assertEqual(self.curl(server, "/"), "hello\n2 200")
        self.assert_memory_below(server, 24)

    def test_a_client_that_asks_and_never_reads_is_held_up(self):
        server = self.serve()
        sock = self.open(server, get(1, ENDLESS))
        read_until(sock, DATA, 1)
        streams = itertools.count(3, 2)
        batches = (b"".join(get(next(streams)) for _ in range(1000)) for _ in range(5000))
        self.send_until_blocked(sock, batches)
        self.assertEqual(self.curl(server, "/"), "hello\n2 200")
        self.assert_memory_below(server, 24)

    def test_an_idle_connection_gets_a_goaway(self):
        sock = self.open(self.serve(hasty=True))
        self.assertEqual(read_goaway(sock), (0, NO_ERROR))
        self.assertEqual(read_to_eof(sock), b"")

    def test_a_peer_with_a_stream_lives_while_it_answers_pings(self):
        sock = self.open(self.serve(hasty=True), get(1), window=0)
        sock.sendall(frame(PING, ACK, 0, read_until(sock, PING).payload))
        read_until(sock, PING)
        with self.assertRaises((ConnectionResetError, ssl.SSLError)):
            read_to_eof(sock)  # the reply is still owed, so the end is no clean one

    def test_sigterm_sends_goaway_twice_and_finishes_what_it_accepted(self):
        server = self.serve()
        sock = self.open(server, get(1, "/bytes/500000"), window=0)
        read_until(sock, HEADERS, 1)
        sock.sendall(frame(PING, 0, 0, bytes(8)))
        read_until(sock, PING)
        server.terminate()
        self.assertEqual(read_goaway(sock), (WIDEST, NO_ERROR))
        self.assertEqual(read_goaway(sock), (1, NO_ERROR))
        sock.sendall(get(3) + widen(1, 500000))
        self.assertTrue(read_body(sock, 1) == letters(500000))
        self.assertEqual(read_to_eof(sock), b"")
        sock.close()
        self.assertEqual(server.wait(), 0)

    def test_curl_finishes_a_download_across_sigterm(self):
        server = self.serve()
        command = self.curl_command(server, "/bytes/20000000")
        with subprocess.Popen(command, stdout=subprocess.PIPE) as curl:
            start = curl.stdout.read(1000)
            server.terminate()
            self.assertTrue(start + curl.stdout.read() == letters(20000000))
        self.assertEqual((curl.returncode, server.wait()), (0, 0))


class Plain(Http2, TlsTest):
    is_secure = False

    def test_a_client_that_half_closes_gets_its_replies(self):
        sock = self.open(self.serve(), get(1, "/bytes/3000000"))
        sock.shutdown(socket.SHUT_WR)
        self.assertTrue(read_body(sock, 1) == letters(3000000))
        self.assertEqual(read_to_eof(sock), b"")


class Secure(Http2, TlsTest):
    is_secure = True

    def test_a_client_that_offers_only_http_1_is_refused_in_the_handshake(self):
        result = run(*self.curl_command(self.serve(), "/", "--http1.1"))
        self.assertIn("no application protocol", result.stderr)


harness.main("http2")
