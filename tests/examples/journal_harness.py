"""What the tests of gyre-journal share."""

import pathlib
import socket
import threading

import harness
import tls_harness


class Client:
    def __init__(self, sock, topic):
        self.sock, self.input = sock, sock.makefile("rb")
        if topic is not None:
            self.send(topic.encode() + b"\n")

    def send(self, data):
        self.sock.sendall(data)

    def append(self, line):
        """The answer: a number, or else the error line."""
        self.send(line + b"\n")
        return self.answer()

    def answer(self):
        line = self.input.readline()
        return int(line) if line[:1].isdigit() else line.decode()

    def answers_until_eof(self):
        return list(iter(self.answer, ""))

    def finish(self, data=b""):
        self.send(data)
        self.sock.shutdown(socket.SHUT_WR)
        return self.answers_until_eof()

    def close(self):
        self.input.close()
        self.sock.close()


class Writer:
    """Pipelines lines until the connection ends, and keeps the answers."""

    def __init__(self, client, topic, name, is_secure):
        self.client, self.topic, self.name = client, topic, name
        self.numbers, self.last_words, self.ending = [], b"", None
        # One thread does both, since two cannot share a TLS connection.
        self.window = 50 if is_secure else 2000
        self.thread = threading.Thread(target=self.run, daemon=True)
        self.thread.start()

    def line(self, index):
        return b"%d %d %s" % (self.name, index, b"x" * (index * 7 % 90))

    def send(self, start, end):
        ending = b"\r\n" if self.name % 2 else b"\n"
        self.client.send(b"".join(self.line(index) + ending for index in range(start, end)))

    def run(self):
        try:
            self.send(0, self.window)
            while (line := self.client.input.readline()).endswith(b"\n"):
                if not line[:1].isdigit():
                    self.last_words += line
                    continue
                self.numbers.append(int(line))
                if len(self.numbers) % 25 == 0:
                    sent = self.window + len(self.numbers)
                    self.send(sent - 25, sent)
        except OSError as error:
            self.ending = error
        self.client.close()


class JournalTest(harness.ExampleTest):
    def setUp(self):
        self.dir = pathlib.Path(self.folder())

    def serve(self, *flags, name="journal", is_secure=False):
        self.is_secure = is_secure
        if is_secure:
            if not tls_harness.BUILT:
                self.skipTest("built without OpenSSL")
            flags += tls_harness.leaf().flags()
        self.server = harness.Server(name, ["--dir", str(self.dir), "--threads", "2", *flags])
        self.addCleanup(self.end, self.server)
        self.assertTrue(self.server.address, self.server.stderr())

    def end(self, server):
        with server.errors, server.process:
            try:
                if not getattr(server, "was_stopped", False) or server.process.poll() is None:
                    self.assertEqual(server.stop(), 0, server.stderr())
                self.assertNotIn("ran out of time", server.stderr())
            finally:
                server.process.kill()

    def stop(self, *number):
        self.server.was_stopped = True
        return self.server.stop(*number)

    def client(self, topic):
        sock = self.connect(self.server)
        if self.is_secure:
            sock = tls_harness.client_context().wrap_socket(
                sock, server_hostname="localhost", suppress_ragged_eofs=False
            )
        client = Client(sock, topic)
        self.addCleanup(client.close)
        return client

    def lines(self, topic):
        """The whole lines of its file."""
        return (self.dir / topic).read_bytes().split(b"\n")[:-1]

    def open_topics(self):
        while True:
            try:
                return sum(each.startswith(f"{self.dir}/") for each in self.server.descriptors())
            except FileNotFoundError:
                pass  # one was closed while they were being listed
