"""The WebSocket recipe with Python's websockets and npm's ws, and with bare frames."""

import os
import random
import struct
import subprocess
from pathlib import Path

import harness
from harness import PATIENCE, read_exactly, read_to_eof
from recipe_harness import Cases
from tls_harness import TlsTest, root

HERE = Path(__file__).resolve().parent
NPM_MODULES = HERE.parents[1] / "build-clients/node_modules"
CLIENTS = {
    "with_websockets.py": ("/usr/bin/python3", Path("/usr/lib/python3/dist-packages/websockets")),
    "with_ws.js": ("node", NPM_MODULES / "ws"),
}

CONTINUATION, TEXT, BINARY, CLOSE, PING, PONG = 0, 1, 2, 8, 9, 10
# The key, and the answer to it, are the example of RFC 6455.
REQUEST = (
    b"GET /chat HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    b"Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Version: 13\r\n\r\n"
)
ACCEPT = b"\r\nSec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n"


def frame(opcode, payload=b"", is_last=True):
    """Masked with zeros."""
    size = len(payload)
    length = bytes([0x80 | size]) if size < 126 else struct.pack(">BH", 0x80 | 126, size)
    return bytes([is_last << 7 | opcode]) + length + bytes(4) + payload


def code(number):
    return struct.pack(">H", number)


def read_frame(sock):
    first, size = read_exactly(sock, 2)
    if size >= 126:
        size = int.from_bytes(read_exactly(sock, 2 if size == 126 else 8), "big")
    return first & 0xF, read_exactly(sock, size)


def read_head(sock):
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        head += read_exactly(sock, 1)
    return head


class WebSocket(Cases):
    recipe, alpn = "websocket", "http/1.1"

    def launch_clients(self, server, scene):
        launched = []
        for script, (interpreter, library) in CLIENTS.items():
            if not library.exists():
                self.skipTest(f"{library} is not installed")
            arguments = [self.url(server, "ws"), root().cert, scene]
            client = subprocess.Popen(
                [interpreter, HERE / "websocket_clients" / script, *arguments],
                stdout=subprocess.PIPE,
                text=True,
                env={**os.environ, "NODE_PATH": str(NPM_MODULES)},
            )
            self.addCleanup(client.__exit__, None, None, None)
            self.addCleanup(client.kill)
            launched.append(client)
        return launched

    def assert_closed_with(self, clients, number):
        for client in clients:
            output, _ = client.communicate(timeout=PATIENCE)
            self.assertEqual((output, client.returncode), (f"{number}\n", 0), client.args)

    def open(self, server, *frames, request=REQUEST):
        sock = self.dial(server)
        sock.sendall(request + b"".join(frames))
        self.assert_upgraded(sock)
        return sock

    def assert_upgraded(self, sock):
        head = read_head(sock)
        self.assertTrue(head.startswith(b"HTTP/1.1 101 ") and ACCEPT in head, head)

    def assert_ends_with(self, sock, payload):
        self.assertEqual(read_frame(sock), (CLOSE, payload))
        self.assertEqual(read_to_eof(sock), b"")

    def test_real_clients_echo_ping_and_close(self):
        self.assert_closed_with(self.launch_clients(self.serve(), "echo"), 4000)

    def test_real_clients_learn_that_a_message_is_too_big(self):
        self.assert_closed_with(self.launch_clients(self.serve(), "too_big"), 1009)

    def test_real_clients_outlive_the_heartbeat(self):
        self.assert_closed_with(self.launch_clients(self.serve(hasty=True), "quiet"), 1000)

    def test_real_clients_are_told_of_sigterm(self):
        server = self.serve()
        clients = self.launch_clients(server, "wait")
        for client in clients:
            self.assertEqual(client.stdout.readline(), "open\n")
        server.terminate()
        self.assert_closed_with(clients, 1001)
        self.assertEqual(server.wait(), 0)

    def test_a_close_overtakes_no_echo_even_right_behind_the_request(self):
        frames = frame(TEXT, b"one"), frame(PING, b"two"), frame(BINARY, b"three")
        sock = self.open(self.serve(), *frames, frame(CLOSE, code(1000)), frame(TEXT, b"late"))
        replies = [read_frame(sock) for _ in frames]
        self.assertEqual(replies, [(TEXT, b"one"), (PONG, b"two"), (BINARY, b"three")])
        self.assert_ends_with(sock, code(1000))

    def test_a_request_may_come_in_pieces_and_as_people_write_it(self):
        server = self.serve()
        loose = (
            b"GET / HTTP/1.1\nhost:a\nX-Empty:\nUPGRADE:  WebSocket \n"
            b"connection: keep-alive, upgrade\nCookie: " + b"x" * 200 + b"\n"
            b"sec-websocket-version: 13\t\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ== \n\n"
        )
        sock = self.dial(server)
        for byte in loose.replace(b"\n", b"\r\n") + frame(TEXT, b"hello"):
            sock.sendall(bytes([byte]))
        self.assert_upgraded(sock)
        self.assertEqual(read_frame(sock), (TEXT, b"hello"))

    def test_a_bad_request_is_told_the_cause(self):
        server = self.serve()
        for old, new, status, cause in [
            (b"Upgrade: websocket\r\n", b"", 426, b"only WebSocket"),
            (b"Connection: Upgrade", b"Connection: close", 426, b"only WebSocket"),
            (b"Version: 13", b"Version: 8", 426, b"Sec-WebSocket-Version: 13"),
            (b"GET", b"PUT", 400, b"needs GET"),
            (b"HTTP/1.1", b"HTTP/1.0", 400, b"needs GET, HTTP/1.1"),
            (b"Host: a\r\n", b"", 400, b"Host"),
            (b"ZQ==", b"ZQ", 400, b"base64"),
            (b"dGhl", b"d!hl", 400, b"base64"),
            (b"GET", b"?", 400, b"method"),
            (b"Host: a", b"Host: " + b"a" * 20000, 431, b"16 KiB"),
        ]:
            sock = self.dial(server)
            sock.sendall(REQUEST.replace(old, new))
            reply = read_to_eof(sock)
            self.assertTrue(reply.startswith(b"HTTP/1.1 %d " % status) and cause in reply, reply)

    def test_a_bad_frame_gets_a_close_and_a_clean_end(self):
        server = self.serve()
        crumbs = frame(BINARY, b"x", False) + frame(CONTINUATION, b"x", False) * 16384
        large = frame(BINARY, bytes(60000), False) + frame(CONTINUATION, bytes(60000), False) * 17
        for bad, payload in [
            (b"\x81\x01x", code(1002)),  # not masked
            (frame(3), code(1002)),
            (frame(CONTINUATION), code(1002)),
            (frame(TEXT, b"\xff"), code(1007)),
            (crumbs, code(1009)),
            (large, code(1009)),
            (frame(PING, bytes(126)), b""),  # wslay gives no code for a malformed header
        ]:
            self.assert_ends_with(self.open(server, bad), payload)

    def test_damaged_sessions_harm_no_other(self):
        server, chance = self.serve(), random.Random(1)
        bystander = self.open(server)
        session = REQUEST + frame(TEXT, b"a", False) + frame(PING) + frame(CONTINUATION, b"b")
        for _ in range(100):
            damaged = bytearray(session)
            for _ in range(chance.randint(1, 3)):
                damaged[chance.randrange(len(damaged))] = chance.randrange(256)
            with self.dial(server) as sock:
                sock.sendall(damaged)
        bystander.sendall(frame(TEXT, b"hello"))
        self.assertEqual(read_frame(bystander), (TEXT, b"hello"))

    def test_a_client_that_never_reads_is_held_up(self):
        server = self.serve()
        for batch in frame(BINARY, bytes(60000)), frame(PING, bytes(125)) * 500:
            self.send_until_blocked(self.open(server), (batch for _ in range(2000)))
        self.assertEqual(read_frame(self.open(server, frame(TEXT, b"hello"))), (TEXT, b"hello"))
        self.assert_memory_below(server, 24)

    def test_a_silent_peer_gets_one_ping_and_is_dropped(self):
        sock = self.open(self.serve(hasty=True))
        self.assertEqual(read_frame(sock), (PING, b""))
        self.assertEqual(read_to_eof(sock), b"")

    def test_sigterm_waits_for_the_closing_handshake_and_refuses_an_unfinished_upgrade(self):
        server = self.serve()
        unfinished = self.dial(server)
        unfinished.sendall(REQUEST[:20])
        sock = self.open(server)
        server.terminate()
        self.assertEqual(read_frame(sock), (CLOSE, code(1001)))
        self.assertTrue(read_to_eof(unfinished).startswith(b"HTTP/1.1 503 "))
        unfinished.close()
        self.assertIsNone(server.process.poll())
        sock.sendall(frame(TEXT, b"crossed the Close") + frame(CLOSE, code(1001)))
        self.assertEqual(read_to_eof(sock), b"")
        sock.close()
        self.assertEqual(server.wait(), 0)


class Plain(WebSocket, TlsTest):
    is_secure = False


class Secure(WebSocket, TlsTest):
    is_secure = True


harness.main("websocket")
